"""Eight-bit matrix products, with the fusions that pay on a CPU.

The scales of a product's input are measured as the graph runs, and none ever spans two callers'
inputs.
"""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from onnx import TensorProto
from torch import Tensor

from regard.export.graphs.builder import Value, Weights
from regard.export.graphs.lowering import Hints, Lowering
from regard.models.ops import MASKED

# Activations that barely go below zero: their lowest value, and the byte that stands for zero.
ONE_SIDED = {"Relu": (0.0, 0), "Gelu": (-0.17, 24)}
# Of a signed byte that spans -1 to 1.
STEP = 1 / 127
# A bias below this, such as Swin's mask, gives denormal weights. Those are slow, and zeros are not.
FAINT = -80
PRODUCT = "com.microsoft.MatMulIntegerToFloat"
BYTE_CACHE = {"k_quant_type": "PER_TENSOR", "v_quant_type": "PER_TENSOR", "kv_cache_bit_width": 8}


class _Product(NamedTuple):
    x: Value
    weight: Tensor
    bias: Tensor | None


def quantize_weight(weight: Tensor, levels: int = 127) -> list[NDArray[Any]]:
    """[outputs, inputs] -> int8 [inputs, outputs], and a scale per output.

    Without VNNI, x86 adds two neighbouring byte products in 16 bits and saturates. Keeping each
    pair of neighbours within 128 together makes every processor give the same exact sums.
    """
    weight = weight.detach()
    even = F.pad(weight, (0, weight.shape[1] % 2))
    pair_sums = even[:, 0::2] + even[:, 1::2]
    largest = torch.maximum(weight.abs().amax(1), pair_sums.abs().amax(1))
    scales = largest.clamp(min=torch.finfo().eps) / levels
    return [(weight / scales[:, None]).round().to(torch.int8).T.numpy(), scales.numpy()]


def round_input(x: Tensor, made_by: str | None, hints: Hints) -> Tensor:
    """Round a product's input in PyTorch as the graphs do, given the operator that made it."""
    if made_by in ONE_SIDED:
        lowest, zero = ONE_SIDED[made_by]
        steps = x.amax(-1, keepdim=True) / (255 - zero)
        if zero:
            steps = steps.clamp(min=-lowest / zero)
    elif _shares_one_scale(made_by, hints):
        steps = (x.max().clamp(min=0) - x.min().clamp(max=0)) / 255
    else:
        steps = x.abs().amax(-1, keepdim=True) * STEP
    steps = steps.clamp(min=torch.finfo().tiny)
    return (x / steps).round() * steps


def _shares_one_scale(made_by: str | None, hints: Hints) -> bool:
    return hints.one_input_per_run and made_by != "Mul"


class Int8Lowering(Lowering):
    weight_levels: ClassVar[int] = 127

    def __init__(self, weights: Weights, hints: Hints) -> None:
        super().__init__(weights, hints)
        self.cache_type = np.float32 if hints.precise_cache else np.int8
        self._products: dict[Value, _Product] = {}
        self._quick_gelus: set[Value] = set()
        self._no_tokens: Value | None = None

    def linear(self, x: Value, weight: Tensor, bias: Tensor | None) -> Value:
        if weight in self.hints.precise_weights:
            return super().linear(x, weight, bias)
        result = self._multiply(x, (weight,), bias)
        self._products[result] = _Product(x, weight, bias)
        return result

    def quick_gelu(self, x: Value) -> Value:
        result = super().quick_gelu(x)
        self._quick_gelus.add(result)
        return result

    def cat(self, parts: Sequence[Value], dim: int) -> Value:
        return (dim == 2 and self._side_by_side(parts)) or super().cat(parts, dim)

    def _side_by_side(self, parts: Sequence[Value]) -> Value | None:
        """One wide product in place of these, if they are products of one input."""
        products = [self._products[part] for part in parts if part in self._products]
        if len(products) < len(parts) or len({each.x for each in products}) > 1:
            return None
        bias = torch.cat([torch.zeros(len(w)) if b is None else b for _, w, b in products])
        weights = tuple(each.weight for each in products)
        return self._multiply(products[0].x, weights, bias if bias.any() else None)

    def _multiply(self, x: Value, weights: tuple[Tensor, ...], bias: Tensor | None) -> Value:
        def stored(unit: float = 1) -> list[Value]:
            """The weights, with scales that also hold the `unit` of the input's steps."""

            def quantize() -> list[NDArray[Any]]:
                integers, scales = quantize_weight(torch.cat(weights), self.weight_levels)
                return [integers, scales * unit]

            return self.weights.store((*weights, unit), quantize)

        # After an activation or a gate a few tokens dwarf the rest, so each needs its own scale.
        made_by = x.node.operator if x.node else None
        if x in self._quick_gelus:
            made_by = "Gelu"
        if one_sided := made_by and ONE_SIDED.get(made_by):
            quantized, steps, zero = self._quantize_one_sided(x, weights[0].shape[1], *one_sided)
            integers, scales = stored()
        elif _shares_one_scale(made_by, self.hints):
            quantized, step, zero = self.node("DynamicQuantizeLinear", x, outputs=(0, 1, 2))
            integers, scales = stored()
            inputs = quantized, integers, step, scales, zero, None, self._optional(bias)
            return self.op(PRODUCT, *inputs)
        else:
            steps = self.op("ReduceMax", self.op("Abs", x), self.literal([-1]))
            zero = self.literal(128, np.uint8)
            quantized = self.op("QuantizeLinear", self.op("Div", x, steps), self._value(STEP), zero)
            integers, scales = stored(STEP)
        # The operator applies a step per row last, and would scale its bias too.
        result = self.op(PRODUCT, quantized, integers, steps, scales, zero)
        return result if bias is None else self.add(result, bias)

    def _quantize_one_sided(self, x: Value, width: int, lowest: float, zero: int) -> list[Value]:
        """Bytes, each row's step, and the byte that stands for zero."""
        peaks, byte = self.op("ReduceMax", x, self.literal([-1])), self.literal(zero, np.uint8)
        zeros = None
        if zero:
            peaks = self.op("Max", peaks, self._value(-lowest * (255 - zero) / zero))
            zeros = self.op("Expand", byte, self.op("Shape", peaks))
        steps = self.mul(peaks, 1 / (255 - zero))
        return [self.op("QuantizeLinear", x, steps, zeros, axis=-1, block_size=width), steps, byte]

    def as_cached(self, x: Value) -> Value:
        if self.hints.precise_cache:
            return x
        return self.op("QuantizeLinear", x, self._value(STEP), self.literal(0, np.int8))

    def best_index(self, scores: Value, count: int) -> Value:
        """The best block, then its best place: ReduceMax is vectorized, and ArgMax is not."""
        blocks = max(n for n in range(1, math.isqrt(count) + 1) if count % n == 0)
        size, scores = count // blocks, self.reshape(scores, 0, blocks, -1)
        peaks = self.op("ReduceMax", scores, self.literal([2]), keepdims=0)
        block = self.op("ArgMax", peaks, axis=1)
        place = self.op("ArgMax", self.op("GatherND", scores, block, batch_dims=1), axis=1)
        index = self.op("Add", self.op("Mul", block, self.literal(size)), place)
        return self.reshape(index, -1)

    def best_score(self, scores: Value) -> Value:
        return self.op("ReduceMax", scores, self.literal([1]))

    def attend(
        self,
        query: Value,
        key: Value,
        value: Value,
        heads: int,
        scale: float,
        bias: Value | Tensor | None,
        lengths: Value | None,
    ) -> Value:
        if isinstance(bias, Tensor) and bias.min() < FAINT:
            bias = bias.masked_fill(bias < FAINT, MASKED)
        return super().attend(query, key, value, heads, scale, bias, lengths)

    # The standard Attention operator reads a cache's whole capacity on a CPU. GroupQueryAttention
    # stops at each row's length, but has no fp32 kernel on a GPU.

    def attend_cached(
        self,
        query: Value,
        keys: Value,
        values: Value,
        heads: int,
        scale: float,
        lengths: Value,
        bias: Value | None = None,
    ) -> Value:
        self._no_tokens = self._no_tokens or self.narrow(query, 1, 0, 0)
        inputs = query, self._no_tokens, self._no_tokens, keys, values
        last = self.op("Sub", lengths, self.literal(1))
        mixed, *same_caches = self._group_attention(inputs, heads, scale, bias, last)
        # It insists on these outputs, and copies nothing if they are bound to its inputs.
        for cache, same in zip((keys, values), same_caches, strict=True):
            self._side_outputs[f"new_{cache.name}"] = same
        return mixed

    def append_and_attend(
        self,
        query: Value,
        key: Value,
        value: Value,
        keys: Value,
        values: Value,
        heads: int,
        scale: float,
        bias: Value | None,
        positions: Value,
    ) -> list[Value]:
        inputs = self.cat([query, key, value], 2), None, None, keys, values
        return self._group_attention(inputs, heads, scale, bias, positions)

    def _group_attention(
        self,
        inputs: tuple[Value | None, Value | None, Value | None, Value, Value],
        heads: int,
        scale: float,
        bias: Value | None,
        last_positions: Value,
    ) -> list[Value]:
        last = self.op("Cast", last_positions, to=TensorProto.INT32)
        capacity = self.literal([self._inputs[inputs[-1].name].shape[2]], np.int32)
        step, quantization = None, {}
        if not self.hints.precise_cache:
            step, quantization = self.literal([STEP], np.float32), BYTE_CACHE
        return self.node(
            "com.microsoft.GroupQueryAttention",
            *(*inputs, last, capacity, None, None, None, bias, None, step, step),
            outputs=(0, 1, 2),
            num_heads=heads,
            kv_num_heads=heads,
            scale=scale,
            **quantization,
        )
