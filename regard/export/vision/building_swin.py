"""Fits a Swin's windows to its picture size, and works out SwinV2's biases once."""

import math
from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from regard.errors import ExportError
from regard.export.checkpoints.reading import Weights
from regard.export.checkpoints.tables import build, count_numbered, shape_of, take
from regard.export.vision.families import SwinFamily
from regard.models.layers import Patches
from regard.models.swin import Grid, Swin, SwinConfig, stage_grid

# SwinV2's constants (Liu et al., 2022).
MAX_COSINE_SCALE = 100
MAX_BIAS = 16
OFFSET_RANGE = 8


def build_swin(
    family: SwinFamily,
    weights: Weights,
    shared: dict[str, Any],
    settings: Mapping[str, Any],
    trained_height: int,
) -> Swin:
    """Build a Swin from the config's `shared` fields, and from `weights`, which it changes."""
    stages = range(count_numbered(weights, "stages"))
    depths = tuple(count_numbered(weights, f"stages.{n}.blocks") for n in stages)
    window = settings["window_size"] if "window_size" in family.needs else _saved_window(weights)
    height = settings.get("config_height", trained_height)
    grids = [_window_grid(family, shared["patches"], n, height) for n in stages]
    windows, shifts = zip(*(family.windows(grid, window) for grid in grids), strict=True)
    if family.library == "transformers" and not family.v2 and min(windows[-1]) < window:
        raise ExportError(
            "transformers cannot run a Swin whose last stage is smaller than its window; "
            "choose a larger picture size."
        )
    pretrained = settings.get("pretrained_window_sizes") or [0] * len(stages)
    if len(pretrained) < len(stages):
        raise ExportError(
            f"Give --pretrained-window-sizes a size for each of {len(stages)} stages."
        )
    for stage in stages:
        for block in (f"stages.{stage}.blocks.{index}" for index in range(depths[stage])):
            if family.v2:
                _fold_v2_attention(weights, block, windows[stage], pretrained[stage])
            else:
                table = take(weights, f"{block}.position_bias")
                weights[f"{block}.position_bias"] = _near_offsets(table, windows[stage])
    config = SwinConfig(
        **shared,
        depths=depths,
        heads=tuple(shape_of(weights, f"stages.{n}.blocks.0.position_bias")[1] for n in stages),
        windows=windows,
        shifts=shifts,
        pad_first=family.pad_first,
        inner_widths=tuple(
            shape_of(weights, f"stages.{n}.blocks.0.feed_forward.up.weight")[0] for n in stages
        ),
        v2=family.v2,
        shift_mask=family.shift_mask,
    )
    return build(lambda: Swin(config), weights)


def _saved_window(weights: Weights) -> int:
    """Read the window's side from a table of biases, or from torchvision's of SwinV2's offsets."""
    if (offsets := weights.get("stages.0.blocks.0.offsets")) is not None:
        if offsets.shape[1] != offsets.shape[2]:
            raise ExportError("The model's windows are oblong; only square ones are supported.")
        return (offsets.shape[1] + 1) // 2
    return (math.isqrt(shape_of(weights, "stages.0.blocks.0.position_bias")[0]) + 1) // 2


def _window_grid(family: SwinFamily, patches: Patches, stage: int, config_height: int) -> Grid:
    """Return the grid that the library fits a stage's windows to."""
    if not family.windows_from_config:
        return stage_grid(patches, stage)
    side = max((config_height // patches.size) >> stage, 1)
    return side, side


def _near_offsets(table: Tensor, window: Grid) -> Tensor:
    """A window that shrank to fit a small stage uses the middle of its table of biases."""
    (rows, columns), side = (2 * each - 1 for each in window), math.isqrt(len(table))
    if rows * columns == len(table) or side * side != len(table) or side < max(rows, columns):
        return table
    middle = table.view(side, side, -1).narrow(0, (side - rows) // 2, rows)
    return middle.narrow(1, (side - columns) // 2, columns).flatten(0, 1)


def _fold_v2_attention(weights: Weights, block: str, window: Grid, pretrained: int) -> None:
    """SwinV2 makes its table of biases with a small MLP, whose input never changes."""
    offsets = weights.pop(f"{block}.offsets", _log_offsets(window, pretrained)).reshape(-1, 2)
    # Double precision, so that the bundle's digest does not hang on the order of a sum.
    first, bias, second = (
        take(weights, f"{block}.bias_mlp.{name}").double()
        for name in ("0.weight", "0.bias", "2.weight")
    )
    hidden = F.linear(offsets.double(), first, bias).relu()
    weights[f"{block}.position_bias"] = (MAX_BIAS * F.linear(hidden, second).sigmoid()).float()
    scale = take(weights, f"{block}.logit_scale").exp().clamp(max=MAX_COSINE_SCALE)
    weights[f"{block}.cosine_scale"] = scale.reshape(-1, 1)


def _log_offsets(window: Grid, pretrained: int) -> Tensor:
    """Return each offset within a window, on a log scale that the pretraining's window set."""
    axes = (
        torch.arange(1 - side, side) * OFFSET_RANGE / max((pretrained or side) - 1, 1)
        for side in window
    )
    offsets: Tensor = torch.cartesian_prod(*axes)
    return offsets.sign() * offsets.abs().log1p() / math.log(OFFSET_RANGE)
