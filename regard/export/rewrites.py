"""Changes to a model's weights that keep its function and make it quicker or safer to run."""

from dataclasses import replace

import torch.nn.functional as F
from torch import Tensor, nn

from regard.models.encoder_decoder import EncoderDecoder
from regard.models.layers import Attention, FeedForward

# T5's residual stream passes fp16's largest number. A power of two loses no precision.
RESIDUAL_SCALE = 2.0**-6
HEAD_SIZE_MULTIPLE = 8


def _frozen(tensor: Tensor) -> nn.Parameter:
    return nn.Parameter(tensor, requires_grad=False)


def fold_attention_biases(model: nn.Module) -> None:
    """A key bias moves a row's scores alike, and a value bias passes through weights of sum 1."""
    for attention in model.modules():
        if isinstance(attention, Attention) and attention.value.bias is not None:
            attention.output.bias = _frozen(attention.output(attention.value.bias))
            attention.key.register_parameter("bias", None)
            attention.value.register_parameter("bias", None)


def shrink_residual_stream(model: EncoderDecoder) -> None:
    """Scale all that is added to the stream. Only norms read it, and they undo the scale."""
    model.embedding = _frozen(model.embedding * RESIDUAL_SCALE)
    for module in model.modules():
        if isinstance(module, Attention | FeedForward):
            last = module.output if isinstance(module, Attention) else module.down
            last.weight = _frozen(last.weight * RESIDUAL_SCALE)
        elif isinstance(module, nn.RMSNorm):
            module.eps = model.config.norm_epsilon * RESIDUAL_SCALE**2


def pad_heads(model: EncoderDecoder) -> None:
    """Widen heads with zeros to a size that the fused attention kernels take."""
    heads, missing = model.config.heads, -model.config.head_size % HEAD_SIZE_MULTIPLE
    if not missing:
        return

    def widen(weight: Tensor) -> Tensor:
        return F.pad(weight.view(heads, -1, weight.shape[1]), (0, 0, 0, missing)).flatten(0, 1)

    for attention in model.modules():
        if isinstance(attention, Attention):
            for projection in (attention.query, attention.key, attention.value):
                projection.weight = _frozen(widen(projection.weight))
            attention.output.weight = _frozen(widen(attention.output.weight.T.contiguous()).T)
    model.config = replace(model.config, head_size=model.config.head_size + missing)
