"""The Vision Transformer (Dosovitskiy et al., 2021), and DeiT (Touvron et al., 2021)."""

import math
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor, cat, empty, nn

from regard.models.layers import Attention, FeedForward, PatchEmbedding, Patches
from regard.models.modules import LayerNorm, Linear, Module


@dataclass(frozen=True)
class ViTConfig:
    patches: Patches
    classes: int
    width: int
    depth: int
    heads: int
    inner_width: int
    activation: str
    norm_epsilon: float
    qkv_bias: bool
    leading_tokens: int = 1
    """The class token and DeiT's distillation token, where the model has them."""
    head_tokens: int = 1
    """How many of those the head reads. With none it reads the mean of the patches."""
    norm_after_mean: bool = False


class Block(Module):
    def __init__(self, config: ViTConfig) -> None:
        super().__init__()
        width, size = config.width, config.width // config.heads
        self.attention_norm = LayerNorm(width, config.norm_epsilon)
        self.attention = Attention(width, config.heads, size, size**-0.5, config.qkv_bias)
        self.attention.output = Linear(width, width)
        self.feed_forward_norm = LayerNorm(width, config.norm_epsilon)
        self.feed_forward = FeedForward(width, config.inner_width, config.activation)

    def forward(self, x: Tensor, keep: int, maps: list[Tensor] | None) -> Tensor:
        """With `keep`, only that many leading tokens are computed."""
        queries = context = self.attention_norm(x)
        if keep:
            x, queries = x.narrow(1, 0, keep), context.narrow(1, 0, keep)
        x = x + self.attention(queries, context, maps=maps)
        return x + self.feed_forward(self.feed_forward_norm(x))


class ViT(Module):
    def __init__(self, config: ViTConfig) -> None:
        super().__init__()
        self.config = config
        self.embedding = PatchEmbedding(config.patches, config.width)
        self.patch_count = math.prod(config.patches.grid)
        # A leading token is the same for every picture, so its position's embedding holds it.
        self.positions = nn.Parameter(
            empty(1, config.leading_tokens + self.patch_count, config.width)
        )
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.depth))
        self.norm = LayerNorm(config.width, config.norm_epsilon)
        self.head = Linear(config.width * max(config.head_tokens, 1), config.classes)

    def forward(self, pixels: Tensor) -> Tensor:
        """uint8 [batch, height, width, 3] -> logits [batch, classes]"""
        return self._logits(self._before_last_block(pixels, None))

    def explain(self, pixels: Tensor, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The logits, and the head applied to each patch. `maps` collects the attention."""
        config, x = self.config, self._before_last_block(pixels, maps)
        last = self.blocks[-1](x, 0, maps)
        patches = self.norm(last.narrow(1, config.leading_tokens, self.patch_count))
        read = cat([patches] * config.head_tokens, 2) if config.head_tokens > 1 else patches
        return self._logits(x), self.head(read)

    def _before_last_block(self, pixels: Tensor, maps: list[Tensor] | None) -> Tensor:
        x = F.pad(self.embedding(pixels), (0, 0, self.config.leading_tokens, 0)) + self.positions
        for block in list(self.blocks)[:-1]:
            x = block(x, 0, maps)
        return x

    def _logits(self, x: Tensor) -> Tensor:
        config = self.config
        # The last block can skip the tokens that the head does not read.
        x = self.blocks[-1](x, config.head_tokens, None)
        if config.head_tokens:
            return self.head(self.norm(x).reshape(-1, config.head_tokens * config.width))
        x = x.narrow(1, config.leading_tokens, self.patch_count)
        return self.head(self.norm(x.mean(1)) if config.norm_after_mean else self.norm(x).mean(1))
