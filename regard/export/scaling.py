"""Moves size between weights, so that int8's few levels go where they count.

No function changes here. Activations are measured on built-in inputs, so a model needs no
calibration data, and nothing of a user's samples enters a bundle.
"""

from collections.abc import Callable, Iterable, Iterator
from random import Random

import torch
from torch import Tensor, nn

from regard.models.encoder_decoder import EncoderDecoder, EncoderDecoderConfig, Layer
from regard.models.swin import Block as SwinBlock
from regard.models.swin import PatchMerging, Swin
from regard.models.vit import Block as ViTBlock
from regard.models.vit import ViT

Group = tuple[nn.Module, list[nn.Linear]]
"""A norm that only linear layers read, with those layers."""
Pair = tuple[list[int], list[int]]
"""A source's tokens, and its translation's."""

MAX_FACTOR = 256
# How much of a channel's balance follows its activations, and not its weights (Xiao et al., 2023).
ACTIVATION_SHARE = 0.4
RANDOM_SENTENCE_TOKENS = (4, 8, 16, 32, 64, 64, 64, 128)
# Past the largest value that was measured.
CACHE_HEADROOM = 1.75


def balance_classifier(model: ViT | Swin, pixels: Tensor) -> None:
    """One scale covers a whole picture, so a few large channels would leave the rest no levels."""
    groups = [group for module in model.modules() for group in _groups(module)]
    peaks = _measure_peaks([norm for norm, _ in groups], lambda: model(pixels))
    for norm, readers in groups:
        sizes = _channel_sizes(readers) ** (1 - ACTIVATION_SHARE)
        _balance(norm, readers, sizes / _relative(peaks[norm]) ** ACTIVATION_SHARE)


def balance_translator(model: EncoderDecoder) -> None:
    """Give all input channels of a product weights of one size, and the norm before it the rest.

    T5 pairs a few huge activations with tiny weights.
    """
    if not (model.config.pre_norm and model.encoder.norm and model.decoder.norm):
        return
    groups = [group for module in model.modules() for group in _groups(module)]
    groups.append((model.decoder.norm, [model.head]))
    for layer in model.decoder.each_layer():
        groups.append((layer.cross_attention_norm, [layer.cross_attention.query]))
    groups.append((model.encoder.norm, model.memory_projections()))
    for norm, readers in groups:
        _balance(norm, readers, _channel_sizes(readers))


def bound_caches(model: EncoderDecoder, pairs: Iterable[Pair]) -> None:
    """Bring each channel of the decoder's keys and values within -1 to 1.

    Random tokens reach the whole vocabulary, and real translations what only language does.
    """
    layers = model.decoder.each_layer()
    attentions = [x for layer in layers for x in (layer.attention, layer.cross_attention)]

    def translate() -> None:
        for source, target in [*pairs, *_random_pairs(model.config)]:
            encoded = model.encode(torch.tensor([source]), torch.arange(len(source)))
            model.decode(torch.tensor([target]), torch.arange(len(target)), encoded)

    peaks = _measure_peaks([x for each in attentions for x in (each.key, each.value)], translate)
    for attention in attentions:
        keys, values = (
            _relative(peaks[each]) * _typical(peaks[each]) * CACHE_HEADROOM
            for each in (attention.key, attention.value)
        )
        _scale_outputs(attention.key, 1 / keys)
        _scale_outputs(attention.query, keys)
        _scale_outputs(attention.value, 1 / values)
        attention.output.weight = frozen(attention.output.weight * values)


def frozen(tensor: Tensor) -> nn.Parameter:
    return nn.Parameter(tensor, requires_grad=False)


def _random_pairs(config: EncoderDecoderConfig) -> Iterator[Pair]:
    random = Random(0)
    for length in RANDOM_SENTENCE_TOKENS:
        source, target = (
            random.choices(range(stack.vocabulary_size), k=min(length, stack.max_tokens))
            for stack in (config.encoder, config.decoder)
        )
        yield source, target


def _groups(module: nn.Module) -> Iterator[Group]:
    if isinstance(module, SwinBlock) and module.config.v2:  # its norms feed the residual stream
        return
    if isinstance(module, ViTBlock | SwinBlock | Layer):
        attention, feed_forward = module.attention, module.feed_forward
        yield module.attention_norm, [attention.query, attention.key, attention.value]
        yield module.feed_forward_norm, [x for x in (feed_forward.up, feed_forward.gate) if x]
    elif isinstance(module, PatchMerging) and module.norm_first:
        yield module.norm, [module.reduction]


def _measure_peaks(
    modules: Iterable[nn.Module], run: Callable[[], object]
) -> dict[nn.Module, Tensor]:
    """The largest size that each output channel of each module reaches."""
    peaks: dict[nn.Module, Tensor] = {}

    def record(module: nn.Module, _: object, output: Tensor) -> None:
        found = output.abs().flatten(0, -2).amax(0)
        peaks[module] = found.maximum(peaks.get(module, found))

    hooks = [module.register_forward_hook(record) for module in modules]
    run()
    for hook in hooks:
        hook.remove()
    # So that the bundle's digest does not hang on the order of a sum.
    return {module: (each.log2() * 4).round().div(4).exp2() for module, each in peaks.items()}


def _channel_sizes(readers: list[nn.Linear]) -> Tensor:
    return _relative(torch.cat([reader.weight for reader in readers]).square().mean(0).sqrt())


def _typical(sizes: Tensor) -> Tensor:
    return sizes.median().clamp(min=torch.finfo().eps)


def _relative(sizes: Tensor) -> Tensor:
    return (sizes / _typical(sizes)).clamp(1 / MAX_FACTOR, MAX_FACTOR)


def _balance(norm: nn.Module, readers: list[nn.Linear], factors: Tensor) -> None:
    _scale_outputs(norm, factors)
    for reader in readers:
        reader.weight = frozen(reader.weight / factors)


def _scale_outputs(module: nn.Module, factors: Tensor) -> None:
    for name, parameter in list(module.named_parameters()):
        setattr(module, name, frozen(parameter * factors.view(-1, *[1] * (parameter.ndim - 1))))
