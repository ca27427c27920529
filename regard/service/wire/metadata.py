"""How the Open Inference Protocol, and Triton's extensions of it, describe a server's models."""

from typing import Literal, Self

from pydantic import BaseModel

from regard.runtime.model import Model
from regard.service.wire.tensors import INPUTS, TensorCard, output_cards

PLATFORM = "onnxruntime_onnx"
_CONFIG_TYPES = {"BYTES": "TYPE_STRING", "FP32": "TYPE_FP32"}


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class ModelReadiness(BaseModel):
    name: str
    ready: bool


class IndexEntry(BaseModel):
    name: str
    version: str
    state: Literal["READY"]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorCard]
    outputs: list[TensorCard]

    @classmethod
    def of(cls, model: Model) -> Self:
        spec = model.manifest.spec
        return cls(
            name=model.name,
            versions=[model.version],
            platform=PLATFORM,
            inputs=[INPUTS[spec.task]],
            outputs=output_cards(spec),
        )


class TensorConfig(BaseModel):
    name: str
    data_type: str
    dims: list[int]

    @classmethod
    def of(cls, card: TensorCard) -> Self:
        return cls(name=card.name, data_type=_CONFIG_TYPES[card.datatype], dims=card.shape)


class ModelConfig(BaseModel):
    name: str
    platform: str
    max_batch_size: int
    """0 tells Triton's clients that `dims` are whole shapes, with no batch dimension in front."""
    input: list[TensorConfig]
    output: list[TensorConfig]

    @classmethod
    def of(cls, model: Model) -> Self:
        spec = model.manifest.spec
        return cls(
            name=model.name,
            platform=PLATFORM,
            max_batch_size=0,
            input=[TensorConfig.of(INPUTS[spec.task])],
            output=list(map(TensorConfig.of, output_cards(spec))),
        )
