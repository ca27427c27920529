"""The translator that HTTP, the command line and Python all call."""

import asyncio
import contextlib
import gc
import warnings
from collections import deque
from collections.abc import AsyncGenerator, Iterator, Sequence
from typing import Any

from regard.bundle import Bundle
from regard.errors import InputError, LimitError
from regard.manifest import Translation
from regard.runtime.backend import Backend
from regard.runtime.model import Model, wait_for
from regard.runtime.text.languages import AUTO
from regard.runtime.translation import pipeline
from regard.runtime.translation.alignment import Kind, Selection
from regard.runtime.translation.assembly import Finished, Translated
from regard.runtime.translation.codec import Codec, SentenceCodec, Vocabulary
from regard.runtime.translation.decoder import Decoder
from regard.runtime.translation.job import Job, Options
from regard.settings import ModelSettings

# The answer has a number for every pair of words in a sentence.
MAX_EXPLAINED_CHARACTERS = 100_000
# In a larger burst, even brief jobs would together hold up the event loop.
MOST_JOBS_ON_LOOP = 48
# One may be down to a few retries, while two keep the decoder busy.
CHUNKS_AT_ONCE = 3


class Translator(Model):
    """Each call takes a `target`, a `source`, and the other fields of `Options` as keywords."""

    # So that a few long documents, being read, leave a thread for a short one.
    spare_helpers = 4

    def __init__(
        self, name: str, bundle: Bundle, settings: ModelSettings, backend: Backend
    ) -> None:
        super().__init__(name, bundle, settings, backend)
        vocabulary = Vocabulary.of(bundle, self.spec)
        self._codecs = [kind(vocabulary, self.spec) for kind in (Codec, SentenceCodec)]
        self._under_way: set[Job] = set()

    @property
    def spec(self) -> Translation:
        assert isinstance(self.manifest.spec, Translation)
        return self.manifest.spec

    def translate(self, text: str, target: str, source: str = AUTO, **options: Any) -> str:
        """Translate sentence by sentence, and keep the text's layout."""
        return self.translate_batch([text], target, source, **options)[0]

    def translate_batch(
        self, texts: Sequence[str], target: str, source: str = AUTO, **options: Any
    ) -> list[str]:
        """A translation for each text. A doubt about a sentence becomes a Python warning."""
        results = self.translate_in_detail(texts, target, source, **options)
        for warning in (warning for result in results for warning in result.warnings):
            warnings.warn(warning, stacklevel=2)
        return [result.text for result in results]

    def translate_in_detail(
        self, texts: Sequence[str], target: str, source: str = AUTO, **options: Any
    ) -> list[Translated]:
        """Each translation with its alternatives, its warnings and its detected language."""
        return wait_for(self.translate_async(texts, Options(target, source, **options)))

    def stream(
        self, text: str, target: str, source: str = AUTO, **options: Any
    ) -> Iterator[Translated]:
        """Each sentence as soon as it is ready, in order. Their texts join to the whole."""
        sentences = self.stream_async(text, Options(target, source, **options))

        async def advance() -> Translated | None:
            return await anext(sentences, None)

        yield from iter(lambda: wait_for(advance()), None)

    def attention(
        self,
        text: str,
        target: str,
        source: str = AUTO,
        *,
        kind: Kind = "cross",
        layer: int | None = None,
        head: int | None = None,
        **options: Any,
    ) -> Translated:
        """Translate, and show in `sentences` what each word drew on."""
        chosen = Options(target, source, **options)
        return wait_for(self.attention_async(text, chosen, Selection(kind, layer, head)))

    async def translate_async(self, texts: Sequence[str], options: Options) -> list[Translated]:
        return await self._translate(texts, options, None)

    async def attention_async(
        self, text: str, options: Options, selection: Selection
    ) -> Translated:
        selection.check(self.spec)
        if len(text) > MAX_EXPLAINED_CHARACTERS:
            raise LimitError(f"Attention has a limit of {MAX_EXPLAINED_CHARACTERS} characters.")
        return (await self._translate([text], options, selection))[0]

    async def stream_async(self, text: str, options: Options) -> AsyncGenerator[Translated]:
        job = self._job([text], options, None)
        async with contextlib.aclosing(self._work(job, 1)) as chunks:
            async for _ in chunks:
                for sentence in job.drain() if job.brief else await self._off_loop(job.drain):
                    yield sentence

    @property
    def _chunk_size(self) -> int:
        return 2 * self.backend.facts.capacity

    def _forget(self) -> None:
        self._codecs.clear()
        gc.collect()  # a tokenizer's caches point back at it

    def _job(self, texts: Sequence[str], options: Options, selection: Selection | None) -> Job:
        self._require_usable()
        if isinstance(texts, str):  # each of its characters would pass for a text
            raise InputError("This call takes a list of texts; `translate` takes one.")
        bare, by_sentence = self._codecs
        codec = bare if options.format == "raw" else by_sentence
        return Job(texts, options, selection, codec, self.spec)

    async def _translate(
        self, texts: Sequence[str], options: Options, selection: Selection | None
    ) -> list[Translated]:
        job = self._job(texts, options, selection)
        async for _ in self._work(job, self._chunk_size):
            pass
        return job.results() if job.brief else await self._off_loop(job.results)

    async def _work(self, job: Job, size: int) -> AsyncGenerator[None]:
        """Translate in chunks that double from `size`, and pause whenever one is accepted.

        A few are under way at once, so the decoder's rows stay full while memory stays flat.
        """
        calm = len(self._under_way) < MOST_JOBS_ON_LOOP
        compute = self._on_loop if job.brief and calm else self._off_loop
        decoder, fallback = Decoder(job.codec, self._run, compute), self._settings.fallback
        running: deque[asyncio.Task[list[Finished]]] = deque()
        self._under_way.add(job)
        try:
            while running or not job.exhausted:
                while len(running) < CHUNKS_AT_ONCE and not job.exhausted:
                    prompts = await compute(job.take, size)
                    work = pipeline.translate(decoder, job, prompts, fallback)
                    running.append(asyncio.create_task(work))
                    size = min(2 * size, self._chunk_size)
                finished = await running.popleft()
                await compute(job.accept, finished, job.exhausted and not running)
                yield
        finally:
            self._under_way.discard(job)
            for task in running:
                task.cancel()
