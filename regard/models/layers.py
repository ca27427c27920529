"""The layers that the three architectures share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from regard.models import ops
from regard.models.modules import Linear, Module

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_new": partial(F.gelu, approximate="tanh"),
    "gelu_pytorch_tanh": partial(F.gelu, approximate="tanh"),
    "quick_gelu": ops.quick_gelu,
    "silu": F.silu,
    "swish": F.silu,
    "tanh": torch.tanh,
}


class Cache(NamedTuple):
    """One layer's keys and values, each [rows, heads, capacity, size]."""

    keys: Tensor
    values: Tensor


class Attention(Module):
    def __init__(self, width: int, heads: int, head_size: int, scale: float, bias: bool) -> None:
        super().__init__()
        self.heads, self.scale = heads, scale
        self.query = Linear(width, heads * head_size, bias)
        self.key = Linear(width, heads * head_size, bias)
        self.value = Linear(width, heads * head_size, bias)
        self.output = Linear(heads * head_size, width, bias)

    def forward(
        self,
        x: Tensor,
        context: Tensor | None = None,
        *,
        bias: Tensor | None = None,
        lengths: Tensor | None = None,
        maps: list[Tensor] | None = None,
    ) -> Tensor:
        """`x` attends to `context`, or to itself. `maps`, if given, collects the weights."""
        context = x if context is None else context
        query, key, value = self.query(x), self.key(context), self.value(context)
        return self.output(self.mix(query, key, value, self.heads, bias, lengths, maps))

    def mix(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        heads: int,
        bias: Tensor | None,
        lengths: Tensor | None,
        maps: list[Tensor] | None,
    ) -> Tensor:
        if maps is not None:
            queries, keys = ops.split_heads(query, heads), ops.split_heads(key, heads)
            maps.append(ops.attention_weights(queries, keys, self.scale, bias))
        return ops.attend(query, key, value, heads, self.scale, bias, lengths)

    def step(
        self, x: Tensor, past: Cache, positions: Tensor, bias: Tensor | None, updated: list[Cache]
    ) -> Tensor:
        """Self-attention for one new token a row. `updated` collects the cache that holds it."""
        projected = self.query(x), self.key(x), self.value(x)
        result = ops.append_and_attend(*projected, *past, self.heads, self.scale, bias, positions)
        updated.append(Cache(result[1], result[2]))
        return self.output(result[0])

    def recall(self, x: Tensor, memory: Cache, lengths: Tensor) -> Tensor:
        """Cross-attention for one new token a row, over keys and values computed earlier."""
        query = self.query(x)
        return self.output(ops.attend_cached(query, *memory, self.heads, self.scale, lengths))


class FeedForward(Module):
    def __init__(
        self, width: int, inner_width: int, activation: str, bias: bool = True, gated: bool = False
    ) -> None:
        super().__init__()
        self.activation = ACTIVATIONS[activation]
        self.up = Linear(width, inner_width, bias)
        self.gate = Linear(width, inner_width, bias) if gated else None
        self.down = Linear(inner_width, width, bias)

    def forward(self, x: Tensor) -> Tensor:
        if self.gate is None:
            return self.down(self.activation(self.up(x)))
        return self.down(self.activation(self.gate(x)) * self.up(x))


@dataclass(frozen=True)
class Patches:
    """How a picture of bytes becomes a grid of normalized patches."""

    height: int
    width: int
    size: int
    scale: tuple[float, ...]
    shift: tuple[float, ...]
    padded: bool = False
    """Whether edges that fill no whole patch are padded, or left out."""

    @property
    def grid(self) -> tuple[int, int]:
        extra = (self.size - 1) * self.padded
        return (self.height + extra) // self.size, (self.width + extra) // self.size


class PatchEmbedding(Module):
    """A convolution whose stride is its size, written as the matrix product that it is."""

    def __init__(self, patches: Patches, width: int) -> None:
        super().__init__()
        self.patches = patches
        self.projection = Linear(patches.size**2 * 3, width)

    def forward(self, pixels: Tensor) -> Tensor:
        """uint8 [batch, height, width, 3] -> [batch, rows * columns, width]"""
        patches = self.patches
        (rows, columns), size = patches.grid, patches.size
        scale, shift = (
            torch.tensor(x).repeat(patches.width) for x in (patches.scale, patches.shift)
        )
        x = pixels.reshape(-1, patches.height, patches.width * 3).float() * scale + shift
        margins = 0, (columns * size - patches.width) * 3, 0, rows * size - patches.height
        if any(margins):
            x = F.pad(x, margins)
        x = x.reshape(-1, rows, size, columns, size * 3).permute(0, 1, 3, 2, 4)
        return self.projection(x.reshape(-1, rows * columns, size * size * 3))
