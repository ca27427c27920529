"""The two graphs of a classifier, as functions of their named inputs.

`explain` does the mathematics of attention maps itself, so that only the maps leave the device.
A *share* is [1, tokens, 1]: how much of the answer rests on each token.
"""

from collections.abc import Mapping
from functools import partial

import torch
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
        "classify": trace(lambda inputs: {"logits": model(inputs["pixels"])}, pixels),
        "explain": trace(partial(_explain, model), pixels | head_weights),
    }


def attention_layers(model: ViT | Swin) -> list[AttentionLayer]:
    if isinstance(model, ViT):
        return [AttentionLayer(heads=model.config.heads, merged=1)] * model.config.depth
    return [
        AttentionLayer(heads=heads, merged=2**stage)
        for stage, (depth, heads) in enumerate(
            zip(model.config.depths, model.config.heads, strict=True)
        )
        for _ in range(depth)
    ]


def _explain(model: ViT | Swin, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Each layer's heads are mixed by its row of `head_weights`. A map is [rows, columns]."""
    maps: list[Tensor] = []
    logits, by_patch = model.explain(inputs["pixels"], maps)
    layers = list(enumerate(zip(attention_layers(model), _layouts(model), maps, strict=True)))
    _, (_, (grid, _, rollout), _) = layers[-1]
    outputs = {"logits": logits, "patch_logits": by_patch.reshape(*grid, model.config.classes)}
    for index, (layer, (own_grid, order, read), weights) in reversed(layers):
        windows, places = order.shape
        mix = inputs["head_weights"].narrow(0, index, 1).narrow(1, 0, layer.heads)
        attention = (mix @ weights.reshape(windows, layer.heads, -1)).reshape(-1, places, places)
        spread = partial(_spread, attention=attention, order=order, count=read.shape[1])
        outputs[f"raw_{index}"] = _as_map(spread(read), own_grid, read.shape[1])
        if own_grid != grid:
            rollout, grid = _undo_merging(rollout, grid, own_grid), own_grid
        # The residual connection carries half of each token past the attention (Abnar and
        # Zuidema, 2020).
        rollout = (rollout + spread(rollout)) * 0.5
    return outputs | {"rollout": _as_map(rollout, grid, read.shape[1])}


def _layouts(model: ViT | Swin) -> list[tuple[Grid, Tensor, Tensor]]:
    """For each layer: its grid, its tokens by window, and the share that the head would read."""
    if isinstance(model, Swin):
        return [
            (block.grid, block.order(), torch.ones(1, block.grid[0] * block.grid[1], 1))
            for block in model.each_block()
        ]
    config = model.config
    read = torch.zeros(1, config.leading_tokens + model.patch_count, 1)
    if config.head_tokens:
        read[:, : config.head_tokens] = 1 / config.head_tokens
    else:
        read[:, config.leading_tokens :] = 1
    return [(config.patches.grid, torch.arange(read.shape[1])[None], read)] * config.depth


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
