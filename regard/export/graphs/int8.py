"""Eight-bit matrix products, with the fusions that pay on a CPU.

Activation scales are measured as the graph runs, so no calibration data is needed. No scale
ever spans two callers' inputs.
"""

from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from onnx import TensorProto
from torch import Tensor

from regard.export.graphs.builder import Value
from regard.export.graphs.lowering import Lowering

# Activations that barely go below zero: their lowest value, and the byte that stands for zero.
ONE_SIDED = {"Relu": (0.0, 0), "Gelu": (-0.17, 24)}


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


class Int8Lowering(Lowering):
    weight_levels: ClassVar[int] = 127

    def linear(self, x: Value, weight: Tensor, bias: Tensor | None) -> Value:
        if weight in self.hints.precise_weights:
            return super().linear(x, weight, bias)
        integers, scales = self.weights.store(
            (weight, "int8"), lambda: quantize_weight(weight, self.weight_levels)
        )
        one_sided = ONE_SIDED.get(x.node.operator) if x.node else None
        # After an activation a few tokens dwarf the rest, so each needs its own scale.
        if self.hints.one_input_per_run and not one_sided:
            weights = integers, scales, None, self._optional(bias)
            return self.op("com.microsoft.DynamicQuantizeMatMul", x, *weights)

        peaks, zero = self._row_peaks(x, one_sided)
        step, zero_point = self._value(1 / (255 - zero)), self.literal(zero, np.uint8)
        quantized = self.op("QuantizeLinear", self.op("Div", x, peaks), step, zero_point)
        inputs = quantized, integers, step, scales, zero_point
        product = self.mul(self.op("com.microsoft.MatMulIntegerToFloat", *inputs), peaks)
        return product if bias is None else self.add(product, bias)

    def _row_peaks(self, x: Value, one_sided: tuple[float, int] | None) -> tuple[Value, int]:
        """The value that maps to byte 255 in each row, and the byte that stands for zero."""
        last_axis = self.literal([-1])
        if not one_sided:
            return self.op("ReduceMax", self.op("Abs", x), last_axis), 128
        lowest, zero = one_sided
        peaks = self.op("ReduceMax", x, last_axis)
        if lowest < 0:
            peaks = self.op("Max", peaks, self._value(-lowest * (255 - zero) / zero))
        return peaks, zero

    def gelu(self, x: Value, approximate: str = "none") -> Value:
        # The tanh form is quicker, and its error is a small part of one quantization step.
        return super().gelu(x, "tanh")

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
        nothing, last = self.narrow(query, 1, 0, 0), self.op("Sub", lengths, self.literal(1))
        inputs = query, nothing, nothing, keys, values
        return self._group_attention(inputs, heads, scale, bias, last, outputs=(0,))[0]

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
        inputs = query, key, value, keys, values
        return self._group_attention(inputs, heads, scale, bias, positions, outputs=(0, 1, 2))

    def _group_attention(
        self,
        inputs: tuple[Value, ...],
        heads: int,
        scale: float,
        bias: Value | None,
        last_positions: Value,
        outputs: tuple[int, ...],
    ) -> list[Value]:
        capacity = self.op("Shape", inputs[-1], start=2, end=3)
        sizes = (self.op("Cast", x, to=TensorProto.INT32) for x in (last_positions, capacity))
        return self.node(
            "com.microsoft.GroupQueryAttention",
            *(*inputs, *sizes, None, None, None, bias),
            outputs=outputs,
            num_heads=heads,
            kv_num_heads=heads,
            scale=scale,
        )
