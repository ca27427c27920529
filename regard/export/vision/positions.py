"""Fits a ViT's position embeddings, and BEiT's position biases, to the grid that is exported."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from regard.errors import ExportError
from regard.export.checkpoints.reading import Weights
from regard.export.checkpoints.tables import take
from regard.export.vision.families import ViTFamily
from regard.models.layers import Patches
from regard.models.swin import Grid, relative_position_index

LEADING_TOKENS = ("class_token", "distillation_token", "register_tokens")
# BEiT's table of biases ends with rows for the class token: as a query, as a key, and as both.
CLASS_BIASES = 3


def place_tokens(
    family: ViTFamily,
    weights: Weights,
    trained_grid: Grid,
    patches: Patches,
    has_positions: bool,
    resized: bool,
) -> int:
    """Leave one table of `positions` that holds the leading tokens too, and return their count.

    `resized` says that the user asked for another resolution.
    """
    width = len(weights["embedding.projection.weight"])
    tokens = [weights.pop(name).reshape(-1, width) for name in LEADING_TOKENS if name in weights]
    leading = torch.cat([torch.empty(0, width), *tokens])
    if not has_positions:
        weights["positions"] = F.pad(leading, (0, 0, 0, math.prod(patches.grid)))[None]
        return len(leading)

    positions = take(weights, "positions").flatten(0, -2)
    own, grid = _layout(len(positions), len(leading), None if family.any_size else trained_grid)
    if grid != trained_grid and not (resized or family.any_size):
        rows, columns = (side * patches.size for side in grid)
        raise ExportError(
            f"The model's positions are for {columns}x{rows} pixels, unlike its preprocessing; "
            "correct --resize and --crop, or pass --image-size to interpolate them."
        )
    table = positions[own:]
    if grid != patches.grid:
        table = _interpolate(table, grid, patches.grid, "bicubic", **family.resampling)
    leading = leading + F.pad(positions[:own], (0, 0, 0, len(leading) - own))
    weights["positions"] = torch.cat([leading, table])[None]
    return len(leading)


def _layout(count: int, leading: int, expected: Grid | None) -> tuple[int, Grid]:
    """Return how many of `count` positions belong to leading tokens, and the grid of the rest.

    All such tokens may have one, or the class token and no register, or none as in DeiT III.
    """
    choices = leading, min(leading, 1), 0
    if expected and (own := count - math.prod(expected)) in choices:
        return own, expected
    for own in choices:
        side = math.isqrt(max(count - own, 0))
        if side * side == count - own:
            return own, (side, side)
    raise ExportError(
        f"The model's {count} positions fit neither its preprocessing nor a square; "
        "give the --resize and --crop that it was trained with."
    )


def expand_position_biases(
    family: ViTFamily, weights: Weights, blocks: list[str], trained_grid: Grid, grid: Grid
) -> bool:
    """Turn BEiT's tables into each block's bias for each pair of tokens. Say if there were any."""
    names = [f"{block}.position_bias" for block in blocks]
    shared = [weights.pop("shared.position_bias")] if "shared.position_bias" in weights else []
    has_own = any(name in weights for name in names)
    if not (shared or has_own):
        return False
    index = _bias_index(grid)
    for name in names:
        tables = [*shared, take(weights, name)] if has_own else shared
        table = _fit_biases(family, torch.stack(tables).sum(0), trained_grid, grid)
        weights[name] = table.T[None, :, index]
    return True


def _bias_index(grid: Grid) -> Tensor:
    """Return the table's row for each pair of tokens, of which the class token is the first."""
    offsets = math.prod(_offset_grid(grid))
    index = F.pad(relative_position_index(grid), (1, 0, 1, 0))
    index[0], index[:, 0], index[0, 0] = offsets, offsets + 1, offsets + 2
    return index


def _fit_biases(family: ViTFamily, table: Tensor, trained_grid: Grid, grid: Grid) -> Tensor:
    offsets, wanted = table[:-CLASS_BIASES], _offset_grid(grid)
    if not family.any_size:
        if len(offsets) != math.prod(wanted):
            raise ExportError(
                f"The position biases of this {family} are for another picture size; export it at "
                "the size that it was trained with."
            )
        return table
    side = math.isqrt(len(offsets))
    # transformers reads an oblong table with its sides swapped, in training too.
    rows, columns = (side, side) if side**2 == len(offsets) else _offset_grid(trained_grid)[::-1]
    if rows * columns != len(offsets):
        raise ExportError(
            "The model's position biases fit neither its preprocessing nor a square; "
            "give the --resize and --crop that it was trained with."
        )
    resized = _interpolate(offsets, (rows, columns), wanted, "bilinear")
    return torch.cat([resized, table[-CLASS_BIASES:]])


def _offset_grid(grid: Grid) -> Grid:
    return 2 * grid[0] - 1, 2 * grid[1] - 1


def _interpolate(table: Tensor, old: Grid, new: Grid, mode: str, **options: bool) -> Tensor:
    """Resize a table that has a row for each cell of a grid."""
    planes = table.T.reshape(1, -1, *old)
    resized: Tensor = F.interpolate(
        planes,
        new,
        mode=mode,
        align_corners=options.get("align_corners", False),
        antialias=options.get("antialias", False),
    )
    return resized[0].flatten(1).T
