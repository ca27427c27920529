"""The encoder-decoder Transformer (Vaswani et al., 2017), in the forms that it has taken since."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from regard.models import ops
from regard.models.layers import Attention, Cache, FeedForward
from regard.models.modules import LayerNorm, Linear, Module, RMSNorm
from regard.models.positions import AbsolutePositions, RelativePositions

Sublayer = Callable[[Tensor], Tensor]
Norm = LayerNorm | RMSNorm


@dataclass(frozen=True)
class StackConfig:
    vocabulary_size: int
    layers: int
    heads: int
    head_size: int
    inner_width: int
    max_tokens: int


@dataclass(frozen=True)
class EncoderDecoderConfig:
    """The defaults are the original Transformer's."""

    encoder: StackConfig
    decoder: StackConfig
    width: int
    activation: str = "relu"
    gated: bool = False
    bias: bool = True
    head_bias: bool = False
    pre_norm: bool = False
    final_norm: bool = False
    embedding_norm: bool = False
    rms_norm: bool = False
    norm_epsilon: float = 1e-5
    embedding_scale: float = 1.0
    logit_scale: float = 1.0
    scaled_attention: bool = True
    relative_positions: tuple[int, int] | None = None
    """T5's number of buckets, and the distance from which all share the last."""

    def make_norm(self) -> Norm:
        return (RMSNorm if self.rms_norm else LayerNorm)(self.width, self.norm_epsilon)


class Layer(Module):
    def __init__(self, config: EncoderDecoderConfig, stack: StackConfig, cross: bool) -> None:
        super().__init__()
        self.pre_norm = config.pre_norm
        scale = stack.head_size**-0.5 if config.scaled_attention else 1.0
        attention = partial(
            Attention, config.width, stack.heads, stack.head_size, scale, config.bias
        )
        self.attention_norm, self.attention = config.make_norm(), attention()
        if cross:
            self.cross_attention_norm, self.cross_attention = config.make_norm(), attention()
        self.feed_forward_norm = config.make_norm()
        self.feed_forward = FeedForward(
            config.width, stack.inner_width, config.activation, config.bias, config.gated
        )

    def forward(self, x: Tensor, attend: Sublayer, attend_source: Sublayer | None = None) -> Tensor:
        """The caller says how attention runs: over whole sentences, or a step over caches."""
        x = self._add(x, attend, self.attention_norm)
        if attend_source is not None:
            x = self._add(x, attend_source, self.cross_attention_norm)
        return self._add(x, self.feed_forward, self.feed_forward_norm)

    def _add(self, x: Tensor, sublayer: Sublayer, norm: Norm) -> Tensor:
        return x + sublayer(norm(x)) if self.pre_norm else norm(x + sublayer(x))


class Stack(Module):
    def __init__(self, config: EncoderDecoderConfig, decoder: bool) -> None:
        super().__init__()
        own = config.decoder if decoder else config.encoder
        self.embedding_scale = config.embedding_scale
        self.embedding = nn.Parameter(torch.empty(own.vocabulary_size, config.width))
        self.positions = (
            RelativePositions(own.max_tokens, own.heads, *config.relative_positions, causal=decoder)
            if config.relative_positions
            else AbsolutePositions(own.max_tokens, config.width, causal=decoder)
        )
        self.embedding_norm = config.make_norm() if config.embedding_norm else None
        self.layers = nn.ModuleList(Layer(config, own, cross=decoder) for _ in range(own.layers))
        self.norm = config.make_norm() if config.final_norm else None

    def each_layer(self) -> list[Layer]:
        return [layer for layer in self.layers if isinstance(layer, Layer)]

    def embed(
        self, tokens: Tensor, positions: Tensor, stepping: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        """The first layer's input, and the bias of every layer's self-attention."""
        x = ops.take(self.embedding, 0, tokens) * self.embedding_scale
        x, bias = (self.positions.at if stepping else self.positions.among)(x, positions)
        return self.embedding_norm(x) if self.embedding_norm else x, bias

    def finish(self, x: Tensor) -> Tensor:
        return self.norm(x) if self.norm else x


class EncoderDecoder(Module):
    def __init__(self, config: EncoderDecoderConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = Stack(config, decoder=False)
        self.decoder = Stack(config, decoder=True)
        self.head = Linear(config.width, config.decoder.vocabulary_size, config.head_bias)

    def encode(
        self,
        source: Tensor,
        positions: Tensor,
        lengths: Tensor | None = None,
        maps: list[Tensor] | None = None,
    ) -> Tensor:
        """Tokens [batch, length] at `positions` [length] -> [batch, length, width]"""
        x, bias = self.encoder.embed(source, positions)
        for layer in self.encoder.each_layer():
            x = layer(x, partial(layer.attention, bias=bias, lengths=lengths, maps=maps))
        return self.encoder.finish(x)

    def memory_projections(self) -> list[nn.Linear]:
        attentions = [layer.cross_attention for layer in self.decoder.each_layer()]
        return [project for each in attentions for project in (each.key, each.value)]

    def memorize(self, encoded: Tensor) -> Tensor:
        """All cross-attention keys and values: [batch, length, layers * 2 * heads, size]."""
        parts = [project(encoded) for project in self.memory_projections()]
        return torch.unflatten(torch.cat(parts, 2), 2, (len(parts) * self.config.decoder.heads, -1))

    def decode(
        self,
        target: Tensor,
        positions: Tensor,
        encoded: Tensor,
        maps: list[Tensor] | None = None,
        cross_maps: list[Tensor] | None = None,
    ) -> Tensor:
        """Logits after each token of whole targets: [batch, length, vocabulary]."""
        x, bias = self.decoder.embed(target, positions)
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
        x, bias = self.decoder.embed(tokens, positions, stepping=True)
        updated: list[Cache] = []
        for layer, own, source in zip(self.decoder.each_layer(), past, memory, strict=True):
            attend = partial(
                layer.attention.step, past=own, positions=positions, bias=bias, updated=updated
            )
            recall = partial(layer.cross_attention.recall, memory=source, lengths=source_lengths)
            x = layer(x, attend, recall)
        return self.head(self._finish(x).reshape(-1, self.config.width)), updated

    def _finish(self, x: Tensor) -> Tensor:
        return self.decoder.finish(x) * self.config.logit_scale
