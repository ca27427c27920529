"""Assembles ONNX nodes into a model whose weights lie in a file that several graphs share."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from regard.manifest import WEIGHTS_FILE

OPSETS = {"": 24, "com.microsoft": 1}
IR_VERSION = 11
ALIGNMENT_BYTES = 64
# Shape inference must be able to read shapes and axes, so small constants stay in the graph.
INLINE_BYTES = 256
# So do biases and scales: reading one from the file would keep the megabytes around it in memory.
INLINE_VECTOR_BYTES = 64 * 1024


@dataclass(eq=False)
class Value:
    """A tensor in the graph: an input, a constant or one output of a node."""

    name: str
    node: "Node | None" = None
    constant: onnx.TensorProto | None = None

    def made_by(self, operator: str) -> "list[Value | None]":
        """The inputs of the node that made this value, if it has that operator; else nothing."""
        return self.node.inputs if self.node and self.node.operator == operator else []


@dataclass(eq=False)
class Node:
    operator: str
    inputs: list[Value | None]
    attributes: Mapping[str, Any]
    outputs: list[Value | None] = field(default_factory=list)


class Weights:
    """Writes each constant once, however many graphs ask for it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._stored: dict[Hashable, list[Value]] = {}
        self._count = 0

    def store(self, key: Hashable, compute: Callable[[], list[NDArray[Any]]]) -> list[Value]:
        if key not in self._stored:
            self._stored[key] = [self._write(array) for array in compute()]
        return self._stored[key]

    def _write(self, array: NDArray[Any]) -> Value:
        self._count += 1
        name = f"constant_{self._count}"
        is_vector = array.size in array.shape
        if array.nbytes <= (INLINE_VECTOR_BYTES if is_vector else INLINE_BYTES):
            return Value(name, constant=numpy_helper.from_array(array, name))
        self._file.write(bytes(-self._file.tell() % ALIGNMENT_BYTES))
        tensor = onnx.TensorProto(
            name=name,
            dims=array.shape,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=onnx.TensorProto.EXTERNAL,
        )
        place = {"location": WEIGHTS_FILE, "offset": self._file.tell(), "length": array.nbytes}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self._file.write(np.ascontiguousarray(array).data)
        return Value(name, constant=tensor)


class Builder:
    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self._nodes: dict[Hashable, Node] = {}

    def literal(self, contents: Any, dtype: Any = np.int64) -> Value:
        array = np.asarray(contents, dtype)
        return self.weights.store((array.dtype, array.shape, array.tobytes()), lambda: [array])[0]

    def node(
        self, operator: str, *inputs: Value | None, outputs: tuple[int, ...], **attributes: Any
    ) -> list[Value]:
        """Add a node, unless its twin is there already, and return the outputs at these places."""
        key = operator, inputs, outputs, repr(attributes)
        if key not in self._nodes:
            node = self._nodes[key] = Node(operator, list(inputs), attributes)
            name = f"{operator.rpartition('.')[2]}_{len(self._nodes)}"
            node.outputs = [
                Value(f"{name}_{place}", node) if place in outputs else None
                for place in range(max(outputs) + 1)
            ]
        return [value for value in self._nodes[key].outputs if value]

    def op(self, operator: str, *inputs: Value | None, **attributes: Any) -> Value:
        return self.node(operator, *inputs, outputs=(0,), **attributes)[0]

    def model(
        self, inputs: list[onnx.ValueInfoProto], outputs: Mapping[str, Value]
    ) -> onnx.ModelProto:
        """The nodes and constants that the outputs need; fusions leave the others unused."""
        for name, value in outputs.items():
            value.name = name
        needed = dict.fromkeys(outputs.values())
        nodes = []
        for node in reversed(self._nodes.values()):
            if any(value in needed for value in node.outputs):
                needed.update(dict.fromkeys(value for value in node.inputs if value))
                nodes.append(_serialize(node))
        graph = helper.make_graph(
            nodes[::-1],
            "regard",
            inputs,
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [value.constant for value in needed if value.constant is not None],
        )
        opsets = [helper.make_opsetid(*opset) for opset in OPSETS.items()]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="regard"
        )


def _serialize(node: Node) -> onnx.NodeProto:
    domain, _, operator = node.operator.rpartition(".")
    inputs, outputs = (
        [value.name if value else "" for value in values] for values in (node.inputs, node.outputs)
    )
    while not inputs[-1]:
        inputs.pop()
    return helper.make_node(operator, inputs, outputs, outputs[0], domain=domain, **node.attributes)
