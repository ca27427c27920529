"""Folds what a ViT family adds, such as gates and layer scales, into the model's own weights."""

from collections.abc import Mapping
from typing import Any

import torch

from regard.export.checkpoints.reading import Weights
from regard.export.checkpoints.tables import build, count_numbered, head_size, shape_of, take
from regard.export.vision.families import ViTFamily
from regard.export.vision.pooling import apply_pooling
from regard.export.vision.positions import expand_position_biases, place_tokens
from regard.models.swin import Grid
from regard.models.vit import ViT, ViTConfig

_UP, _GATE, _DOWN = (f"blocks.0.feed_forward.{name}.weight" for name in ("up", "gate", "down"))


def build_vit(
    family: ViTFamily,
    weights: Weights,
    shared: dict[str, Any],
    settings: Mapping[str, Any],
    trained_grid: Grid,
) -> ViT:
    """Build a ViT from the config's `shared` fields, and from `weights`, which it changes."""
    head_size(shared["width"], settings["heads"])
    patches, gated = shared["patches"], is_gated(weights)
    blocks = [f"blocks.{index}" for index in range(count_numbered(weights, "blocks"))]
    pooling = apply_pooling(family, weights, settings["pooling"], shared["pre_logits"])
    _fold_layer_scales(weights, blocks)
    if gated and _GATE not in weights:
        _split_gates(weights, blocks)
    position_bias = expand_position_biases(family, weights, blocks, trained_grid, patches.grid)
    # Only a BEiT may do without position embeddings. Its config says so, or its biases show it.
    has_positions = "positions" in weights or settings.get("absolute_positions", not position_bias)
    leading_tokens = place_tokens(
        family, weights, trained_grid, patches, has_positions, resized="image_size" in settings
    )
    distilled = "distillation_head.weight" in weights and pooling["pooling"] == "class"
    if distilled:
        _merge_distillation_head(weights)
    config = ViTConfig(
        **shared | pooling,
        depth=len(blocks),
        heads=settings["heads"],
        inner_width=shape_of(weights, _UP)[0],
        gated=gated,
        position_bias=position_bias,
        embedding_norm="embedding_norm" in family.table.values(),
        leading_tokens=leading_tokens,
        class_tokens=2 if distilled else 1,
    )
    return build(lambda: ViT(config), weights)


def is_gated(weights: Weights) -> bool:
    """Tell SwiGLU by its gate, which may be stacked on the layer that it gates."""
    if _UP not in weights or _DOWN not in weights:
        return False
    return _GATE in weights or len(weights[_UP]) == 2 * weights[_DOWN].shape[1]


def _split_gates(weights: Weights, blocks: list[str]) -> None:
    for block in blocks:
        for kind in ("weight", "bias"):
            gate, up = (f"{block}.feed_forward.{name}.{kind}" for name in ("gate", "up"))
            weights[gate], weights[up] = take(weights, up).chunk(2)


def _fold_layer_scales(weights: Weights, blocks: list[str]) -> None:
    """Some families scale each branch by channel, which the branch's last layer can do itself."""
    if not any(name.endswith(".scale") for name in weights):
        return
    for block in blocks:
        for layer in (f"{block}.attention.output", f"{block}.feed_forward.down"):
            scale = take(weights, f"{layer}.scale")
            weights[f"{layer}.weight"] = take(weights, f"{layer}.weight") * scale[:, None]
            weights[f"{layer}.bias"] = take(weights, f"{layer}.bias") * scale


def _merge_distillation_head(weights: Weights) -> None:
    """A distilled DeiT answers with the mean of two heads, which is one head on both tokens."""
    weight, bias = (take(weights, f"distillation_head.{name}") for name in ("weight", "bias"))
    weights["head.weight"] = torch.cat([take(weights, "head.weight"), weight], 1) / 2
    weights["head.bias"] = (take(weights, "head.bias") + bias) / 2
