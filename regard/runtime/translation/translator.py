"""The translator that HTTP, the command line and Python all call."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Literal

from numpy.typing import NDArray

from regard.errors import InputError
from regard.manifest import TOKENIZER_FILE, Bundle, LanguagePair, Translation
from regard.runtime.device import Device
from regard.runtime.lanes import Errand
from regard.runtime.model import Model, wait_for
from regard.runtime.runner import Runner
from regard.runtime.translation.alignment import Selection, SentenceAttention, Side, align
from regard.runtime.translation.engine import SentenceEngine
from regard.runtime.translation.languages import AUTO, choose_pair
from regard.runtime.translation.search import MAX_BEAM_SIZE, Search
from regard.runtime.translation.sentences import rejoin
from regard.runtime.translation.tokenizer import Sentence, Tokenizer
from regard.runtime.work_queue import Progress
from regard.settings import ModelSettings

Format = Literal["text", "raw"]

# A step holds the interpreter for a part of its time, so more lanes would queue for that.
MAX_LANES = 4


@dataclass(frozen=True)
class TextAttention:
    translated_text: str
    sentences: list[SentenceAttention]


@dataclass(frozen=True)
class _Translated:
    text: str
    sentences: list[Sentence]
    outputs: list[list[int]]


class Translator(Model):
    """`source` and `target` are language codes; `beam_size` defaults to the checkpoint's."""

    def __init__(self, name: str, bundle: Bundle, settings: ModelSettings, device: Device) -> None:
        super().__init__(name, bundle, settings, device)
        definition = (bundle.folder / TOKENIZER_FILE).read_text(encoding="utf-8")
        self._tokenizer = Tokenizer(definition, self.spec.max_source_tokens)

    @property
    def spec(self) -> Translation:
        assert isinstance(self.manifest.spec, Translation)
        return self.manifest.spec

    def translate(
        self,
        text: str,
        target: str,
        source: str = AUTO,
        *,
        beam_size: int | None = None,
        format: Format = "text",
        progress: Progress | None = None,
    ) -> str:
        """Translate sentence by sentence, and keep the text's layout."""
        return self.translate_batch(
            [text], target, source, beam_size=beam_size, format=format, progress=progress
        )[0]

    def translate_batch(
        self, texts: Sequence[str], target: str, source: str = AUTO, **options: Any
    ) -> list[str]:
        """Translate several texts at once, with the options of `translate`."""
        return wait_for(self.translate_batch_async(texts, target, source, **options))

    def attention(
        self, text: str, target: str, source: str = AUTO, **options: Any
    ) -> TextAttention:
        """Translate, and show what each word drew on. The options are `attention_async`'s."""
        return wait_for(self.attention_async(text, target, source, **options))

    async def translate_batch_async(
        self,
        texts: Sequence[str],
        target: str,
        source: str = AUTO,
        *,
        beam_size: int | None = None,
        format: Format = "text",
        progress: Progress | None = None,
    ) -> list[str]:
        pair = choose_pair(self.spec.pairs, source, target)
        with self._admit(1):
            translated = await self._translate(texts, pair, beam_size, format, progress)
            return await self._off_loop(lambda: [self._rejoin(each)[0] for each in translated])

    async def attention_async(
        self,
        text: str,
        target: str,
        source: str = AUTO,
        *,
        beam_size: int | None = None,
        format: Format = "text",
        selection: Selection = Selection(),  # noqa: B008  (it is frozen)
    ) -> TextAttention:
        pair = choose_pair(self.spec.pairs, source, target)
        with self._admit(1):
            [translated] = await self._translate([text], pair, beam_size, format, None)
            errands = [
                Errand(partial(_explain, sentence.tokens, output, selection))
                for sentence, output in zip(translated.sentences, translated.outputs, strict=True)
            ]
            # Errands run one after another, so each asks for many rows to let steps in between.
            weights = await self._run(errands, MAX_BEAM_SIZE)
            return await self._off_loop(self._align, translated, weights, pair, selection)

    def _make_engine(self, runner: Runner) -> SentenceEngine:
        return SentenceEngine(runner, self.spec)

    def _lane_count(self) -> int:
        return min(self.device.lanes, MAX_LANES)

    async def _translate(
        self,
        texts: Sequence[str],
        pair: LanguagePair,
        beam_size: int | None,
        format: Format,
        progress: Progress | None,
    ) -> list[_Translated]:
        width = self.spec.generation.beam_size if beam_size is None else beam_size
        if not 1 <= width <= MAX_BEAM_SIZE:
            raise InputError(f"beam_size must be from 1 to {MAX_BEAM_SIZE}.")
        split = {"text": self._tokenizer.split, "raw": self._tokenizer.whole}[format]

        def prepare() -> tuple[list[list[Sentence]], list[Search]]:
            by_text = [split(text, pair) for text in texts]
            return by_text, [
                new_search(each.tokens, width, self.spec) for s in by_text for each in s
            ]

        by_text, searches = await self._off_loop(prepare)
        outputs = iter(await self._run(searches, width, progress))
        return [
            _Translated(text, sentences, list(islice(outputs, len(sentences))))
            for text, sentences in zip(texts, by_text, strict=True)
        ]

    def _rejoin(self, translated: _Translated) -> tuple[str, list[int]]:
        spans = [sentence.span for sentence in translated.sentences]
        return rejoin(translated.text, spans, list(map(self._tokenizer.decode, translated.outputs)))

    def _align(
        self,
        translated: _Translated,
        weights: list[tuple[NDArray[Any], NDArray[Any]]],
        pair: LanguagePair,
        selection: Selection,
    ) -> TextAttention:
        tokenizer, (text, starts) = self._tokenizer, self._rejoin(translated)
        aligned = []
        for sentence, output, start, (shown, cross) in zip(
            translated.sentences, translated.outputs, starts, weights, strict=True
        ):
            original = translated.text[slice(*sentence.span)]
            source_spans = tokenizer.source_spans(original, pair.prefix)
            source = Side.of(original, sentence.span[0], source_spans)
            target = Side.of(tokenizer.decode(output), start, tokenizer.target_spans(output))
            aligned.append(align(source, target, shown, cross, selection.kind))
        return TextAttention(text, aligned)


def new_search(source: list[int], width: int, spec: Translation) -> Search:
    # No faithful translation is three times its source's length; a decoder that loops ends there.
    limit = min(3 * len(source) + 16, spec.max_target_tokens - 1)
    return Search(source, width, limit, spec.generation)


def _explain(
    source: list[int], target: list[int], selection: Selection, engine: SentenceEngine
) -> tuple[NDArray[Any], NDArray[Any]]:
    outputs = engine.explain(source, target)
    return selection.pick(outputs), Selection().pick(outputs)
