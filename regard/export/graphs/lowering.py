"""Turns traced PyTorch calls into ONNX operators that run on any device, in fp32.

Each public method stands for the traced call of the same name. The other precisions
override the few that they run differently.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import onnx
from onnx import helper
from torch import Tensor, fx

from regard.export.graphs.builder import Builder, Value, Weights
from regard.export.graphs.tracing import Input, Trace
from regard.models.ops import QUICK_GELU_SLOPE

Operand = Value | Tensor | float


@dataclass(frozen=True)
class Hints:
    """What a model's recipe knows, and its trace does not show."""

    precise_weights: frozenset[Tensor] = frozenset()
    """Small, sensitive products that stay in floating point."""
    precise_cache: bool = False
    """Whether the key-value cache stays in floating point too."""
    one_input_per_run: bool = False
    """Whether the CPU runtime never batches, so that one scale may cover a whole tensor."""


class Lowering(Builder):
    float_type: ClassVar[type[np.floating[Any]]] = np.float32
    cache_type: type[np.generic] = np.float32

    def __init__(self, weights: Weights, hints: Hints) -> None:
        super().__init__(weights)
        self.hints = hints
        # Lets a fused node stand in for an earlier value that it also computes.
        self._replaced: dict[Value, Value] = {}
        self._inputs: Mapping[str, Input] = {}
        self._side_outputs: dict[str, Value] = {}

    def lower(self, trace: Trace) -> onnx.ModelProto:
        self._inputs = trace.inputs
        values: dict[fx.Node, Any] = {}

        def look_up(node: fx.Node) -> Any:
            value = values[node]
            return self._replaced.get(value, value) if isinstance(value, Value) else value

        for node in trace.graph.nodes:
            if node.op == "placeholder":
                values[node] = Value(node.target)
            else:
                method = getattr(self, getattr(node.target, "__name__", node.target))
                arguments, options = fx.map_arg((node.args, node.kwargs), look_up)
                values[node] = method(*arguments, **options)
        inputs = [
            helper.make_tensor_value_info(name, self._element_type(spec.dtype), spec.shape)
            for name, spec in trace.inputs.items()
        ]
        outputs = {name: look_up(node) for name, node in trace.outputs.items()}
        return self.model(inputs, outputs | self._side_outputs)

    def _element_type(self, dtype: str) -> int:
        own = {"float": self.float_type, "cached": self.cache_type}
        return helper.np_dtype_to_tensor_dtype(np.dtype(own.get(dtype, dtype)))

    def _value(self, operand: Operand, transposed: bool = False) -> Value:
        if isinstance(operand, Value):
            return operand
        if not isinstance(operand, Tensor):
            return self.literal(operand, self.float_type)
        array = (operand.T if transposed else operand).detach().numpy()
        dtype = self.float_type if operand.is_floating_point() else array.dtype
        return self.weights.store((operand, transposed), lambda: [array.astype(dtype)])[0]

    def _optional(self, operand: Operand | None) -> Value | None:
        return None if operand is None else self._value(operand)

    # Arithmetic

    def add(self, x: Operand, y: Operand) -> Value:
        return self.op("Add", self._value(x), self._value(y))

    def mul(self, x: Value, y: Operand) -> Value:
        return x if isinstance(y, float) and y == 1 else self.op("Mul", x, self._value(y))

    def matmul(self, x: Operand, y: Value) -> Value:
        return self.op("MatMul", self._value(x), y)

    def mean(self, x: Value, dim: int) -> Value:
        return self.op("ReduceMean", x, self.literal([dim]), keepdims=0)

    def softmax(self, x: Value, dim: int) -> Value:
        return self.op("Softmax", x, axis=dim)

    def log_softmax(self, x: Value, dim: int) -> Value:
        return self.op("LogSoftmax", x, axis=dim)

    def best_index(self, scores: Value, count: int) -> Value:
        return self.op("ArgMax", scores, axis=1, keepdims=0)

    def best_score(self, scores: Value) -> Value:
        return self.topk(scores, 1)[0]

    def topk(self, x: Value, k: int) -> list[Value]:
        return self.node("TopK", x, self.literal([k]), outputs=(0, 1))

    # Moving data

    def getitem(self, values: Sequence[Value], index: int) -> Value:
        return values[index]

    def reshape(self, x: Value, *shape: int) -> Value:
        return self.op("Reshape", x, self.literal(shape))

    def unflatten(self, x: Value, last_dim: int, sizes: Sequence[int]) -> Value:
        return self.reshape(x, *[0] * last_dim, *sizes)

    def permute(self, x: Value, *dims: int) -> Value:
        return self.op("Transpose", x, perm=dims)

    def narrow(self, x: Value, dim: int, start: int, length: int) -> Value:
        bounds = self.literal([start]), self.literal([start + length]), self.literal([dim])
        return self.op("Slice", x, *bounds)

    def cat(self, parts: Sequence[Value], dim: int) -> Value:
        return self.op("Concat", *parts, axis=dim)

    def pad(self, x: Value, pad: Sequence[int], **_: Any) -> Value:
        """Zeros around the last dimensions, listed from the last one back as in PyTorch."""
        axes = self.literal([-1 - index for index in range(len(pad) // 2)])
        return self.op("Pad", x, self.literal([*pad[::2], *pad[1::2]]), None, axes)

    def take(self, x: Operand, dim: int, indices: Operand) -> Value:
        return self.op("Gather", self._value(x), self._value(indices), axis=dim)

    def as_cached(self, x: Value) -> Value:
        return x

    def write_lines(self, table: Value, lines: Value, contents: Value) -> Value:
        return self.op("ScatterND", table, lines, contents)

    # Layers

    def linear(self, x: Value, weight: Tensor, bias: Tensor | None) -> Value:
        product = self.matmul(x, self._value(weight, transposed=True))
        return product if bias is None else self.add(product, bias)

    def relu(self, x: Value, **_: Any) -> Value:
        return self.op("Relu", x)

    def silu(self, x: Value, **_: Any) -> Value:
        return self.mul(x, self.op("Sigmoid", x))

    def quick_gelu(self, x: Value) -> Value:
        return self.mul(x, self.op("Sigmoid", self.mul(x, QUICK_GELU_SLOPE)))

    def tanh(self, x: Value) -> Value:
        return self.op("Tanh", x)

    def gelu(self, x: Value, approximate: str = "none") -> Value:
        return self.op("Gelu", x, approximate=approximate)

    def layer_norm(self, x: Value, _: Any, weight: Tensor, bias: Tensor, eps: float) -> Value:
        return self.op("LayerNormalization", x, self._value(weight), self._value(bias), epsilon=eps)

    def rms_norm(self, x: Value, _: Any, weight: Tensor, eps: float) -> Value:
        return self.op("RMSNormalization", x, self._value(weight), epsilon=eps)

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
        inputs = query, key, value, self._optional(bias), None, None, lengths
        return self.op("Attention", *inputs, q_num_heads=heads, kv_num_heads=heads, scale=scale)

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
        inputs = self._one_token_heads(query, heads), keys, values, bias, None, None, lengths
        return self.reshape(self.op("Attention", *inputs, scale=scale), 0, 1, -1)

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
        keys, values = (
            self.op("TensorScatter", cache, self._one_token_heads(new, heads), positions, axis=2)
            for cache, new in ((keys, key), (values, value))
        )
        lengths = self.op("Add", positions, self.literal(1))
        return [self.attend_cached(query, keys, values, heads, scale, lengths, bias), keys, values]

    def _one_token_heads(self, x: Value, heads: int) -> Value:
        return self.reshape(x, 0, heads, 1, -1)

    # Last, since its name hides the built-in type from the annotations below it.
    def float(self, x: Value) -> Value:
        return self.op("Cast", x, to=self._element_type("float"))
