"""The shapes of requests and answers."""

from typing import Annotated, Any, Literal

from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    ConfigDict,
    Field,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel

from regard.errors import InputError
from regard.manifest import Capability, Check, Direction, Precision, Preprocessing, Scores, Task
from regard.runtime.text.detection import Detection
from regard.runtime.text.document import Format
from regard.runtime.text.languages import AUTO
from regard.runtime.translation.alignment import Kind, SentenceAttention
from regard.runtime.translation.job import Options
from regard.runtime.vision.maps import Method
from regard.runtime.vision.overlay import MAX_SIDE
from regard.runtime.vision.predictions import Prediction

# An error for each of a million wrong entries would take gigabytes.
Texts = Annotated[list[str], Field(fail_fast=True)]
File = Annotated[bytes, WithJsonSchema({"type": "string", "format": "binary"})]


def _or_parameter(name: str, parameter: str) -> AliasChoices:
    """Hugging Face's clients send options under `parameters`."""
    return AliasChoices(name, AliasPath("parameters", parameter))


class QueryOptions(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _empty_is_unset(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if value not in (None, "")}


class ModelOption(QueryOptions):
    model: str = Field("", description="By default the first that can answer")


class ClassifyOptions(ModelOption):
    top_k: int = Field(5, ge=1)
    function_to_apply: Literal["default", Scores] = Field(
        "default", description="What turns logits into scores; by default the config decides"
    )

    @property
    def scores(self) -> Scores | None:
        return None if self.function_to_apply == "default" else self.function_to_apply


class MapOptions(ModelOption):
    method: Method | None = Field(None, description="By default rollout for ViT, class for Swin")
    label: str | int | None = Field(None, description="For class: a name or an index")
    layer: int | None = Field(None, description="For raw: from 0; by default the last")
    head: int | None = Field(None, description="For raw: from 0; by default the mean of all")
    format: Literal["json", "png"] | None = None
    size: int = Field(MAX_SIDE, ge=1, le=MAX_SIDE, description="For png: the longest side")


class AttentionOptions(QueryOptions):
    kind: Kind = "cross"
    layer: int | None = Field(None, description="From 0; by default the mean of all")
    head: int | None = Field(None, description="From 0; by default the mean of all")


class PictureForm(BaseModel):
    file: File


class PicturesForm(BaseModel):
    file: list[File]


class EncodedPicture(BaseModel):
    inputs: str = Field(description="The file in base64, or as a data: URI")
    parameters: dict[str, Any] = Field({}, description="Any of the query's options")


class EncodedPictures(BaseModel):
    inputs: list[str] = Field(description="Each file in base64, or as a data: URI")
    parameters: dict[str, Any] = Field({}, description="Any of the query's options")


class TextFields(BaseModel):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"q": "Good morning.", "source": "en", "target": "de"}]}
    )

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

    def require_one_text(self, job: str) -> None:
        if isinstance(self.q, list):
            raise InputError(f"{job} takes one text as q, not a list.")


class TextForm(TextFields):
    q: str
    glossary: str | None = Field(None, description="As JSON")  # type: ignore[assignment]


class DetectFields(BaseModel):
    q: str


class Failure(BaseModel):
    error: str


class Classified(BaseModel):
    name: str
    predictions: list[Prediction]


class FailedPicture(Failure):
    name: str


class EmbedAnswer(BaseModel):
    embedding: list[float]


class Embedded(BaseModel):
    name: str
    embedding: list[float]


class TranslateAnswer(BaseModel):
    text: str | list[str] = Field(alias="translatedText")
    detected: Detection | list[Detection] | None = Field(None, alias="detectedLanguage")
    alternatives: list[str] | list[list[str]] | None = None
    warnings: list[str] | None = None


class HubAnswer(BaseModel):
    translation_text: str
    warnings: list[str] | None = None


class Aligned(TranslateAnswer):
    sentences: list[SentenceAttention]


class NamedLanguage(BaseModel):
    code: str
    name: str


class Language(NamedLanguage):
    targets: list[str]


class DefaultLanguages(BaseModel):
    source: NamedLanguage
    target: NamedLanguage


class FrontendSettings(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)

    api_keys: bool
    key_required: bool
    char_limit: int
    language: DefaultLanguages
    frontend_timeout: int = Field(500, description="Milliseconds to wait after a key is pressed")
    suggestions: bool = False
    files_translation: bool = False
    supported_files_format: list[str] = []


class Health(BaseModel):
    status: Literal["ok"]


class ModelCard(BaseModel):
    name: str
    version: str
    task: Task
    capabilities: list[Capability]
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
    embedding_size: int | None
    heads: dict[str, list[int]]
    """Each layer's number of attention heads: under `raw`, or under each kind of a translator's."""
    checked_against: str
    checks: dict[Precision, Check]
