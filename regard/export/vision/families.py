"""The libraries that save ViT and Swin: each one's names for the weights, and its habits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from regard.export.checkpoints.tables import WeightTable
from regard.models.swin import Grid

MAX_STAGES = 6

Windows = Callable[[Grid, int], tuple[Grid, Grid]]
"""From a stage's grid and the model's window, to the stage's window and shift."""


def _square_windows(grid: Grid, window: int) -> tuple[Grid, Grid]:
    size, shift = min(*grid, window), window // 2 * (min(grid) > window)
    return (size, size), (shift, shift)


def _padded_windows(grid: Grid, window: int) -> tuple[Grid, Grid]:
    rows, columns = (window // 2 * (side > window) for side in grid)
    return (window, window), (rows, columns)


def _shrunk_windows(grid: Grid, window: int) -> tuple[Grid, Grid]:
    return (min(grid[0], window), min(grid[1], window)), _padded_windows(grid, window)[1]


@dataclass(frozen=True)
class Family:
    architecture: Literal["vit", "swin"]
    library: str
    signature: str
    """The end of a weight's name that no family before it has."""
    table: WeightTable
    norm_epsilon: float
    resampling: Mapping[str, bool] = field(default_factory=dict)
    """How the library interpolates ViT's positions."""
    windows: Windows = _square_windows
    pad_first: bool = True
    pad_patches: bool = False
    model_types: tuple[str, ...] = ()
    """What a transformers config calls it."""

    def __str__(self) -> str:
        return f"{'ViT' if self.architecture == 'vit' else 'Swin'} from {self.library}"


def _block(theirs: str, ours: str, parts: Mapping[str, str | None]) -> dict[str, str | None]:
    return {f"{theirs}.{name}": new and f"{ours}.{new}" for name, new in parts.items()}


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

TRANSFORMERS_VIT = {
    "embeddings.patch_embeddings.projection": "embedding.projection",
    "embeddings.cls_token": "class_token",
    "embeddings.distillation_token": "distillation_token",
    "embeddings.mask_token": None,
    "embeddings.position_embeddings": "positions",
    **_block("encoder.layer.#", "blocks.#", _TRANSFORMERS_BLOCK),
    **_block("layers.#", "blocks.#", _TRANSFORMERS_BLOCK),
    "layernorm": "norm",
    "pooler": None,
    "classifier": "head",
    "cls_classifier": "head",
    "distillation_classifier": "distillation_head",
}
TIMM_VIT = {
    "patch_embed.proj": "embedding.projection",
    "cls_token": "class_token",
    "dist_token": "distillation_token",
    "pos_embed": "positions",
    **_block("blocks.#", "blocks.#", _TIMM_BLOCK),
    "norm": "norm",
    "fc_norm": "pooled_norm",
    "head": "head",
    "head_dist": "distillation_head",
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
TORCHVISION_SWIN = {
    "features.0.0": "embedding.projection",
    "features.0.2": "embedding_norm",
    **{
        name: new
        for n in range(MAX_STAGES)
        for name, new in _block(
            f"features.{2 * n + 1}.#", f"stages.{n}.blocks.#", _TORCHVISION_BLOCK
        ).items()
    },
    **{f"features.{2 * n + 2}": f"stages.{n}.merging" for n in range(MAX_STAGES)},
    "norm": "norm",
    "head": "head",
}

_MERGING = "downsample.reduction.weight"
VISION_FAMILIES = (
    Family(
        "vit",
        "transformers",
        "embeddings.cls_token",
        TRANSFORMERS_VIT,
        1e-12,
        model_types=("vit", "deit"),
    ),
    Family("vit", "timm", "pos_embed", TIMM_VIT, 1e-6, {"antialias": True}),
    Family(
        "vit", "torchvision", "conv_proj.weight", TORCHVISION_VIT, 1e-6, {"align_corners": True}
    ),
    Family(
        "swin",
        "transformers",
        "embeddings.norm.weight",
        TRANSFORMERS_SWIN,
        1e-5,
        pad_patches=True,
        model_types=("swin",),
    ),
    Family("swin", "the original release", f"layers.0.{_MERGING}", ORIGINAL_SWIN, 1e-5),
    Family(
        "swin",
        "timm",
        f"layers.1.{_MERGING}",
        TIMM_SWIN,
        1e-5,
        windows=_shrunk_windows,
        pad_first=False,
    ),
    Family(
        "swin",
        "torchvision",
        "features.2.reduction.weight",
        TORCHVISION_SWIN,
        1e-5,
        windows=_padded_windows,
    ),
)
