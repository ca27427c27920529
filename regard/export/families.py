"""The checkpoint families: for each, how its config and its weights' names map to a model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from regard.errors import ExportError
from regard.export.weights import WeightTable, load, rename
from regard.models.encoder_decoder import EncoderDecoder, EncoderDecoderConfig
from regard.models.layers import ACTIVATIONS, Patches
from regard.models.swin import Swin, SwinConfig, stage_grid
from regard.models.vit import ViT, ViTConfig


def _vision_block(theirs: str, ours: str, attention: str) -> WeightTable:
    return {
        f"{theirs}.layernorm_before": f"{ours}.attention_norm",
        f"{theirs}.attention.{attention}.query": f"{ours}.attention.query",
        f"{theirs}.attention.{attention}.key": f"{ours}.attention.key",
        f"{theirs}.attention.{attention}.value": f"{ours}.attention.value",
        f"{theirs}.attention.output.dense": f"{ours}.attention.output",
        f"{theirs}.layernorm_after": f"{ours}.feed_forward_norm",
        f"{theirs}.intermediate.dense": f"{ours}.feed_forward.up",
        f"{theirs}.output.dense": f"{ours}.feed_forward.down",
    }


VIT_WEIGHTS: WeightTable = {
    "vit.embeddings.patch_embeddings.projection": "embedding.projection",
    "vit.embeddings.cls_token": "class_token",
    "vit.embeddings.position_embeddings": "positions",
    **_vision_block("vit.encoder.layer.#", "blocks.#", "attention"),
    "vit.layernorm": "norm",
    "vit.pooler": None,
    "classifier": "head",
}

_SWIN_BLOCK = "swin.encoder.layers.#.blocks.#"
SWIN_WEIGHTS: WeightTable = {
    "swin.embeddings.patch_embeddings.projection": "embedding.projection",
    "swin.embeddings.norm": "embedding_norm",
    **_vision_block(_SWIN_BLOCK, "stages.#.blocks.#", "self"),
    f"{_SWIN_BLOCK}.attention.self.relative_position_bias_table": "stages.#.blocks.#.position_bias",
    f"{_SWIN_BLOCK}.attention.self.relative_position_index": None,
    "swin.encoder.layers.#.downsample": "stages.#.merging",
    "swin.layernorm": "norm",
    "classifier": "head",
}


def _t5_attention(stack: str, place: int, theirs: str, ours: str) -> WeightTable:
    sublayer, ours = f"{stack}.block.#.layer.{place}", f"{stack}.layers.#.{ours}"
    parts = {"q": "query", "k": "key", "v": "value", "o": "output"}
    return {
        f"{sublayer}.layer_norm": f"{ours}_norm",
        **{f"{sublayer}.{theirs}.{short}": f"{ours}.{part}" for short, part in parts.items()},
    }


def _t5_stack(stack: str, feed_forward_place: int) -> WeightTable:
    theirs, ours = f"{stack}.block.#.layer.{feed_forward_place}", f"{stack}.layers.#.feed_forward"
    return {
        f"{stack}.embed_tokens": None,  # a copy of `shared`
        f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias": f"{stack}.positions",
        **_t5_attention(stack, 0, "SelfAttention", "attention"),
        f"{theirs}.layer_norm": f"{ours}_norm",
        f"{theirs}.DenseReluDense.wi": f"{ours}.up",
        f"{theirs}.DenseReluDense.wi_0": f"{ours}.gate",
        f"{theirs}.DenseReluDense.wi_1": f"{ours}.up",
        f"{theirs}.DenseReluDense.wo": f"{ours}.down",
        f"{stack}.final_layer_norm": f"{stack}.norm",
    }


T5_WEIGHTS: WeightTable = {
    "shared.weight": "embedding",
    **_t5_stack("encoder", 1),
    **_t5_stack("decoder", 2),
    **_t5_attention("decoder", 1, "EncDecAttention", "cross_attention"),
    # The first checkpoints carry this weight, which no version of the model reads.
    "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias": None,
    "lm_head": "head",
}


def _activation(name: str) -> str:
    if name not in ACTIVATIONS:
        raise ExportError(f"The activation {name} is not supported, only {', '.join(ACTIVATIONS)}.")
    return name


def _vit(config: Any, patches: Patches) -> ViT:
    return ViT(
        ViTConfig(
            patches=patches,
            classes=config.num_labels,
            width=config.hidden_size,
            depth=config.num_hidden_layers,
            heads=config.num_attention_heads,
            inner_width=config.intermediate_size,
            activation=_activation(config.hidden_act),
            norm_epsilon=config.layer_norm_eps,
            qkv_bias=config.qkv_bias,
        )
    )


def _swin(config: Any, patches: Patches) -> Swin:
    own = SwinConfig(
        patches=patches,
        classes=config.num_labels,
        width=config.embed_dim,
        depths=tuple(config.depths),
        heads=tuple(config.num_heads),
        window=config.window_size,
        inner_ratio=config.mlp_ratio,
        activation=_activation(config.hidden_act),
        norm_epsilon=config.layer_norm_eps,
        qkv_bias=config.qkv_bias,
    )
    if min(stage_grid(own, len(own.depths) - 1)) < own.window:
        raise ExportError("The picture size leaves Swin's last stage smaller than its window.")
    return Swin(own)


@dataclass(frozen=True)
class VisionFamily:
    build: Callable[[Any, Patches], ViT | Swin]
    table: WeightTable

    def load(self, config: Any, patches: Patches, weights: Mapping[str, Tensor]) -> ViT | Swin:
        with torch.device("meta"):
            model = self.build(config, patches)
        renamed = rename(weights, self.table)
        if (kernel := renamed.get("embedding.projection.weight")) is not None:
            # A convolution keeps its channels first, and pictures arrive with them last.
            renamed["embedding.projection.weight"] = kernel.permute(0, 2, 3, 1).flatten(1)
        load(model, renamed)
        return model


def load_t5(config: Any, weights: Mapping[str, Tensor]) -> EncoderDecoder:
    own = EncoderDecoderConfig(
        vocabulary_size=config.vocab_size,
        width=config.d_model,
        inner_width=config.d_ff,
        heads=config.num_heads,
        head_size=config.d_kv,
        encoder_layers=config.num_layers,
        decoder_layers=config.num_decoder_layers,
        activation=_activation(config.dense_act_fn),
        gated=config.is_gated_act,
        norm_epsilon=config.layer_norm_epsilon,
        position_buckets=config.relative_attention_num_buckets,
        max_distance=config.relative_attention_max_distance,
        logit_scale=config.d_model**-0.5 if config.scale_decoder_outputs else 1.0,
    )
    with torch.device("meta"):
        model = EncoderDecoder(own)
    renamed = rename(weights, T5_WEIGHTS)
    if "embedding" in renamed:
        renamed.setdefault("head.weight", renamed["embedding"])
    load(model, renamed)
    return model


VISION_FAMILIES = {
    "vit": VisionFamily(_vit, VIT_WEIGHTS),
    "swin": VisionFamily(_swin, SWIN_WEIGHTS),
}
TEXT_FAMILIES = {"t5": load_t5}
