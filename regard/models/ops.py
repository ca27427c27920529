"""Operations that export as one fused ONNX operator each. The code here defines their meaning."""

import torch
from torch import Tensor
from torch.overrides import wrap_torch_function

# Far enough below any score to vanish in a softmax, and still finite in fp16.
MASKED = -1e4
QUICK_GELU_SLOPE = 1.702

# Lets the exporter's tracer record the call itself, and not what is inside it.
fused = wrap_torch_function(lambda *arguments, **_: arguments)


def split_heads(x: Tensor, heads: int) -> Tensor:
    """[batch, length, heads * size] -> [batch, heads, length, size]"""
    return torch.unflatten(x, 2, (heads, -1)).permute(0, 2, 1, 3)


def attention_weights(queries: Tensor, keys: Tensor, scale: float, bias: Tensor | None) -> Tensor:
    """[batch, heads, queries, size] and [batch, heads, keys, size] -> [..., queries, keys]"""
    scores = (queries * scale) @ keys.permute(0, 1, 3, 2)
    return (scores if bias is None else scores + bias).softmax(-1)


def _attend_heads(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    scale: float,
    bias: Tensor | None,
    lengths: Tensor | None,
) -> Tensor:
    if lengths is not None:
        padding = torch.arange(keys.shape[2]) >= lengths.view(-1, 1, 1, 1)
        bias = torch.where(padding, -torch.inf, 0.0 if bias is None else bias)
    weights = attention_weights(split_heads(query, keys.shape[1]), keys, scale, bias)
    return (weights @ values).permute(0, 2, 1, 3).flatten(2)


@fused
def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    heads: int,
    scale: float,
    bias: Tensor | None,
    lengths: Tensor | None,
) -> Tensor:
    """Attention over [batch, length, width] inputs; keys past a row's length are ignored."""
    keys, values = split_heads(key, heads), split_heads(value, heads)
    return _attend_heads(query, keys, values, scale, bias, lengths)


@fused
def attend_cached(
    query: Tensor, keys: Tensor, values: Tensor, heads: int, scale: float, lengths: Tensor
) -> Tensor:
    """One query a row attends to the start of a [rows, heads, capacity, size] cache."""
    return _attend_heads(query, keys, values, scale, None, lengths)


@fused
def append_and_attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    keys: Tensor,
    values: Tensor,
    heads: int,
    scale: float,
    bias: Tensor | None,
    positions: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """Write each row's key and value at its own position, in place, and attend up to there."""
    rows = torch.arange(len(positions))
    keys[rows, :, positions] = split_heads(key, heads)[:, :, 0]
    values[rows, :, positions] = split_heads(value, heads)[:, :, 0]
    return _attend_heads(query, keys, values, scale, bias, positions + 1), keys, values


@fused
def quick_gelu(x: Tensor) -> Tensor:
    """Approximate GELU with a sigmoid, as OpenAI's CLIP does."""
    return x * (x * QUICK_GELU_SLOPE).sigmoid()


@fused
def as_cached(x: Tensor) -> Tensor:
    """Keys or values within -1 to 1, in the type that a cache holds."""
    return x


@fused
def best_index(scores: Tensor, count: int) -> Tensor:
    """[rows, count] -> [rows]"""
    return scores.argmax(1)


@fused
def best_score(scores: Tensor) -> Tensor:
    """[rows, count] -> [rows, 1]"""
    return scores.amax(1, keepdim=True)


@fused
def write_lines(table: Tensor, lines: Tensor, contents: Tensor) -> Tensor:
    """Write `contents` [..., size] to the `lines` [..., 1] of a [lines, size] table, in place."""
    table[lines[..., 0]] = contents
    return table


@fused
def take(x: Tensor, dim: int, indices: Tensor) -> Tensor:
    """`index_select` with indices of any shape."""
    return torch.unflatten(x.index_select(dim, indices.flatten()), dim, indices.shape)
