"""The shapes of requests and answers, and their place in the OpenAPI document."""

from typing import Annotated, Any, Literal

from pydantic import AliasChoices, AliasPath, BaseModel, Field, model_validator

from regard.errors import InputError
from regard.manifest import Check, Direction, Precision, Preprocessing, Scores, Task
from regard.runtime.text.detection import Detection
from regard.runtime.text.document import Format
from regard.runtime.text.languages import AUTO
from regard.runtime.translation.alignment import Kind, SentenceAttention
from regard.runtime.translation.job import Options
from regard.runtime.vision.classifier import Prediction
from regard.runtime.vision.maps import Method
from regard.runtime.vision.overlay import MAX_SIDE

# An error for each of a million wrong entries would take gigabytes.
Texts = Annotated[list[str], Field(fail_fast=True)]


def _or_parameter(name: str, parameter: str) -> AliasChoices:
    """Hugging Face's clients send options under `parameters`."""
    return AliasChoices(name, AliasPath("parameters", parameter))


class PictureFields(BaseModel):
    model: str | None = None
    top_k: int = Field(5, ge=1, validation_alias=_or_parameter("top_k", "top_k"))


class MapFields(BaseModel):
    model: str | None = None
    method: Method | None = Field(None, description="By default rollout for ViT, class for Swin")
    label: str | int | None = Field(None, description="For class: a name or an index")
    layer: int | None = Field(None, description="For raw: from 0; by default the last")
    head: int | None = Field(None, description="For raw: from 0; by default the mean of all")
    format: Literal["json", "png"] | None = None
    size: int = Field(MAX_SIDE, ge=1, le=MAX_SIDE, description="For png: the longest side")


class TextFields(BaseModel):
    q: str | Texts = Field(validation_alias=AliasChoices("q", "inputs"))
    source: str = Field(AUTO, validation_alias=_or_parameter("source", "src_lang"))
    target: str = Field(validation_alias=_or_parameter("target", "tgt_lang"))
    format: Format = "text"
    beam_size: int | None = None
    model: str | None = None
    alternatives: int = 0
    glossary: Annotated[dict[str, str], Field(fail_fast=True)] | None = None
    stream: bool = False

    @model_validator(mode="before")
    @classmethod
    def _null_is_unset(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if value is not None}

    @property
    def texts(self) -> list[str]:
        return self.q if isinstance(self.q, list) else [self.q]

    @property
    def options(self) -> Options:
        return Options(
            self.target, self.source, self.format, self.beam_size, self.alternatives, self.glossary
        )

    def only_text(self, job: str) -> str:
        if isinstance(self.q, list):
            raise InputError(f"{job} takes one text as q, not a list.")
        return self.q


class AttentionFields(BaseModel):
    kind: Kind = "cross"
    layer: int | None = Field(None, description="From 0; by default the mean of all")
    head: int | None = Field(None, description="From 0; by default the mean of all")


class DetectFields(BaseModel):
    q: str


class Failure(BaseModel):
    error: str


class Classified(BaseModel):
    name: str
    predictions: list[Prediction]


class Unclassified(Failure):
    name: str


class TranslateAnswer(BaseModel):
    text: str | list[str] = Field(serialization_alias="translatedText")
    detected: Detection | list[Detection] | None = Field(
        None, serialization_alias="detectedLanguage"
    )
    alternatives: list[str] | list[list[str]] | None = None
    warnings: list[str] | None = None


class Aligned(TranslateAnswer):
    sentences: list[SentenceAttention]


class Language(BaseModel):
    code: str
    name: str
    targets: list[str]


class ModelCard(BaseModel):
    name: str
    version: str
    task: Task
    architecture: str
    device: str
    precision: Precision
    device_bytes: int | None
    """The GPU memory that it took at start, and keeps to."""
    source: str
    revision: str | None
    preprocessing: Preprocessing | list[Direction]
    scores: Scores | None
    """What turns a classifier's logits into its scores."""
    heads: dict[str, list[int]]
    """Each layer's number of attention heads: under `raw`, or under each kind of a translator's."""
    checked_against: str
    checks: dict[Precision, Check]
