"""Each library's names for a picture classifier's weights, as tables to regard's own.

Some of those stand for weights that `building` folds into others: a branch's `scale`, the leading
tokens, SwinV2's `bias_mlp` and `logit_scale`, and the `pooler` behind a backbone's pooled output.
"""

from collections.abc import Mapping

MAX_STAGES = 6


def _block(theirs: str, ours: str, parts: Mapping[str, str | None]) -> dict[str, str | None]:
    return {f"{theirs}.{name}": new and f"{ours}.{new}" for name, new in parts.items()}


def _torchvision_stages(parts: Mapping[str, str | None]) -> dict[str, str | None]:
    """torchvision numbers a Swin's stages and their mergings in one sequence."""
    stages = (
        _block(f"features.{2 * n + 1}.#", f"stages.{n}.blocks.#", parts) for n in range(MAX_STAGES)
    )
    return {name: new for stage in stages for name, new in stage.items()}


# transformers has one set of names in its files, and another in memory.
_TRANSFORMERS_BLOCK = {
    "layernorm_before": "attention_norm",
    **{
        f"attention.{name}": f"attention.{part}"
        for part in ("query", "key", "value")
        for name in (f"attention.{part}", f"self.{part}", f"{part[0]}_proj")
    },
    "attention.output.dense": "attention.output",
    "attention.o_proj": "attention.output",
    "attention.self.relative_position_bias_table": "position_bias",
    "attention.relative_position_bias.relative_position_bias_table": "position_bias",
    "attention.self.relative_position_index": None,
    "layernorm_after": "feed_forward_norm",
    "intermediate.dense": "feed_forward.up",
    "output.dense": "feed_forward.down",
    "mlp.fc1": "feed_forward.up",
    "mlp.fc2": "feed_forward.down",
}
_TIMM_BLOCK = {
    "norm1": "attention_norm",
    "attn.qkv": "attention.qkv",
    "attn.proj": "attention.output",
    "attn.relative_position_bias_table": "position_bias",
    "attn.relative_position_index": None,
    "attn_mask": None,
    "ls1.gamma": "attention.output.scale",
    "gamma_1": "attention.output.scale",
    "norm2": "feed_forward_norm",
    "mlp.fc1": "feed_forward.up",
    "mlp.fc2": "feed_forward.down",
    "ls2.gamma": "feed_forward.down.scale",
    "gamma_2": "feed_forward.down.scale",
}
_TORCHVISION_BLOCK = _TIMM_BLOCK | {
    "ln_1": "attention_norm",
    "self_attention.in_proj_weight": "attention.qkv.weight",
    "self_attention.in_proj_bias": "attention.qkv.bias",
    "self_attention.out_proj": "attention.output",
    "ln_2": "feed_forward_norm",
    "mlp.0": "feed_forward.up",
    "mlp.3": "feed_forward.down",
    "mlp.linear_1": "feed_forward.up",
    "mlp.linear_2": "feed_forward.down",
}
# BEiT and SwinV2 have no key bias, so timm keeps the other two apart from their weights.
_TIMM_BIASES = {"attn.q_bias": "attention.query.bias", "attn.v_bias": "attention.value.bias"}
_TRANSFORMERS_EMBEDDINGS = {
    "embeddings.patch_embeddings.projection": "embedding.projection",
    "embeddings.cls_token": "class_token",
    "embeddings.mask_token": None,
    "embeddings.position_embeddings": "positions",
}

TRANSFORMERS_VIT = {
    **_TRANSFORMERS_EMBEDDINGS,
    "embeddings.distillation_token": "distillation_token",
    **_block("encoder.layer.#", "blocks.#", _TRANSFORMERS_BLOCK),
    **_block("layers.#", "blocks.#", _TRANSFORMERS_BLOCK),
    "layernorm": "norm",
    "pooler.dense": "pooler.dense",
    "classifier": "head",
    "cls_classifier": "head",
    "distillation_classifier": "distillation_head",
}
_DINOV2_BLOCK = _TRANSFORMERS_BLOCK | {
    "norm1": "attention_norm",
    "layer_scale1.lambda1": "attention.output.scale",
    "norm2": "feed_forward_norm",
    "mlp.weights_in": "feed_forward.up",
    "mlp.weights_out": "feed_forward.down",
    **{f"mlp.{part}_proj": f"feed_forward.{part}" for part in ("gate", "up", "down")},
    "layer_scale2.lambda1": "feed_forward.down.scale",
}
TRANSFORMERS_DINOV2 = {
    **_TRANSFORMERS_EMBEDDINGS,
    "embeddings.register_tokens": "register_tokens",
    **_block("encoder.layer.#", "blocks.#", _DINOV2_BLOCK),
    "layernorm": "norm",
    "classifier": "head",
}
_BEIT_BIAS = {"relative_position_bias_table": "position_bias", "relative_position_index": None}
_BEIT_BLOCK = _TRANSFORMERS_BLOCK | {
    **{
        f"{holder}relative_position_bias.{name}": new
        for holder in ("attention.attention.", "")
        for name, new in _BEIT_BIAS.items()
    },
    "lambda_1": "attention.output.scale",
    "lambda_2": "feed_forward.down.scale",
}
TRANSFORMERS_BEIT = {
    **_TRANSFORMERS_EMBEDDINGS,
    **_block("encoder.relative_position_bias", "shared", _BEIT_BIAS),
    **_block("shared_position_bias", "shared", _BEIT_BIAS),
    **_block("encoder.layer.#", "blocks.#", _BEIT_BLOCK),
    **_block("layers.#", "blocks.#", _BEIT_BLOCK),
    "layernorm": "norm",
    "pooler.layernorm": "pooler.mean_norm",
    "classifier": "head",
}
_TOWER_BLOCK = {
    "layer_norm1": "attention_norm",
    **{f"self_attn.{part[0]}_proj": f"attention.{part}" for part in ("query", "key", "value")},
    "self_attn.out_proj": "attention.output",
    "layer_norm2": "feed_forward_norm",
    "mlp.fc1": "feed_forward.up",
    "mlp.fc2": "feed_forward.down",
}
_TOWER = {
    "embeddings.patch_embedding": "embedding.projection",
    "embeddings.position_embedding.weight": "positions",
    "embeddings.position_ids": None,
    **_block("encoder.layers.#", "blocks.#", _TOWER_BLOCK),
    "classifier": "head",
}
TRANSFORMERS_CLIP = _TOWER | {
    "embeddings.class_embedding": "class_token",
    "pre_layrnorm": "embedding_norm",
    "post_layernorm": "pooler.class_norm",
}
TRANSFORMERS_SIGLIP = _TOWER | {
    "post_layernorm": "norm",
    "head.probe": "pooler.probe",
    "head.attention.in_proj_weight": "pooler.attention.qkv.weight",
    "head.attention.in_proj_bias": "pooler.attention.qkv.bias",
    "head.attention.out_proj": "pooler.attention.output",
    "head.layernorm": "pooler.norm",
    "head.mlp.fc1": "pooler.feed_forward.up",
    "head.mlp.fc2": "pooler.feed_forward.down",
}
TIMM_VIT = {
    "patch_embed.proj": "embedding.projection",
    "cls_token": "class_token",
    "reg_token": "register_tokens",
    "dist_token": "distillation_token",
    "pos_embed": "positions",
    **_block("blocks.#", "blocks.#", _TIMM_BLOCK),
    "norm": "norm",
    "fc_norm": "pooled_norm",
    "head": "head",
    "head_dist": "distillation_head",
}
TIMM_BEIT = TIMM_VIT | _block("blocks.#", "blocks.#", _TIMM_BIASES)
TIMM_CLIP = TIMM_VIT | {"norm_pre": "embedding_norm"}
TIMM_SIGLIP = TIMM_VIT | {
    "attn_pool.latent": "pooler.probe",
    "attn_pool.q": "pooler.attention.query",
    "attn_pool.kv": "pooler.attention.kv",
    "attn_pool.proj": "pooler.attention.output",
    "attn_pool.norm": "pooler.norm",
    "attn_pool.mlp.fc1": "pooler.feed_forward.up",
    "attn_pool.mlp.fc2": "pooler.feed_forward.down",
}
TORCHVISION_VIT = {
    "conv_proj": "embedding.projection",
    "class_token": "class_token",
    "encoder.pos_embedding": "positions",
    **_block("encoder.layers.encoder_layer_#", "blocks.#", _TORCHVISION_BLOCK),
    "encoder.ln": "norm",
    **dict.fromkeys(("heads.head", "heads.0", "heads"), "head"),
}
TRANSFORMERS_SWIN = {
    "embeddings.patch_embeddings.projection": "embedding.projection",
    "embeddings.norm": "embedding_norm",
    **_block("encoder.layers.#.blocks.#", "stages.#.blocks.#", _TRANSFORMERS_BLOCK),
    "encoder.layers.#.downsample": "stages.#.merging",
    "layernorm": "norm",
    "classifier": "head",
}
TRANSFORMERS_SWINV2 = TRANSFORMERS_SWIN | _block(
    "encoder.layers.#.blocks.#.attention.self",
    "stages.#.blocks.#",
    {
        "logit_scale": "logit_scale",
        "continuous_position_bias_mlp": "bias_mlp",
        "relative_coords_table": None,
    },
)
ORIGINAL_SWIN = {
    "patch_embed.proj": "embedding.projection",
    "patch_embed.norm": "embedding_norm",
    **_block("layers.#.blocks.#", "stages.#.blocks.#", _TIMM_BLOCK),
    "layers.#.downsample": "stages.#.merging",
    "norm": "norm",
    "head": "head",
}
# timm merges patches at the start of the next stage.
TIMM_SWIN = {
    **{f"layers.{n + 1}.downsample": f"stages.{n}.merging" for n in range(MAX_STAGES)},
    "head.fc": "head",
    **ORIGINAL_SWIN,
}
_V2_ATTENTION = {"attn.logit_scale": "logit_scale", "attn.cpb_mlp": "bias_mlp"}
TIMM_SWINV2 = TIMM_SWIN | _block(
    "layers.#.blocks.#",
    "stages.#.blocks.#",
    {**_V2_ATTENTION, **_TIMM_BIASES, "attn.relative_coords_table": None},
)
TORCHVISION_SWIN = {
    "features.0.0": "embedding.projection",
    "features.0.2": "embedding_norm",
    **_torchvision_stages(_TORCHVISION_BLOCK),
    **{f"features.{2 * n + 2}": f"stages.{n}.merging" for n in range(MAX_STAGES)},
    "norm": "norm",
    "head": "head",
}
TORCHVISION_SWINV2 = TORCHVISION_SWIN | _torchvision_stages(
    _V2_ATTENTION | {"attn.relative_coords_table": "offsets"}
)
