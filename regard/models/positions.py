"""How an encoder-decoder knows its tokens' order: by added vectors, or a bias on attention."""

import math

import torch
from torch import Tensor, nn

from regard.models import ops
from regard.models.modules import Module


def sinusoids(positions: Tensor, width: int, interleaved: bool, reach_end: bool = False) -> Tensor:
    """The paper's encoding: [positions, width]. Most libraries put the cosines after the sines.

    With `reach_end`, as in fairseq, the longest wavelength is the full 10,000.
    """
    half = width // 2
    rates = 10_000.0 ** (-torch.arange(half, dtype=torch.float64) / (half - reach_end))
    angles = positions[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], 2 if interleaved else 1).flatten(1).float()


def distance_bucket(distance: Tensor, buckets: int, max_distance: int) -> Tensor:
    """Near distances get a bucket each; far ones share buckets that widen logarithmically."""
    near = buckets // 2
    far = torch.log(distance.clamp(min=near) / near) / math.log(max_distance / near)
    far_bucket = (near + (far * (buckets - near)).long()).clamp(max=buckets - 1)
    return torch.where(distance < near, distance, far_bucket)


class AbsolutePositions(Module):
    """A table of vectors, learned or sinusoidal."""

    def __init__(self, capacity: int, width: int, causal: bool) -> None:
        super().__init__()
        self.causal = causal
        self.weight = nn.Parameter(torch.empty(capacity, width))

    def among(self, x: Tensor, positions: Tensor) -> tuple[Tensor, Tensor | None]:
        """Whole sentences at `positions` [length] -> their inputs, and their attention's bias."""
        x = ops.take(self.weight[None], 1, positions) + x
        if not self.causal:
            return x, None
        mask = torch.full((1, 1, len(self.weight), len(self.weight)), ops.MASKED).triu(1)
        return x, ops.take(ops.take(mask, 2, positions), 3, positions)

    def at(self, x: Tensor, positions: Tensor) -> tuple[Tensor, Tensor | None]:
        """One token a row, each at its own position [rows]."""
        return ops.take(self.weight[:, None], 0, positions) + x, None


class RelativePositions(Module):
    """T5's bias, by head and distance (Raffel et al., 2020)."""

    def __init__(
        self, capacity: int, heads: int, buckets: int, max_distance: int, causal: bool
    ) -> None:
        super().__init__()
        self.capacity, self.max_distance, self.causal = capacity, max_distance, causal
        self.weight = nn.Parameter(torch.empty(buckets, heads))

    def table(self) -> Tensor:
        """The bias of every query position for every key position: [heads, queries, keys]."""
        positions, buckets = torch.arange(self.capacity), len(self.weight)
        ahead = positions[None] - positions[:, None]
        if self.causal:
            bucket = distance_bucket(ahead.abs(), buckets, self.max_distance)
            return self.weight.T[:, bucket].masked_fill(ahead > 0, ops.MASKED)
        bucket = distance_bucket(ahead.abs(), buckets // 2, self.max_distance)
        return self.weight.T[:, bucket + (ahead > 0) * (buckets // 2)]

    def among(self, x: Tensor, positions: Tensor) -> tuple[Tensor, Tensor | None]:
        """The bias is [1, heads, length, length]."""
        return x, ops.take(ops.take(self.table()[None], 2, positions), 3, positions)

    def at(self, x: Tensor, positions: Tensor) -> tuple[Tensor, Tensor | None]:
        """The bias is against the whole cache: [rows, heads, 1, capacity]."""
        return x, ops.take(self.table().permute(1, 0, 2)[:, :, None], 0, positions)
