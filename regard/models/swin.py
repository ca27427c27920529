"""The Swin Transformer (Liu et al., 2021), and its second version (Liu et al., 2022).

Padding, shifting and partitioning only reorder tokens, so together they are one gather with
precomputed indices. Windows then act as extra heads, whose bias and mask are one constant.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from regard.models import ops
from regard.models.heads import HeadLayer, PreLogits, make_head
from regard.models.layers import Attention, FeedForward, PatchEmbedding, Patches
from regard.models.modules import LayerNorm, Linear, Module

Grid = tuple[int, int]

# The paper's code fixes these, whatever a config says.
EMBEDDING_NORM_EPSILON = 1e-5
SHIFT_MASK = -100.0
# Only keeps the zero keys of padding from a division by zero.
COSINE_EPSILON = 1e-24


@dataclass(frozen=True)
class SwinConfig:
    patches: Patches
    classes: int
    width: int
    depths: tuple[int, ...]
    heads: tuple[int, ...]
    windows: tuple[Grid, ...]
    shifts: tuple[Grid, ...]
    """For each stage, its window's size, and how far every second block shifts."""
    pad_first: bool
    """Whether a grid is padded and then shifted, or the other way round as in timm."""
    inner_widths: tuple[int, ...]
    activation: str
    norm_epsilon: float
    qkv_bias: bool
    v2: bool = False
    """SwinV2 normalizes each branch's output in place of its input, and attends by cosine."""
    shift_mask: float = SHIFT_MASK
    pre_logits: tuple[HeadLayer, ...] = ()

    @property
    def feature_width(self) -> int:
        return self.width << (len(self.depths) - 1)


def number_cells(grid: Grid) -> Tensor:
    return torch.arange(grid[0] * grid[1]).view(grid)


def pad_cells(cells: Tensor, multiple: Grid) -> Tensor:
    """Cells added to reach the multiple get the number after the last."""
    rows, columns = cells.shape
    return F.pad(cells, (0, -columns % multiple[1], 0, -rows % multiple[0]), value=rows * columns)


def partition_windows(cells: Tensor, window: Grid) -> Tensor:
    """[rows, columns] -> [windows, places]"""
    rows, columns = window
    return cells.unfold(0, rows, rows).unfold(1, columns, columns).reshape(-1, rows * columns)


def window_order(grid: Grid, window: Grid, shift: Grid, pad_first: bool = True) -> Tensor:
    """The token at each place of each shifted window: [windows, places]."""
    cells, back = number_cells(grid), (-shift[0], -shift[1])
    if pad_first:
        return partition_windows(pad_cells(cells, window).roll(back, (0, 1)), window)
    return partition_windows(pad_cells(cells.roll(back, (0, 1)), window), window)


def relative_position_index(window: Grid) -> Tensor:
    """For each pair of places in a window, its row in the table of biases."""
    places = torch.cartesian_prod(*map(torch.arange, window)).view(-1, 2)
    offsets = places[:, None] - places[None] + torch.tensor(window) - 1
    return offsets[..., 0] * (2 * window[1] - 1) + offsets[..., 1]


def shift_mask(grid: Grid, window: Grid, shift: Grid, masked: float = SHIFT_MASK) -> Tensor:
    """Keeps apart the tokens that only the wrap-around joined: [windows, places, places]."""
    rows, columns = pad_cells(number_cells(grid), window).shape
    wrapped_rows = torch.arange(rows) >= rows - shift[0]
    wrapped_columns = torch.arange(columns) >= columns - shift[1]
    regions = partition_windows(2 * wrapped_rows[:, None] + wrapped_columns, window)
    return torch.where(regions[:, :, None] == regions[:, None], 0.0, masked)


def gather_tokens(x: Tensor, order: Tensor, count: int) -> Tensor:
    """Reorder `count` tokens; the number `count` itself stands for a token of zeros."""
    if order.max() == count:
        x = F.pad(x, (0, 0, 0, 1))
    return ops.take(x, 1, order.flatten())


def scatter_tokens(x: Tensor, order: Tensor, count: int) -> Tensor:
    """Undo `gather_tokens`, and drop the padding."""
    return ops.take(x, 1, order.flatten().argsort()[:count])


class Block(Module):
    def __init__(self, config: SwinConfig, stage: int, grid: Grid, shifted: bool) -> None:
        super().__init__()
        width, heads = config.width * 2**stage, config.heads[stage]
        size = width // heads
        self.width, self.grid, self.window = width, grid, config.windows[stage]
        self.config, self.shift = config, config.shifts[stage] if shifted else (0, 0)
        offsets = (2 * self.window[0] - 1) * (2 * self.window[1] - 1)
        self.attention_norm = LayerNorm(width, config.norm_epsilon)
        scale = 1 / size if config.v2 else size**-0.5
        self.attention = Attention(width, heads, size, scale, config.qkv_bias)
        self.attention.output = Linear(width, width)
        if config.v2:
            self.cosine_scale = nn.Parameter(torch.empty(heads, 1))
        self.position_bias = nn.Parameter(torch.empty(offsets, heads))
        self.feed_forward_norm = LayerNorm(width, config.norm_epsilon)
        self.feed_forward = FeedForward(width, config.inner_widths[stage], config.activation)

    def forward(self, x: Tensor, maps: list[Tensor] | None) -> Tensor:
        if self.config.v2:
            x = x + self.attention_norm(self.attend_in_windows(x, maps))
            return x + self.feed_forward_norm(self.feed_forward(x))
        x = x + self.attend_in_windows(self.attention_norm(x), maps)
        return x + self.feed_forward(self.feed_forward_norm(x))

    def order(self) -> Tensor:
        return window_order(self.grid, self.window, self.shift, self.config.pad_first)

    def attend_in_windows(self, x: Tensor, maps: list[Tensor] | None) -> Tensor:
        attention, count = self.attention, self.grid[0] * self.grid[1]
        order = self.order().T
        places, windows = order.shape
        bias = self.position_bias[relative_position_index(self.window)].permute(2, 0, 1)
        bias = (
            bias + shift_mask(self.grid, self.window, self.shift, self.config.shift_mask)[:, None]
        )
        bias = bias.reshape(1, windows * attention.heads, places, places)

        x = gather_tokens(x, order, count)
        query, key, value = attention.query(x), attention.key(x), attention.value(x)
        if self.config.v2:
            query, key = (
                self._normalize_heads(query) * self.cosine_scale,
                self._normalize_heads(key),
            )
        query, key, value = (
            each.reshape(-1, places, windows * self.width) for each in (query, key, value)
        )
        x = attention.mix(query, key, value, windows * attention.heads, bias, None, maps)
        x = x.reshape(-1, places * windows, self.width)
        return attention.output(scatter_tokens(x, order, count))

    def _normalize_heads(self, x: Tensor) -> Tensor:
        """Scale each head's vector so that the mean of two vectors' product is their cosine."""
        size = self.width // self.attention.heads
        by_head = torch.unflatten(x, 2, (self.attention.heads, size))
        return F.rms_norm(by_head, [size], torch.ones(size), COSINE_EPSILON)


class PatchMerging(Module):
    def __init__(self, width: int, grid: Grid, norm_first: bool) -> None:
        super().__init__()
        self.width, self.grid, self.norm_first = width, grid, norm_first
        self.norm = LayerNorm(4 * width if norm_first else 2 * width, EMBEDDING_NORM_EPSILON)
        self.reduction = Linear(4 * width, 2 * width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        # Checkpoints list a square's four tokens column by column.
        order = window_order(self.grid, (2, 2), (0, 0))[:, [0, 2, 1, 3]]
        x = gather_tokens(x, order, self.grid[0] * self.grid[1])
        x = x.reshape(-1, len(order), 4 * self.width)
        return self.reduction(self.norm(x)) if self.norm_first else self.norm(self.reduction(x))


class Stage(Module):
    def __init__(self, config: SwinConfig, stage: int) -> None:
        super().__init__()
        grid, last = stage_grid(config.patches, stage), stage == len(config.depths) - 1
        self.blocks = nn.ModuleList(
            Block(config, stage, grid, shifted=index % 2 == 1)
            for index in range(config.depths[stage])
        )
        self.merging = None if last else PatchMerging(config.width * 2**stage, grid, not config.v2)

    def forward(self, x: Tensor, maps: list[Tensor] | None) -> Tensor:
        for block in self.blocks:
            x = block(x, maps)
        return self.merging(x) if self.merging else x


def stage_grid(patches: Patches, stage: int) -> Grid:
    rows, columns = patches.grid
    return -(-rows // 2**stage), -(-columns // 2**stage)


class Swin(Module):
    def __init__(self, config: SwinConfig) -> None:
        super().__init__()
        self.config = config
        self.embedding = PatchEmbedding(config.patches, config.width)
        self.embedding_norm = LayerNorm(config.width, EMBEDDING_NORM_EPSILON)
        self.stages = nn.ModuleList(Stage(config, stage) for stage in range(len(config.depths)))
        self.norm = LayerNorm(config.feature_width, config.norm_epsilon)
        self.pre_logits = PreLogits(config.feature_width, config.pre_logits)
        self.head = make_head(self.pre_logits.width, config.classes)

    def forward(self, pixels: Tensor) -> Tensor:
        """uint8 [batch, height, width, 3] -> logits [batch, classes]"""
        return self.logits(self.features(pixels))

    def features(self, pixels: Tensor) -> Tensor:
        """Return the pooled features that the head reads: [batch, feature_width]."""
        return self._tokens(pixels, None).mean(1)

    def logits(self, features: Tensor) -> Tensor:
        return self.head(self.pre_logits(features))

    def explain(self, pixels: Tensor, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The logits, and the head applied to each token. `maps` collects the attention.

        A map is [batch, windows * heads, places, places].
        """
        tokens = self._tokens(pixels, maps)
        return self.logits(tokens.mean(1)), self.logits(tokens)

    def each_block(self) -> list[Block]:
        return [module for module in self.modules() if isinstance(module, Block)]

    def _tokens(self, pixels: Tensor, maps: list[Tensor] | None) -> Tensor:
        x = self.embedding_norm(self.embedding(pixels))
        for stage in self.stages:
            x = stage(x, maps)
        return self.norm(x)
