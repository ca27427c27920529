"""What a client can ask of a model, whichever protocol it speaks."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from regard.errors import InputError
from regard.manifest import Capability, Scores
from regard.runtime.scheduling.context import RequestContext
from regard.runtime.text.detection import Detection
from regard.runtime.translation.alignment import Selection
from regard.runtime.translation.assembly import Translated
from regard.runtime.translation.job import Options
from regard.runtime.translation.translator import Translator
from regard.runtime.vision.classifier import Analysis, Classifier, Embedding
from regard.runtime.vision.explanations import AttentionMap
from regard.runtime.vision.maps import Question
from regard.runtime.vision.predictions import Prediction, Ranking

Answer = TypeVar("Answer")


@dataclass(frozen=True, kw_only=True)
class PictureRequest(ABC, Generic[Answer]):
    model: str | None
    version: str | None = None

    @property
    @abstractmethod
    def needs(self) -> tuple[Capability, ...]:
        """What a model must be able to do to answer it."""

    @abstractmethod
    async def run(self, classifier: Classifier, context: RequestContext) -> Answer: ...


@dataclass(frozen=True)
class Classify(PictureRequest[list[Prediction]]):
    picture: bytes
    top_k: int
    function_to_apply: Scores | None
    needs = ("classify",)

    async def run(self, classifier: Classifier, context: RequestContext) -> list[Prediction]:
        options = self.top_k, self.function_to_apply
        return await classifier.classify_async(self.picture, *options, context)


@dataclass(frozen=True)
class ClassifyBatch(PictureRequest[list[list[Prediction] | InputError]]):
    pictures: Sequence[bytes | InputError]
    top_k: int
    function_to_apply: Scores | None
    needs = ("classify",)

    async def run(
        self, classifier: Classifier, context: RequestContext
    ) -> list[list[Prediction] | InputError]:
        options = self.top_k, self.function_to_apply
        return await classifier.classify_batch_async(self.pictures, *options, context)


@dataclass(frozen=True)
class Embed(PictureRequest[Embedding]):
    picture: bytes
    needs = ("embed",)

    async def run(self, classifier: Classifier, context: RequestContext) -> Embedding:
        return await classifier.embed_async(self.picture, context)


@dataclass(frozen=True)
class EmbedBatch(PictureRequest[list[Embedding | InputError]]):
    pictures: Sequence[bytes | InputError]
    needs = ("embed",)

    async def run(
        self, classifier: Classifier, context: RequestContext
    ) -> list[Embedding | InputError]:
        return await classifier.embed_batch_async(self.pictures, context)


@dataclass(frozen=True)
class AnalyzeBatch(PictureRequest[list[Analysis | InputError]]):
    pictures: Sequence[bytes | InputError]
    ranking: Ranking
    needs = ("classify", "embed")

    async def run(
        self, classifier: Classifier, context: RequestContext
    ) -> list[Analysis | InputError]:
        return await classifier.analyze_batch_async(self.pictures, self.ranking, context)


@dataclass(frozen=True)
class AttentionRequest(PictureRequest[Answer]):
    picture: bytes
    question: Question

    @property
    def needs(self) -> tuple[Capability, ...]:
        return self.question.needs


class MapAttention(AttentionRequest[AttentionMap]):
    async def run(self, classifier: Classifier, context: RequestContext) -> AttentionMap:
        return await classifier.attention_async(self.picture, self.question, context)


@dataclass(frozen=True)
class DrawAttention(AttentionRequest[bytes]):
    max_side: int

    async def run(self, classifier: Classifier, context: RequestContext) -> bytes:
        arguments = self.picture, self.question, self.max_side
        return await classifier.draw_attention_async(*arguments, context)


@dataclass(frozen=True, kw_only=True)
class TextRequest(ABC, Generic[Answer]):
    model: str | None
    version: str | None = None
    texts: Sequence[str]
    options: Options

    @abstractmethod
    async def run(
        self, translator: Translator, context: RequestContext, detected: Detection | None
    ) -> Answer: ...


class Translate(TextRequest[list[Translated]]):
    async def run(
        self, translator: Translator, context: RequestContext, detected: Detection | None
    ) -> list[Translated]:
        return await translator.translate_async(self.texts, self.options, context, detected)


class StreamTranslation(TextRequest[AsyncGenerator[Translated]]):
    async def run(
        self, translator: Translator, context: RequestContext, detected: Detection | None
    ) -> AsyncGenerator[Translated]:
        [text] = self.texts
        return translator.stream_async(text, self.options, context, detected)


@dataclass(frozen=True)
class AlignTranslation(TextRequest[Translated]):
    selection: Selection

    async def run(
        self, translator: Translator, context: RequestContext, detected: Detection | None
    ) -> Translated:
        [text] = self.texts
        arguments = text, self.options, self.selection
        return await translator.attention_async(*arguments, context, detected)
