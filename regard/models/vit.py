"""The Vision Transformer (Dosovitskiy et al., 2021), and the families that vary it.

DeiT and DINOv2 add leading tokens, BEiT a bias on attention, CLIP a norm before the first block,
and SigLIP attention pooling.
"""

import math
from dataclasses import dataclass
from typing import Literal

import torch.nn.functional as F
from torch import Tensor, cat, empty, nn

from regard.models import ops
from regard.models.heads import HeadLayer, PreLogits, make_head
from regard.models.layers import Attention, FeedForward, PatchEmbedding, Patches
from regard.models.modules import Identity, LayerNorm, Linear, Module

Pooling = Literal["class", "mean", "class+mean", "attention"]
"""What the head reads. The mean and the attention are over the patches alone."""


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
    gated: bool = False
    position_bias: bool = False
    embedding_norm: bool = False
    final_norm: bool = True
    norm_after_mean: bool = False
    leading_tokens: int = 1
    """The class token, then DeiT's distillation token or the registers, where a model has them."""
    pooling: Pooling = "class"
    class_tokens: int = 1
    """How many leading tokens class pooling reads: two in a distilled DeiT."""
    pre_logits: tuple[HeadLayer, ...] = ()

    @property
    def patch_count(self) -> int:
        return math.prod(self.patches.grid)

    @property
    def tokens(self) -> int:
        return self.leading_tokens + self.patch_count

    @property
    def feature_width(self) -> int:
        return self.width * {"class": self.class_tokens, "class+mean": 2}.get(self.pooling, 1)


def _attention(config: ViTConfig) -> Attention:
    size = config.width // config.heads
    attention = Attention(config.width, config.heads, size, size**-0.5, config.qkv_bias)
    attention.output = Linear(config.width, config.width)
    return attention


def _norm(config: ViTConfig, present: bool) -> Module:
    return LayerNorm(config.width, config.norm_epsilon) if present else Identity()


class Block(Module):
    def __init__(self, config: ViTConfig) -> None:
        super().__init__()
        self.attention_norm = LayerNorm(config.width, config.norm_epsilon)
        self.attention = _attention(config)
        self.position_bias = None
        if config.position_bias:
            self.position_bias = nn.Parameter(empty(1, config.heads, config.tokens, config.tokens))
        self.feed_forward_norm = LayerNorm(config.width, config.norm_epsilon)
        self.feed_forward = FeedForward(
            config.width, config.inner_width, config.activation, gated=config.gated
        )

    def forward(self, x: Tensor, keep: int, maps: list[Tensor] | None) -> Tensor:
        """With `keep`, only that many leading tokens are computed."""
        queries = context = self.attention_norm(x)
        bias: Tensor | None = self.position_bias
        if keep:
            x, queries = x.narrow(1, 0, keep), context.narrow(1, 0, keep)
            bias = None if bias is None else bias.narrow(2, 0, keep)
        x = x + self.attention(queries, context, bias=bias, maps=maps)
        return x + self.feed_forward(self.feed_forward_norm(x))


class AttentionPool(Module):
    """Pools the patches by the attention of one learned query (Zhai et al., 2022)."""

    def __init__(self, config: ViTConfig) -> None:
        super().__init__()
        self.width = config.width
        self.probe = nn.Parameter(empty(1, 1, config.width))
        self.attention = _attention(config)
        self.norm = LayerNorm(config.width, config.norm_epsilon)
        self.feed_forward = FeedForward(config.width, config.inner_width, config.activation)

    def forward(self, patches: Tensor) -> Tensor:
        """[batch, patches, width] -> [batch, width]"""
        values = ops.split_heads(self.attention.value(patches), self.attention.heads)
        return self._project((self.weights(patches) @ values).reshape(-1, self.width))

    def weights(self, patches: Tensor) -> Tensor:
        """Return the query's attention to each patch: [batch, heads, 1, patches]."""
        attention = self.attention
        queries = ops.split_heads(attention.query(self.probe), attention.heads)
        keys = ops.split_heads(attention.key(patches), attention.heads)
        return ops.attention_weights(queries, keys, attention.scale, None)

    def each_alone(self, patches: Tensor) -> Tensor:
        """Return, for each patch, what the pool would give if it attended to no other."""
        return self._project(self.attention.value(patches))

    def _project(self, values: Tensor) -> Tensor:
        x = self.attention.output(values)
        return x + self.feed_forward(self.norm(x))


class ViT(Module):
    def __init__(self, config: ViTConfig) -> None:
        super().__init__()
        self.config = config
        self.embedding = PatchEmbedding(config.patches, config.width)
        # A leading token is the same for every picture, so its position's embedding holds it.
        self.positions = nn.Parameter(empty(1, config.tokens, config.width))
        self.embedding_norm = _norm(config, config.embedding_norm)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.depth))
        self.norm = _norm(config, config.final_norm)
        self.pool = AttentionPool(config) if config.pooling == "attention" else None
        self.pre_logits = PreLogits(config.feature_width, config.pre_logits)
        self.head = make_head(self.pre_logits.width, config.classes)

    def forward(self, pixels: Tensor) -> Tensor:
        """uint8 [batch, height, width, 3] -> logits [batch, classes]"""
        return self.logits(self.features(pixels))

    def features(self, pixels: Tensor) -> Tensor:
        """Return the pooled features that the head reads: [batch, feature_width]."""
        return self._pooled(self._before_last_block(pixels, None))

    def logits(self, features: Tensor) -> Tensor:
        return self.head(self.pre_logits(features))

    def explain(self, pixels: Tensor, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Return the logits, and the head applied to each patch.

        `maps` collects each block's attention, and then the attention pool's if there is one.
        """
        x = self._before_last_block(pixels, maps)
        patches = self.norm(self._patches(self.blocks[-1](x, 0, maps)))
        if self.pool:
            maps.append(self.pool.weights(patches))
            patches = self.pool.each_alone(patches)
        if (copies := self.config.feature_width // self.config.width) > 1:
            patches = cat([patches] * copies, 2)
        return self.logits(self._pooled(x)), self.logits(patches)

    def _before_last_block(self, pixels: Tensor, maps: list[Tensor] | None) -> Tensor:
        x = F.pad(self.embedding(pixels), (0, 0, self.config.leading_tokens, 0)) + self.positions
        x = self.embedding_norm(x)
        for block in list(self.blocks)[:-1]:
            x = block(x, 0, maps)
        return x

    def _pooled(self, x: Tensor) -> Tensor:
        """Run the last block, and pool its tokens."""
        config = self.config
        if config.pooling == "class":  # the last block can skip the tokens that nothing reads
            x = self.blocks[-1](x, config.class_tokens, None)
            return self.norm(x).reshape(-1, config.feature_width)
        x = self.blocks[-1](x, 0, None)
        patches = self._patches(x)
        if self.pool:
            return self.pool(self.norm(patches))
        mean = self.norm(patches.mean(1)) if config.norm_after_mean else self.norm(patches).mean(1)
        if config.pooling == "mean":
            return mean
        return cat([self.norm(x.narrow(1, 0, 1)).reshape(-1, config.width), mean], 1)

    def _patches(self, x: Tensor) -> Tensor:
        return x.narrow(1, self.config.leading_tokens, self.config.patch_count)
