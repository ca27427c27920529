"""The Vision Transformer (Dosovitskiy et al., 2021)."""

import math
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor, empty, nn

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


class Block(Module):
    def __init__(self, config: ViTConfig) -> None:
        super().__init__()
        width, size = config.width, config.width // config.heads
        self.attention_norm = LayerNorm(width, config.norm_epsilon)
        self.attention = Attention(width, config.heads, size, size**-0.5, config.qkv_bias)
        self.attention.output = Linear(width, width)
        self.feed_forward_norm = LayerNorm(width, config.norm_epsilon)
        self.feed_forward = FeedForward(width, config.inner_width, config.activation)

    def forward(self, x: Tensor, class_token_only: bool, maps: list[Tensor] | None) -> Tensor:
        queries = context = self.attention_norm(x)
        if class_token_only:
            x, queries = x.narrow(1, 0, 1), context.narrow(1, 0, 1)
        x = x + self.attention(queries, context, maps=maps)
        return x + self.feed_forward(self.feed_forward_norm(x))


class ViT(Module):
    def __init__(self, config: ViTConfig) -> None:
        super().__init__()
        self.config = config
        self.embedding = PatchEmbedding(config.patches, config.width)
        self.class_token = nn.Parameter(empty(1, 1, config.width))
        self.positions = nn.Parameter(empty(1, 1 + math.prod(config.patches.grid), config.width))
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.depth))
        self.norm = LayerNorm(config.width, config.norm_epsilon)
        self.head = Linear(config.width, config.classes)

    def forward(self, pixels: Tensor) -> Tensor:
        """uint8 [batch, height, width, 3] -> logits [batch, classes]"""
        return self.head(self.tokens(pixels).reshape(-1, self.config.width))

    def tokens(self, pixels: Tensor, maps: list[Tensor] | None = None) -> Tensor:
        """Every final token if `maps` collects attention, else the class token alone."""
        # Adding the class token to an empty first place needs no copy of it per picture.
        patch_count = self.positions.shape[1] - 1
        start = self.positions + F.pad(self.class_token, (0, 0, 0, patch_count))
        x = F.pad(self.embedding(pixels), (0, 0, 1, 0)) + start
        for block in self.blocks:
            # The head reads the class token only, so the last block can skip the patches.
            x = block(x, maps is None and block is self.blocks[-1], maps)
        return self.norm(x)
