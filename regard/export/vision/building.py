"""Makes a ViT or a Swin from renamed weights, whose shapes say most of its config."""

import math
from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from regard.errors import ExportError
from regard.export.checkpoints.reading import Weights
from regard.export.checkpoints.tables import (
    build,
    count_numbered,
    head_size,
    shape_of,
    supported_activation,
)
from regard.export.vision.families import Family
from regard.manifest import Preprocessing
from regard.models.layers import Patches
from regard.models.swin import Grid, Swin, SwinConfig, stage_grid
from regard.models.vit import ViT, ViTConfig

KERNEL = "embedding.projection.weight"


def build_classifier(
    family: Family,
    weights: Weights,
    settings: Mapping[str, Any],
    preprocessing: Preprocessing,
    trained_size: tuple[int, int],
) -> ViT | Swin:
    """`trained_size` is the width and height that the weights are said to be for."""
    width, channels, size, other_side = shape_of(weights, KERNEL)
    if channels != 3 or size != other_side:
        raise ExportError(
            f"The model takes {size}x{other_side} patches of {channels} channels; "
            "only square patches of 3 are supported."
        )
    if min(preprocessing.width, preprocessing.height) < size:
        raise ExportError(f"The picture size is smaller than one patch of {size} pixels.")
    # A convolution keeps its channels first, and pictures arrive with them last.
    weights = weights | {KERNEL: weights[KERNEL].permute(0, 2, 3, 1).flatten(1)}
    _fold_layer_scales(weights)
    scale = tuple(1 / (255 * std) for std in preprocessing.std)
    shift = tuple(-a / b for a, b in zip(preprocessing.mean, preprocessing.std, strict=True))
    shared = {
        "patches": Patches(
            preprocessing.height, preprocessing.width, size, scale, shift, family.pad_patches
        ),
        "classes": shape_of(weights, "head.weight")[0],
        "width": width,
        "activation": supported_activation(settings.get("activation", "gelu")),
        "norm_epsilon": settings.get("norm_epsilon", family.norm_epsilon),
        "qkv_bias": any(name.endswith("query.bias") for name in weights),
    }
    if family.architecture == "swin":
        return _swin(family, weights, shared)
    return _vit(
        family, weights, shared, settings, (trained_size[1] // size, trained_size[0] // size)
    )


def _fold_layer_scales(weights: Weights) -> None:
    """DeiT III scales each branch by channel, which the branch's last layer can do itself."""
    for layer in [name.removesuffix(".scale") for name in weights if name.endswith(".scale")]:
        scale = weights.pop(f"{layer}.scale")
        weights[f"{layer}.weight"] = weights[f"{layer}.weight"] * scale[:, None]
        weights[f"{layer}.bias"] = weights[f"{layer}.bias"] * scale


def _vit(
    family: Family,
    weights: Weights,
    shared: dict[str, Any],
    settings: Mapping[str, Any],
    grid: Grid,
) -> ViT:
    head_size(shared["width"], settings["heads"])
    leading = [
        weights.pop(name) for name in ("class_token", "distillation_token") if name in weights
    ]
    shape_of(weights, "positions")
    own, table = _split_positions(weights["positions"], len(leading), grid)
    if table.shape[1:3] != grid and not settings.get("image_size"):
        rows, columns = (side * shared["patches"].size for side in table.shape[1:3])
        raise ExportError(
            f"The model's positions are for {columns}x{rows} pixels, unlike its preprocessing; "
            "correct --resize and --crop, or pass --image-size to interpolate them."
        )
    if table.shape[1:3] != (wanted := shared["patches"].grid):
        options: Any = family.resampling
        table = F.interpolate(table.movedim(3, 1), wanted, mode="bicubic", **options).movedim(1, 3)
    tokens = [token + own[:, n : n + 1] for n, token in enumerate(leading)]
    weights["positions"] = torch.cat([*tokens, table.flatten(1, 2)], 1)

    norm_after_mean = "pooled_norm.weight" in weights
    weights = {name.replace("pooled_norm", "norm"): tensor for name, tensor in weights.items()}
    pooling = settings.get("pooling", "mean" if norm_after_mean or not leading else "class")
    if pooling == "class" and not leading:
        raise ExportError("The model has no class token for its head to read; use --pooling mean.")
    head_tokens = int(pooling == "class")
    if "distillation_head.weight" in weights:  # the answer is the mean of two heads'
        weight, bias = (weights.pop(f"distillation_head.{name}") for name in ("weight", "bias"))
        weights["head.weight"] = torch.cat([weights["head.weight"], weight], 1) / 2
        weights["head.bias"], head_tokens = (weights["head.bias"] + bias) / 2, 2
    config = ViTConfig(
        **shared,
        depth=count_numbered(weights, "blocks"),
        heads=settings["heads"],
        inner_width=shape_of(weights, "blocks.0.feed_forward.up.weight")[0],
        leading_tokens=len(leading),
        head_tokens=head_tokens,
        norm_after_mean=norm_after_mean,
    )
    return build(lambda: ViT(config), weights)


def _split_positions(positions: Tensor, leading: int, grid: Grid) -> tuple[Tensor, Tensor]:
    """The leading tokens' embeddings, which DeiT III lacks, and the patches' as a grid."""
    for own in (leading, 0):
        side = math.isqrt(count := positions.shape[1] - own)
        for shape in (grid, (side, side)):
            if math.prod(shape) == count:
                first = F.pad(positions[:, :own], (0, 0, 0, leading - own))
                return first, positions[:, own:].unflatten(1, shape)
    raise ExportError(
        f"The model's {positions.shape[1]} positions fit neither its preprocessing nor a square; "
        "give the --resize and --crop that it was trained with."
    )


def _swin(family: Family, weights: Weights, shared: dict[str, Any]) -> Swin:
    stages = range(count_numbered(weights, "stages"))
    tables = [shape_of(weights, f"stages.{n}.blocks.0.position_bias") for n in stages]
    window = (math.isqrt(tables[0][0]) + 1) // 2
    windows, shifts = zip(
        *(family.windows(stage_grid(shared["patches"], n), window) for n in stages), strict=True
    )
    if family.library == "transformers" and min(windows[-1]) < window:
        raise ExportError(
            "transformers cannot run a Swin whose last stage is smaller than its window; "
            "choose a larger picture size."
        )
    for name in [name for name in weights if name.endswith("position_bias")]:
        weights[name] = _near_offsets(weights[name], windows[int(name.split(".")[1])])
    config = SwinConfig(
        **shared,
        depths=tuple(count_numbered(weights, f"stages.{n}.blocks") for n in stages),
        heads=tuple(table[1] for table in tables),
        windows=windows,
        shifts=shifts,
        pad_first=family.pad_first,
        inner_widths=tuple(
            shape_of(weights, f"stages.{n}.blocks.0.feed_forward.up.weight")[0] for n in stages
        ),
    )
    return build(lambda: Swin(config), weights)


def _near_offsets(table: Tensor, window: Grid) -> Tensor:
    """A window that shrank to fit a small stage uses the middle of its table of biases."""
    (rows, columns), side = (2 * each - 1 for each in window), math.isqrt(len(table))
    if rows * columns == len(table) or side * side != len(table) or side < max(rows, columns):
        return table
    middle = table.view(side, side, -1).narrow(0, (side - rows) // 2, rows)
    return middle.narrow(1, (side - columns) // 2, columns).flatten(0, 1)
