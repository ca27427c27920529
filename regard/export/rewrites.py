"""Changes to a model's weights that keep its function and make it quicker or safer to run."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from regard.export import scaling
from regard.export.scaling import Pair, frozen
from regard.manifest import Generation
from regard.models.encoder_decoder import EncoderDecoder
from regard.models.layers import Attention, FeedForward
from regard.models.swin import Swin
from regard.models.vit import ViT

# T5's residual stream passes fp16's largest number. A power of two loses no precision.
RESIDUAL_SCALE = 2.0**-6
HEAD_SIZE_MULTIPLE = 8


def prepare_classifier(model: ViT | Swin, pixels: Tensor) -> None:
    fold_attention_biases(model)
    scaling.balance_classifier(model, pixels)


def prepare_translator(model: EncoderDecoder, generation: Generation, pairs: list[Pair]) -> None:
    if torch.equal(model.encoder.embedding, model.decoder.embedding):
        model.decoder.embedding = model.encoder.embedding  # so that it is written once
    fold_attention_biases(model)
    shrink_residual_stream(model)
    if generation.repetition_penalty == 1:  # which depends on where zero lies
        center_head(model)
    scaling.bound_caches(model, pairs)
    scaling.balance_translator(model)
    pad_heads(model)


def fold_attention_biases(model: nn.Module) -> None:
    """A key bias moves a row's scores alike, and a value bias passes through weights of sum 1."""
    for attention in model.modules():
        if isinstance(attention, Attention) and attention.value.bias is not None:
            # Double precision, so that the bundle's digest does not hang on the order of a sum.
            weight, bias = attention.output.weight.double(), attention.output.bias.double()
            attention.output.bias = frozen((weight @ attention.value.bias.double() + bias).float())
            attention.key.register_parameter("bias", None)
            attention.value.register_parameter("bias", None)


def center_head(model: EncoderDecoder) -> None:
    """Drop what all words' weights share: a softmax ignores it, and int8 spends levels on it."""
    model.head.weight = frozen(model.head.weight - model.head.weight.mean(0))


def shrink_residual_stream(model: EncoderDecoder) -> None:
    """Scale all that is added to the stream. Only norms read it, and they undo the scale."""
    if not model.config.rms_norm:  # only T5's grows so large
        return
    shared = model.decoder.embedding is model.encoder.embedding
    model.encoder.embedding = frozen(model.encoder.embedding * RESIDUAL_SCALE)
    model.decoder.embedding = (
        model.encoder.embedding if shared else frozen(model.decoder.embedding * RESIDUAL_SCALE)
    )
    for module in model.modules():
        if isinstance(module, Attention | FeedForward):
            last = module.output if isinstance(module, Attention) else module.down
            last.weight = frozen(last.weight * RESIDUAL_SCALE)
        elif isinstance(module, nn.RMSNorm):
            module.eps = model.config.norm_epsilon * RESIDUAL_SCALE**2


def pad_heads(model: EncoderDecoder) -> None:
    """Widen heads with zeros to a size that the fused attention kernels take."""
    for attention in model.modules():
        if isinstance(attention, Attention) and _missing(
            len(attention.query.weight) // attention.heads
        ):
            for projection in (attention.query, attention.key, attention.value):
                for name, parameter in list(projection.named_parameters()):
                    setattr(projection, name, frozen(_widen(parameter, attention.heads)))
            attention.output.weight = frozen(_widen(attention.output.weight.T, attention.heads).T)
    encoder, decoder = (
        replace(stack, head_size=stack.head_size + _missing(stack.head_size))
        for stack in (model.config.encoder, model.config.decoder)
    )
    model.config = replace(model.config, encoder=encoder, decoder=decoder)


def _missing(head_size: int) -> int:
    return -head_size % HEAD_SIZE_MULTIPLE


def _widen(rows: Tensor, heads: int) -> Tensor:
    by_head = rows.unflatten(0, (heads, -1))
    zeros = rows.new_zeros(heads, _missing(by_head.shape[1]), *rows.shape[1:])
    return torch.cat([by_head, zeros], 1).flatten(0, 1)
