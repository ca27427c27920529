"""The translator that HTTP, the command line and Python all call."""

import asyncio
import contextlib
import gc
import warnings
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from functools import partial
from typing import Any

from regard.bundle import Bundle
from regard.errors import InputError, LimitError
from regard.manifest import Translation
from regard.runtime.backend import Backend
from regard.runtime.model import Model, wait_for
from regard.runtime.scheduling.context import RequestContext
from regard.runtime.text.detection import Detection
from regard.runtime.text.languages import AUTO
from regard.runtime.translation import pipeline
from regard.runtime.translation.alignment import Kind, Selection
from regard.runtime.translation.assembly import Finished, Translated
from regard.runtime.translation.codec import Codec, SentenceCodec, Vocabulary
from regard.runtime.translation.decoder import Compute, Decoder
from regard.runtime.translation.job import Job, Options
from regard.settings import ModelSettings

# The answer has a number for every pair of words in a sentence.
MAX_EXPLAINED_CHARACTERS = 100_000
# In a larger burst, even brief jobs would together hold up the event loop.
MOST_JOBS_ON_LOOP = 48
# One may be down to a few retries, while two keep the decoder busy.
CHUNKS_AT_ONCE = 3
# In full batches, a rare sentence that needs every remedy would take many times this long.
OVERDUE_S = 4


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
        """Translate each text. A doubt about a sentence becomes a Python warning."""
        results = self.translate_in_detail(texts, target, source, **options)
        for warning in (warning for result in results for warning in result.warnings):
            warnings.warn(warning, stacklevel=2)
        return [result.text for result in results]

    def translate_in_detail(
        self, texts: Sequence[str], target: str, source: str = AUTO, **options: Any
    ) -> list[Translated]:
        """Return each translation with its alternatives, its warnings and its detected language."""
        return wait_for(self.translate_async(texts, Options(target, source, **options)))

    def stream(
        self, text: str, target: str, source: str = AUTO, **options: Any
    ) -> Iterator[Translated]:
        """Yield each sentence as soon as it is ready, in order. Their texts join to the whole."""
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

    async def translate_async(
        self,
        texts: Sequence[str],
        options: Options,
        context: RequestContext | None = None,
        detected: Detection | None = None,
    ) -> list[Translated]:
        """`detected` is a lone text's language, where the caller has found it already."""
        return await self._translate(self._job(texts, options, None, detected), context)

    async def attention_async(
        self,
        text: str,
        options: Options,
        selection: Selection,
        context: RequestContext | None = None,
        detected: Detection | None = None,
    ) -> Translated:
        selection.check(self.spec)
        if len(text) > MAX_EXPLAINED_CHARACTERS:
            raise LimitError(f"Attention has a limit of {MAX_EXPLAINED_CHARACTERS} characters.")
        [result] = await self._translate(self._job([text], options, selection, detected), context)
        return result

    async def stream_async(
        self,
        text: str,
        options: Options,
        context: RequestContext | None = None,
        detected: Detection | None = None,
    ) -> AsyncGenerator[Translated]:
        job, context = self._job([text], options, None, detected), context or RequestContext()
        async with contextlib.aclosing(self._work(job, context, 1)) as chunks:
            async for _ in chunks:
                for sentence in await self._collect(job, context, job.drain):
                    yield sentence

    @property
    def _chunk_size(self) -> int:
        return 2 * self.backend.info.capacity

    def _forget(self) -> None:
        self._codecs.clear()
        gc.collect()  # a tokenizer's caches point back at it

    def _job(
        self,
        texts: Sequence[str],
        options: Options,
        selection: Selection | None,
        detected: Detection | None = None,
    ) -> Job:
        self._require_usable()
        if isinstance(texts, str):  # each of its characters would pass for a text
            raise InputError("This call takes a list of texts; `translate` takes one.")
        bare, by_sentence = self._codecs
        codec = bare if options.format == "raw" else by_sentence
        return Job(texts, options, selection, codec, self.spec, detected)

    async def _translate(self, job: Job, context: RequestContext | None) -> list[Translated]:
        context = context or RequestContext()
        async for _ in self._work(job, context, self._chunk_size):
            pass
        return await self._collect(job, context, job.results)

    async def _collect(
        self, job: Job, context: RequestContext, assemble: Callable[[], list[Translated]]
    ) -> list[Translated]:
        results = assemble() if job.brief else await self._off_loop(context, assemble)
        context.warnings += sum(len(each.warnings) for each in results)
        return results

    async def _work(self, job: Job, context: RequestContext, size: int) -> AsyncGenerator[None]:
        """Translate in chunks that double from `size`, and pause whenever one is accepted.

        A few are under way at once, so the decoder's rows stay full while memory stays flat.
        """
        calm = len(self._under_way) < MOST_JOBS_ON_LOOP
        compute: Compute = partial(self._on_loop if job.brief and calm else self._off_loop, context)

        async def run(items: Sequence[Any], slots_each: int, follows_up: bool) -> list[Any]:
            overdue = job.brief and follows_up and context.stages["model"].seconds > OVERDUE_S
            return await self._run(context, items, slots_each, follows_up, overdue)

        decoder = Decoder(job.codec, run, compute)
        running: deque[asyncio.Task[list[Finished]]] = deque()
        self._under_way.add(job)
        try:
            while running or not job.exhausted:
                while len(running) < CHUNKS_AT_ONCE and not job.exhausted:
                    prompts = await compute(partial(job.take, size))
                    work = pipeline.translate(decoder, job, prompts, self._settings.fallback)
                    running.append(asyncio.create_task(work))
                    size = min(2 * size, self._chunk_size)
                finished = await running.popleft()
                await compute(partial(job.accept, finished, job.exhausted and not running))
                yield
        finally:
            self._under_way.discard(job)
            for task in running:
                task.cancel()
