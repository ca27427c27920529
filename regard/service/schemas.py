"""The shapes of requests and answers, and their place in the OpenAPI document."""

from typing import Any

from pydantic import AliasChoices, AliasPath, BaseModel, Field, field_validator

from regard.manifest import Check, LanguagePair, Precision, Preprocessing, Task
from regard.runtime.translation.alignment import SentenceAttention
from regard.runtime.translation.languages import AUTO
from regard.runtime.translation.translator import Format
from regard.runtime.vision.classifier import Prediction


def _or_parameter(name: str, parameter: str) -> AliasChoices:
    """Hugging Face's clients send options under `parameters`."""
    return AliasChoices(name, AliasPath("parameters", parameter))


class PictureFields(BaseModel):
    model: str | None = None
    top_k: int = Field(5, ge=1, validation_alias=_or_parameter("top_k", "top_k"))


class TextFields(BaseModel):
    q: str | list[str] = Field(validation_alias=AliasChoices("q", "inputs"))
    source: str = Field(AUTO, validation_alias=_or_parameter("source", "src_lang"))
    target: str = Field(validation_alias=_or_parameter("target", "tgt_lang"))
    format: Format = "text"
    beam_size: int | None = None
    model: str | None = None
    # LibreTranslate's clients send these; ignoring one that is set would be a wrong answer.
    alternatives: int | None = None
    glossary: Any = None
    stream: bool | None = None

    @field_validator("alternatives", "glossary", "stream")
    @classmethod
    def _refuse_if_set(cls, value: object) -> object:
        if value:
            raise ValueError("this option is not supported")
        return value


class Failure(BaseModel):
    error: str


class Classified(BaseModel):
    name: str
    predictions: list[Prediction]


class Unclassified(Failure):
    name: str


class Translated(BaseModel):
    text: str | list[str] = Field(serialization_alias="translatedText")


class Aligned(BaseModel):
    text: str = Field(serialization_alias="translatedText")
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
    source: str
    revision: str | None
    preprocessing: Preprocessing | list[LanguagePair]
    checked_against: str
    checks: dict[Precision, Check]


def body_examples(content: dict[str, Any]) -> dict[str, Any]:
    """Documents a body that the route reads by itself, given an example per media type."""
    media = {
        kind: {"schema": {"type": "object" if isinstance(example, dict) else "string"}}
        | {"example": example}
        for kind, example in content.items()
    }
    return {"requestBody": {"content": media}}
