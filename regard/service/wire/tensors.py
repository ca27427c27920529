"""The Open Inference Protocol's messages, in JSON and with Triton's binary tensor extension."""

import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from regard.errors import InputError, LimitError
from regard.manifest import Classification, Task, Translation
from regard.service.wire.forms import parse_json
from regard.service.wire.schemas import Texts

JSON_LENGTH_HEADER = "Inference-Header-Content-Length"

Datatype = Literal["BYTES", "FP32"]

_LENGTH = struct.Struct("<I")
_EXAMPLE: dict[str, Any] = {
    "inputs": [{"name": "text", "datatype": "BYTES", "shape": [1], "data": ["Good morning."]}],
    "parameters": {"source": "en", "target": "de"},
}


class InputParameters(BaseModel):
    binary_data_size: NonNegativeInt | None = None


class Input(BaseModel):
    name: str
    shape: list[NonNegativeInt] = Field(max_length=4)
    datatype: Literal["BYTES"]
    data: Texts | Annotated[list[Texts], Field(fail_fast=True)] = Field(
        [], description="Pictures are in base64"
    )
    parameters: InputParameters = InputParameters()


class OutputParameters(BaseModel):
    binary_data: bool | None = None


class WantedOutput(BaseModel):
    name: str
    parameters: OutputParameters = OutputParameters()


class InferRequest(BaseModel):
    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    id: str | None = Field(None, max_length=1024)
    parameters: dict[str, Any] = {}
    inputs: list[Input] = Field(min_length=1, max_length=1)
    outputs: list[WantedOutput] | None = Field(None, max_length=16)

    def elements(self, name: str, binary: memoryview, limit: int) -> Sequence[str | bytes]:
        """Return the one input's elements: text from JSON, and bytes from binary data."""
        [tensor] = self.inputs
        if tensor.name != name:
            raise InputError(f"The input must be called {name}.")
        if (count := math.prod(tensor.shape)) > limit:
            raise LimitError(f"The input is past the limit of {limit} elements.")
        if (tensor.parameters.binary_data_size or 0) != len(binary):
            raise InputError(f"binary_data_size must be {len(binary)}, as many bytes as follow.")
        rows = (row if isinstance(row, list) else [row] for row in tensor.data)
        found = _unpack(binary) if binary else (each for row in rows for each in row)
        elements: list[str | bytes] = list(islice(found, count + 1))
        if len(elements) != count or not count:
            raise InputError("The input must hold as many elements as its shape says, and some.")
        return elements

    def wanted(self, spec: Classification | Translation) -> dict[str, bool]:
        """Name the outputs to return, and say of each whether it is to be binary."""
        names = [each.name for each in output_cards(spec)]
        # An embedding is large, so a model that has classes sends it only when asked.
        defaults = [name for name in names if name != "embedding"] or names
        usually = bool(self.parameters.get("binary_data_output"))
        outputs = self.outputs or [WantedOutput(name=name) for name in defaults]
        if any(each.name not in OUTPUTS[spec.task] for each in outputs):
            raise InputError(f"The outputs are {', '.join(names)}.")
        chosen = {each.name: each.parameters.binary_data for each in outputs}
        return {name: usually if binary is None else binary for name, binary in chosen.items()}


class TensorCard(BaseModel):
    name: str
    datatype: Datatype
    shape: list[int]


INPUTS: dict[Task, TensorCard] = {
    "classification": TensorCard(name="image", datatype="BYTES", shape=[-1]),
    "translation": TensorCard(name="text", datatype="BYTES", shape=[-1]),
}
OUTPUTS: dict[Task, list[str]] = {
    "classification": ["label", "score", "embedding"],
    "translation": ["translation"],
}
"""What a request may name. A model that lacks one of them says why."""


def output_cards(spec: Classification | Translation) -> list[TensorCard]:
    """Describe the outputs that a model really has."""
    if isinstance(spec, Translation):
        return [TensorCard(name="translation", datatype="BYTES", shape=[-1])]
    cards = []
    if spec.labels:
        cards.append(TensorCard(name="label", datatype="BYTES", shape=[-1, -1]))
        cards.append(TensorCard(name="score", datatype="FP32", shape=[-1, -1]))
    if spec.embedding_size:
        cards.append(TensorCard(name="embedding", datatype="FP32", shape=[-1, spec.embedding_size]))
    return cards


class Output(TensorCard):
    data: list[str] | list[float] | None = None
    parameters: InputParameters | None = None


class InferResponse(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    parameters: dict[str, str] | None = None
    outputs: list[Output]


@dataclass(frozen=True)
class Tensor:
    datatype: Datatype
    shape: list[int]
    values: list[Any]
    """Row by row."""

    def pack(self) -> bytes:
        if self.datatype == "FP32":
            return struct.pack(f"<{len(self.values)}f", *self.values)
        return b"".join(_LENGTH.pack(len(each)) + each for each in map(str.encode, self.values))


@dataclass(frozen=True)
class TensorBody:
    model: str
    version: str | None
    task: Task
    request: InferRequest
    elements: Sequence[str | bytes]


def parse_tensors(
    data: bytes, json_length: int, name: str, limit: int
) -> tuple[InferRequest, Sequence[str | bytes]]:
    """Parse a request's JSON, and the elements of its input, which may follow that in binary."""
    end = json_length or len(data)
    request = InferRequest.model_validate(parse_json(data[:end]))
    return request, request.elements(name, memoryview(data)[end:], limit)


def encode_outputs(
    tensors: Mapping[str, Tensor], wanted: Mapping[str, bool]
) -> tuple[list[Output], list[bytes]]:
    """Return the outputs for the answer's JSON, and the binary data that follows it."""
    outputs, packed = [], []
    for name, binary in wanted.items():
        output = Output(name=name, datatype=tensors[name].datatype, shape=tensors[name].shape)
        if binary:
            packed.append(tensors[name].pack())
            output.parameters = InputParameters(binary_data_size=len(packed[-1]))
        else:
            output.data = tensors[name].values
        outputs.append(output)
    return outputs, packed


def _unpack(binary: memoryview) -> Iterator[bytes]:
    while binary:
        end = _LENGTH.size + int.from_bytes(binary[: _LENGTH.size], "little")
        if end > len(binary):
            raise InputError("The binary data is cut off.")
        yield bytes(binary[_LENGTH.size : end])
        binary = binary[end:]
