"""The Swin Transformer (Liu et al., 2021).

Padding, shifting and partitioning only reorder tokens, so together they are one gather with
precomputed indices. Windows then act as extra heads, whose bias and mask are one constant.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from regard.models import ops
from regard.models.layers import Attention, FeedForward, PatchEmbedding, Patches
from regard.models.modules import LayerNorm, Linear, Module

Grid = tuple[int, int]

# The paper's code fixes these, whatever a config says.
EMBEDDING_NORM_EPSILON = 1e-5
SHIFT_MASK = -100.0


@dataclass(frozen=True)
class SwinConfig:
    patches: Patches
    classes: int
    width: int
    depths: tuple[int, ...]
    heads: tuple[int, ...]
    window: int
    inner_ratio: float
    activation: str
    norm_epsilon: float
    qkv_bias: bool


def padded_tokens(grid: Grid, multiple: int) -> Tensor:
    """Each cell's token number. Cells added to reach the multiple get the number after the last."""
    rows, columns = grid
    tokens = torch.arange(rows * columns).view(grid)
    return F.pad(tokens, (0, -columns % multiple, 0, -rows % multiple), value=rows * columns)


def partition_windows(cells: Tensor, window: int) -> Tensor:
    """[rows, columns] -> [windows, window * window]"""
    return cells.unfold(0, window, window).unfold(1, window, window).reshape(-1, window * window)


def window_order(grid: Grid, window: int, shift: int) -> Tensor:
    """The token at each place of each shifted window: [windows, window * window]."""
    return partition_windows(padded_tokens(grid, window).roll((-shift, -shift), (0, 1)), window)


def relative_position_index(window: int) -> Tensor:
    """For each pair of places in a window, its row in the table of biases."""
    places = torch.cartesian_prod(torch.arange(window), torch.arange(window)).view(-1, 2)
    offsets = places[:, None] - places[None] + window - 1
    return offsets[..., 0] * (2 * window - 1) + offsets[..., 1]


def shift_mask(grid: Grid, window: int, shift: int) -> Tensor:
    """Keeps apart the tokens that only the wrap-around joined: [windows, places, places]."""
    rows, columns = padded_tokens(grid, window).shape
    wrapped_rows = torch.arange(rows) >= rows - shift
    wrapped_columns = torch.arange(columns) >= columns - shift
    regions = partition_windows(2 * wrapped_rows[:, None] + wrapped_columns, window)
    return (regions[:, :, None] != regions[:, None]) * SHIFT_MASK


def gather_tokens(x: Tensor, order: Tensor, count: int) -> Tensor:
    """Reorder `count` tokens; the number `count` itself stands for a token of zeros."""
    if order.max() == count:
        x = F.pad(x, (0, 0, 0, 1))
    return ops.take(x, 1, order.flatten())


class Block(Module):
    def __init__(self, config: SwinConfig, stage: int, grid: Grid, shifted: bool) -> None:
        super().__init__()
        width, heads = config.width * 2**stage, config.heads[stage]
        size = width // heads
        self.width, self.grid, self.window = width, grid, config.window
        self.shift = config.window // 2 if shifted and min(grid) > config.window else 0
        self.attention_norm = LayerNorm(width, config.norm_epsilon)
        self.attention = Attention(width, heads, size, size**-0.5, config.qkv_bias)
        self.attention.output = Linear(width, width)
        self.position_bias = nn.Parameter(torch.empty((2 * config.window - 1) ** 2, heads))
        self.feed_forward_norm = LayerNorm(width, config.norm_epsilon)
        self.feed_forward = FeedForward(width, int(width * config.inner_ratio), config.activation)

    def forward(self, x: Tensor, maps: list[Tensor] | None) -> Tensor:
        x = x + self.attend_in_windows(self.attention_norm(x), maps)
        return x + self.feed_forward(self.feed_forward_norm(x))

    def attend_in_windows(self, x: Tensor, maps: list[Tensor] | None) -> Tensor:
        attention, count = self.attention, self.grid[0] * self.grid[1]
        order = window_order(self.grid, self.window, self.shift).T  # [places, windows]
        places, windows = order.shape
        bias = self.position_bias[relative_position_index(self.window)].permute(2, 0, 1)
        bias = bias + shift_mask(self.grid, self.window, self.shift)[:, None]
        bias = bias.reshape(1, windows * attention.heads, places, places)

        x = gather_tokens(x, order, count)
        query, key, value = (
            project(x).reshape(-1, places, windows * self.width)
            for project in (attention.query, attention.key, attention.value)
        )
        x = attention.mix(query, key, value, windows * attention.heads, bias, None, maps)
        x = x.reshape(-1, places * windows, self.width)
        return attention.output(ops.take(x, 1, order.flatten().argsort()[:count]))


class PatchMerging(Module):
    def __init__(self, width: int, grid: Grid) -> None:
        super().__init__()
        self.width, self.grid = width, grid
        self.norm = LayerNorm(4 * width, EMBEDDING_NORM_EPSILON)
        self.reduction = Linear(4 * width, 2 * width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        # Checkpoints list a square's four tokens column by column.
        order = partition_windows(padded_tokens(self.grid, 2), 2)[:, [0, 2, 1, 3]]
        x = gather_tokens(x, order, self.grid[0] * self.grid[1])
        return self.reduction(self.norm(x.reshape(-1, len(order), 4 * self.width)))


class Stage(Module):
    def __init__(self, config: SwinConfig, stage: int) -> None:
        super().__init__()
        grid, last = stage_grid(config, stage), stage == len(config.depths) - 1
        self.blocks = nn.ModuleList(
            Block(config, stage, grid, shifted=index % 2 == 1)
            for index in range(config.depths[stage])
        )
        self.merging = None if last else PatchMerging(config.width * 2**stage, grid)

    def forward(self, x: Tensor, maps: list[Tensor] | None) -> Tensor:
        for block in self.blocks:
            x = block(x, maps)
        return self.merging(x) if self.merging else x


def stage_grid(config: SwinConfig, stage: int) -> Grid:
    rows, columns = config.patches.grid
    return -(-rows // 2**stage), -(-columns // 2**stage)


class Swin(Module):
    def __init__(self, config: SwinConfig) -> None:
        super().__init__()
        self.config = config
        final_width = config.width * 2 ** (len(config.depths) - 1)
        self.embedding = PatchEmbedding(config.patches, config.width)
        self.embedding_norm = LayerNorm(config.width, EMBEDDING_NORM_EPSILON)
        self.stages = nn.ModuleList(Stage(config, stage) for stage in range(len(config.depths)))
        self.norm = LayerNorm(final_width, config.norm_epsilon)
        self.head = Linear(final_width, config.classes)

    def forward(self, pixels: Tensor) -> Tensor:
        """uint8 [batch, height, width, 3] -> logits [batch, classes]"""
        return self.head(self.tokens(pixels).mean(1))

    def tokens(self, pixels: Tensor, maps: list[Tensor] | None = None) -> Tensor:
        """The last stage's tokens. Each of `maps` is [batch, windows * heads, places, places]."""
        x = self.embedding_norm(self.embedding(pixels))
        for stage in self.stages:
            x = stage(x, maps)
        return self.norm(x)
