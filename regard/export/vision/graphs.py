"""The two graphs of a classifier, as functions of their named inputs.

`explain` does the mathematics of attention maps itself, so that only the maps leave the device.
A *share* is [1, tokens, 1]: how much of the answer rests on each token.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from regard.export.graphs.tracing import Input, Trace, trace
from regard.manifest import AttentionLayer
from regard.models import ops
from regard.models.swin import Grid, Swin, gather_tokens, number_cells, scatter_tokens
from regard.models.vit import ViT


def classifier_traces(model: ViT | Swin) -> dict[str, Trace]:
    # `explain` takes one picture. With the same open shape, both graphs are optimized alike, and
    # so give the very same logits.
    patches, heads = model.config.patches, [layer.heads for layer in attention_layers(model)]
    pixels = {"pixels": Input("uint8", ("batch", patches.height, patches.width, 3))}
    head_weights = {"head_weights": Input("float", (len(heads), max(heads)))}
    return {
        "classify": trace(partial(_classify, model), pixels),
        "explain": trace(partial(_explain, model), pixels | head_weights),
    }


def _classify(model: ViT | Swin, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return head_outputs(model, model.features(inputs["pixels"]))


def head_outputs(model: ViT | Swin, features: Tensor) -> dict[str, Tensor]:
    """Turn pooled features into the `embedding`, and the `logits` if the model has a head."""
    if not model.config.classes:  # these layers are then the backbone's own pooler, if any
        return {"embedding": model.pre_logits(features)}
    return {"logits": model.logits(features), "embedding": features}


def attention_layers(model: ViT | Swin) -> list[AttentionLayer]:
    if isinstance(model, ViT):
        pooled = model.config.pooling == "mean"
        layer = AttentionLayer(heads=model.config.heads, merged=1, mean_pooled=pooled)
        return [layer] * model.config.depth
    stages = enumerate(zip(model.config.depths, model.config.heads, strict=True))
    return [
        AttentionLayer(heads=heads, merged=2**stage, mean_pooled=True)
        for stage, (depth, heads) in stages
        for _ in range(depth)
    ]


class _Layout(NamedTuple):
    """How one layer's tokens lie."""

    grid: Grid
    tokens: int
    order: Tensor
    """Its tokens by window."""
    read: Tensor
    """The share that the head would read."""


def _explain(model: ViT | Swin, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Each layer's heads are mixed by its row of `head_weights`. A map is [rows, columns]."""
    maps: list[Tensor] = []
    logits, by_patch = model.explain(inputs["pixels"], maps)
    layouts = _swin_layouts(model) if isinstance(model, Swin) else _vit_layouts(model, maps)
    grid, rollout = layouts[-1].grid, layouts[-1].read
    outputs = {}
    if classes := model.config.classes:
        outputs = {"logits": logits, "patch_logits": by_patch.reshape(*grid, classes)}
    for index, layer in reversed(list(enumerate(attention_layers(model)))):
        own_grid, count, order, read = layouts[index]
        windows, places = order.shape
        mix = inputs["head_weights"].narrow(0, index, 1).narrow(1, 0, layer.heads)
        by_head = maps[index].reshape(windows, layer.heads, -1)
        attention = (mix @ by_head).reshape(-1, places, places)
        spread = partial(_spread, attention=attention, order=order, count=count)
        outputs[f"raw_{index}"] = _as_map(spread(read), own_grid, count)
        if own_grid != grid:
            rollout, grid = _undo_merging(rollout, grid, own_grid), own_grid
        # The residual connection carries half of each token past the attention (Abnar and
        # Zuidema, 2020).
        rollout = (rollout + spread(rollout)) * 0.5
    return outputs | {"rollout": _as_map(rollout, grid, layouts[0].tokens)}


def _swin_layouts(model: Swin) -> list[_Layout]:
    layouts = []
    for block in model.each_block():
        count = block.grid[0] * block.grid[1]
        layouts.append(_Layout(block.grid, count, block.order(), torch.ones(1, count, 1)))
    return layouts


def _vit_layouts(model: ViT, maps: list[Tensor]) -> list[_Layout]:
    """No head reads a register, though rollout passes through them."""
    config = model.config
    read = torch.zeros(1, config.tokens, 1)
    match config.pooling:
        case "class":
            read[:, : config.class_tokens] = 1 / config.class_tokens
        case "mean":
            read[:, config.leading_tokens :] = 1
        case "class+mean":
            read[:, 0], read[:, config.leading_tokens :] = 0.5, 0.5 / config.patch_count
        case "attention":
            read = F.pad(maps[-1].mean(1).reshape(1, -1, 1), (0, 0, config.leading_tokens, 0))
    order = torch.arange(config.tokens)[None]
    return [_Layout(config.patches.grid, config.tokens, order, read)] * config.depth


def _spread(share: Tensor, attention: Tensor, order: Tensor, count: int) -> Tensor:
    """Pass each token's share to those it attends to, in [windows, places, places]."""
    by_window = gather_tokens(share, order, count).reshape(len(order), 1, -1)
    return scatter_tokens((by_window @ attention).reshape(1, -1, 1), order, count)


def _undo_merging(share: Tensor, coarse: Grid, fine: Grid) -> Tensor:
    """Each token gets the share of the one that it was merged into."""
    parents = number_cells(coarse).repeat_interleave(2, 0).repeat_interleave(2, 1)
    return ops.take(share, 1, parents[: fine[0], : fine[1]].flatten())


def _as_map(share: Tensor, grid: Grid, count: int) -> Tensor:
    """Without the tokens that lead the patches."""
    cells = grid[0] * grid[1]
    return share.narrow(1, count - cells, cells).reshape(*grid)
