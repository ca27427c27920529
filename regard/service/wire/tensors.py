"""The Open Inference Protocol's messages, in JSON and with Triton's binary tensor extension."""

import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any, Literal

from fastapi import Response
from pydantic import BaseModel, Field, NonNegativeInt
from pydantic_core import to_json

from regard.errors import InputError, LimitError
from regard.service.wire.schemas import Texts

JSON_LENGTH_HEADER = "Inference-Header-Content-Length"

Datatype = Literal["BYTES", "FP32"]

_LENGTH = struct.Struct("<I")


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


class Inference(BaseModel):
    id: str | None = Field(None, max_length=1024)
    parameters: dict[str, Any] = {}
    inputs: list[Input] = Field(min_length=1, max_length=1)
    outputs: list[WantedOutput] | None = Field(None, max_length=16)

    def elements(self, name: str, binary: memoryview, limit: int) -> Sequence[str | bytes]:
        """The one input's elements: text where they came in JSON, and bytes where in binary."""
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

    def wanted(self, names: Sequence[str]) -> dict[str, bool]:
        """The outputs to return, and for each whether in binary."""
        usually = bool(self.parameters.get("binary_data_output"))
        outputs = self.outputs or [WantedOutput(name=name) for name in names]
        if any(each.name not in names for each in outputs):
            raise InputError(f"The outputs are {' and '.join(names)}.")
        chosen = {each.name: each.parameters.binary_data for each in outputs}
        return {name: usually if binary is None else binary for name, binary in chosen.items()}


class TensorCard(BaseModel):
    name: str
    datatype: Datatype
    shape: list[int]


class Output(TensorCard):
    data: list[str] | list[float] | None = None
    parameters: InputParameters | None = None


class Inferred(BaseModel):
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


def answer_tensors(
    about: Mapping[str, Any], tensors: Mapping[str, Tensor], wanted: Mapping[str, bool]
) -> Response:
    outputs, packed = [], []
    for name, binary in wanted.items():
        output = Output(name=name, datatype=tensors[name].datatype, shape=tensors[name].shape)
        if binary:
            packed.append(tensors[name].pack())
            output.parameters = InputParameters(binary_data_size=len(packed[-1]))
        else:
            output.data = tensors[name].values
        outputs.append(output)
    head = to_json(Inferred(**about, outputs=outputs), exclude_none=True)
    if not packed:
        return Response(head, media_type="application/json")
    headers = {JSON_LENGTH_HEADER: str(len(head))}
    return Response(b"".join([head, *packed]), 200, headers, "application/octet-stream")


def _unpack(binary: memoryview) -> Iterator[bytes]:
    while binary:
        end = _LENGTH.size + int.from_bytes(binary[: _LENGTH.size], "little")
        if end > len(binary):
            raise InputError("The binary data is cut off.")
        yield bytes(binary[_LENGTH.size : end])
        binary = binary[end:]
