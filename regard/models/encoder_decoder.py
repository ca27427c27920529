"""The encoder-decoder Transformer, in T5's form (Raffel et al., 2020)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from regard.models import ops
from regard.models.layers import Attention, Cache, FeedForward
from regard.models.modules import Linear, Module, RMSNorm

Sublayer = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class EncoderDecoderConfig:
    vocabulary_size: int
    width: int
    inner_width: int
    heads: int
    head_size: int
    encoder_layers: int
    decoder_layers: int
    activation: str
    gated: bool
    norm_epsilon: float
    position_buckets: int
    max_distance: int
    logit_scale: float
    max_source_tokens: int = 256
    max_target_tokens: int = 512


def distance_bucket(distance: Tensor, buckets: int, max_distance: int) -> Tensor:
    """Near distances get a bucket each; far ones share buckets that widen logarithmically."""
    near = buckets // 2
    far = torch.log(distance.clamp(min=near) / near) / math.log(max_distance / near)
    far_bucket = (near + (far * (buckets - near)).long()).clamp(max=buckets - 1)
    return torch.where(distance < near, distance, far_bucket)


class RelativePositions(Module):
    def __init__(self, config: EncoderDecoderConfig, causal: bool) -> None:
        super().__init__()
        self.causal, self.max_distance = causal, config.max_distance
        self.capacity = config.max_target_tokens if causal else config.max_source_tokens
        self.weight = nn.Parameter(torch.empty(config.position_buckets, config.heads))

    def table(self) -> Tensor:
        """The bias of every query position for every key position: [heads, queries, keys]."""
        positions, buckets = torch.arange(self.capacity), len(self.weight)
        ahead = positions[None] - positions[:, None]
        if self.causal:
            bucket = distance_bucket(ahead.abs(), buckets, self.max_distance)
            return self.weight.T[:, bucket].masked_fill(ahead > 0, ops.MASKED)
        bucket = distance_bucket(ahead.abs(), buckets // 2, self.max_distance)
        return self.weight.T[:, bucket + (ahead > 0) * (buckets // 2)]

    def among(self, positions: Tensor) -> Tensor:
        """[length] -> [1, heads, length, length]"""
        return ops.take(ops.take(self.table()[None], 2, positions), 3, positions)

    def at(self, positions: Tensor) -> Tensor:
        """One position a row, against the whole cache: [rows] -> [rows, heads, 1, capacity]"""
        return ops.take(self.table().permute(1, 0, 2)[:, :, None], 0, positions)


class Layer(Module):
    def __init__(self, config: EncoderDecoderConfig, cross: bool) -> None:
        super().__init__()
        norm = partial(RMSNorm, config.width, config.norm_epsilon)
        attention = partial(Attention, config.width, config.heads, config.head_size, 1.0, False)
        self.attention_norm, self.attention = norm(), attention()
        if cross:
            self.cross_attention_norm, self.cross_attention = norm(), attention()
        self.feed_forward_norm = norm()
        self.feed_forward = FeedForward(
            config.width, config.inner_width, config.activation, bias=False, gated=config.gated
        )

    def forward(self, x: Tensor, attend: Sublayer, attend_source: Sublayer | None = None) -> Tensor:
        """The caller says how attention runs: over whole sentences, or a step over caches."""
        x = x + attend(self.attention_norm(x))
        if attend_source is not None:
            x = x + attend_source(self.cross_attention_norm(x))
        return x + self.feed_forward(self.feed_forward_norm(x))


class Stack(Module):
    def __init__(self, config: EncoderDecoderConfig, decoder: bool) -> None:
        super().__init__()
        depth = config.decoder_layers if decoder else config.encoder_layers
        self.positions = RelativePositions(config, causal=decoder)
        self.layers = nn.ModuleList(Layer(config, cross=decoder) for _ in range(depth))
        self.norm = RMSNorm(config.width, config.norm_epsilon)

    def each_layer(self) -> list[Layer]:
        return [layer for layer in self.layers if isinstance(layer, Layer)]


class EncoderDecoder(Module):
    def __init__(self, config: EncoderDecoderConfig) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Parameter(torch.empty(config.vocabulary_size, config.width))
        self.encoder = Stack(config, decoder=False)
        self.decoder = Stack(config, decoder=True)
        self.head = Linear(config.width, config.vocabulary_size, bias=False)

    def encode(
        self,
        source: Tensor,
        positions: Tensor,
        lengths: Tensor | None = None,
        maps: list[Tensor] | None = None,
    ) -> Tensor:
        """Tokens [batch, length] at `positions` [length] -> [batch, length, width]"""
        x, bias = ops.take(self.embedding, 0, source), self.encoder.positions.among(positions)
        for layer in self.encoder.each_layer():
            x = layer(x, partial(layer.attention, bias=bias, lengths=lengths, maps=maps))
        return self.encoder.norm(x)

    def memorize(self, encoded: Tensor) -> Tensor:
        """All cross-attention keys and values: [batch, length, layers * 2 * heads, size]."""
        attentions = [layer.cross_attention for layer in self.decoder.each_layer()]
        parts = [project(encoded) for each in attentions for project in (each.key, each.value)]
        return torch.unflatten(torch.cat(parts, 2), 2, (len(parts) * self.config.heads, -1))

    def decode(
        self,
        target: Tensor,
        positions: Tensor,
        encoded: Tensor,
        maps: list[Tensor] | None = None,
        cross_maps: list[Tensor] | None = None,
    ) -> Tensor:
        """Logits after each token of whole targets: [batch, length, vocabulary]."""
        x, bias = ops.take(self.embedding, 0, target), self.decoder.positions.among(positions)
        for layer in self.decoder.each_layer():
            attend = partial(layer.attention, bias=bias, maps=maps)
            x = layer(x, attend, partial(layer.cross_attention, context=encoded, maps=cross_maps))
        return self.head(self._finish(x))

    def step(
        self,
        tokens: Tensor,
        positions: Tensor,
        source_lengths: Tensor,
        past: Sequence[Cache],
        memory: Sequence[Cache],
    ) -> tuple[Tensor, list[Cache]]:
        """One token a row [rows, 1], each at its own position -> logits [rows, vocabulary]."""
        x, bias = ops.take(self.embedding, 0, tokens), self.decoder.positions.at(positions)
        updated: list[Cache] = []
        for layer, own, source in zip(self.decoder.each_layer(), past, memory, strict=True):
            attend = partial(
                layer.attention.step, past=own, positions=positions, bias=bias, updated=updated
            )
            recall = partial(layer.cross_attention.recall, memory=source, lengths=source_lengths)
            x = layer(x, attend, recall)
        return self.head(self._finish(x).reshape(-1, self.config.width)), updated

    def _finish(self, x: Tensor) -> Tensor:
        return self.decoder.norm(x) * self.config.logit_scale
