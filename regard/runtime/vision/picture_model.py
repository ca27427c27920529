"""Brings pictures to a model, one or many at a time, whatever is asked about them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from regard.bundle import Bundle
from regard.errors import InputError, release_frames
from regard.manifest import Capability, Classification
from regard.runtime.backend import Backend
from regard.runtime.model import Model, Result
from regard.runtime.scheduling.context import RequestContext
from regard.runtime.vision.inputs import PictureInput, Source, read_input
from regard.runtime.vision.large import decode_large
from regard.runtime.vision.pictures import Decoded, OpenedPicture, Picture, fit_to_model
from regard.settings import ModelSettings

FILES_AT_ONCE = 64

PictureBatch = Sequence[PictureInput | InputError]
"""An error given in place of a picture, such as an unreadable upload's, keeps its place."""


class PictureModel(Model):
    def __init__(
        self, name: str, bundle: Bundle, settings: ModelSettings, backend: Backend
    ) -> None:
        super().__init__(name, bundle, settings, backend)
        self._large_threads = ThreadPoolExecutor(self.device.threads, f"{name}-large-pictures")
        self._capabilities = self.spec.capabilities

    @property
    def spec(self) -> Classification:
        assert isinstance(self.manifest.spec, Classification)
        return self.manifest.spec

    def _forget(self) -> None:
        self._large_threads.shutdown()

    def _require(self, *capabilities: Capability) -> None:
        for capability in capabilities:
            if capability not in self._capabilities:
                raise InputError(f"{self.name} {_why_not(capability, self.spec)}.")

    async def _answer_each(
        self, pictures: PictureBatch, answer: Callable[[PictureInput], Awaitable[Result]]
    ) -> list[Result | InputError]:
        """Answer in order. A bad picture's place holds its error, and harms no other."""
        if isinstance(pictures, str | bytes):
            raise InputError("This call takes a list of pictures; `classify` or `embed` takes one.")
        answers: dict[int, Result | InputError] = {}
        waiting = enumerate(pictures)

        async def work() -> None:
            for n, each in waiting:
                if isinstance(each, InputError):
                    answers[n] = each
                    continue
                try:
                    answers[n] = await answer(each)
                except InputError as error:
                    release_frames(error)
                    answers[n] = error

        # Enough to keep the model busy, and few enough that another caller's picture gets through.
        at_once = min(len(pictures), 2 * self.backend.info.capacity)
        workers = [asyncio.create_task(work()) for _ in range(at_once)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
        return [answers[n] for n in range(len(pictures))]

    async def _prepare(self, context: RequestContext, picture: PictureInput) -> Picture:
        return await self._decode(context, await self._read(context, picture), self._fit)

    async def _read(self, context: RequestContext, picture: PictureInput) -> Source:
        self._require_usable()
        if isinstance(picture, bytes):
            return picture
        return await self._off_loop(context, partial(read_input, picture))

    async def _decode(
        self,
        context: RequestContext,
        source: Source,
        reduce: Callable[[Decoded], Result],
        longest_side: int = 0,
    ) -> Result:
        """Decode a picture and `reduce` it, on a helper thread unless it is large."""

        def decode_if_small() -> Result | OpenedPicture:
            opened = OpenedPicture(source, self.spec.preprocessing, self._settings, longest_side)
            return opened if opened.large_pixels else reduce(opened.decode())

        outcome = await self._off_loop(context, decode_if_small)
        if not isinstance(outcome, OpenedPicture):
            return outcome
        self._require_usable()
        return await decode_large(
            lambda: reduce(outcome.decode()),
            outcome.large_pixels,
            self.backend.pixel_budget,
            self._large_threads,
            context,
        )

    def _fit(self, decoded: Decoded) -> Picture:
        return fit_to_model(decoded, self.spec.preprocessing)


def answer_files(
    files: Sequence[Path], answer_batch: Callable[[Sequence[Path]], list[Result]]
) -> Iterator[tuple[Path, Result]]:
    """Yield each file with its answer, and keep only a few in memory at once."""
    for start in range(0, len(files), FILES_AT_ONCE):
        batch = files[start : start + FILES_AT_ONCE]
        yield from zip(batch, answer_batch(batch), strict=True)


def _why_not(capability: Capability, spec: Classification) -> str:
    if capability == "classify":
        return "has no classification head, so it has no classes and only embeds"
    if capability == "attention":
        return "was exported through torch.onnx, so it has no attention maps"
    if spec.attention_layers:
        return "was exported before regard gave embeddings; export it again"
    return "gives no embeddings, since its logits do not come straight from a linear layer"
