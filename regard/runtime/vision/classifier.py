"""The classifier that HTTP, the command line and Python all call."""

import asyncio
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from regard.bundle import Bundle
from regard.errors import InputError, ModelError, release_frames
from regard.manifest import Classification, Scores
from regard.runtime.backend import Backend
from regard.runtime.model import Model, Result, wait_for
from regard.runtime.scheduling.context import RequestContext
from regard.runtime.vision.engine import ExplainPicture
from regard.runtime.vision.inputs import PictureInput, Source, read_input
from regard.runtime.vision.large import decode_large
from regard.runtime.vision.maps import Method, Question, draw, scale_to_unit
from regard.runtime.vision.overlay import MAX_SIDE, draw_overlay, has_enough_pixels, make_backdrop
from regard.runtime.vision.pictures import Decoded, OpenedPicture, Picture, fit_to_model
from regard.settings import ModelSettings

FILES_AT_ONCE = 64


@dataclass(frozen=True)
class Prediction:
    label: str
    score: float
    index: int


@dataclass(frozen=True)
class AttentionMap:
    model: str
    method: Method | None
    prediction: Prediction
    box: tuple[int, int, int, int]
    """Left, top, right and bottom of what the model saw, in the upright picture's pixels."""
    map: list[list[float]]
    range: tuple[float, float]
    """The values that the map's 0 and 1 stand for."""
    explained: Prediction | None
    """The class whose evidence it shows."""
    layer: int | None
    head: int | None


def to_scores(logits: NDArray[Any], scores: Scores) -> NDArray[Any]:
    if scores == "none":
        return logits
    if scores == "sigmoid":
        return np.asarray(np.exp(-np.logaddexp(0, -logits)))
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


class Classifier(Model):
    """A picture is a file's bytes, a path, an open file, a Pillow image or an array."""

    def __init__(
        self, name: str, bundle: Bundle, settings: ModelSettings, backend: Backend
    ) -> None:
        super().__init__(name, bundle, settings, backend)
        self._large_threads = ThreadPoolExecutor(self.device.threads, f"{name}-large-pictures")

    @property
    def spec(self) -> Classification:
        assert isinstance(self.manifest.spec, Classification)
        return self.manifest.spec

    def classify(
        self, picture: PictureInput, top_k: int = 5, function_to_apply: Scores | None = None
    ) -> list[Prediction]:
        """Find the `top_k` likeliest classes, best first.

        `function_to_apply` turns logits into scores; by default the checkpoint's config decides.
        """
        return wait_for(self.classify_async(picture, top_k, function_to_apply))

    def classify_batch(
        self,
        pictures: Sequence[PictureInput | InputError],
        top_k: int = 5,
        function_to_apply: Scores | None = None,
    ) -> list[list[Prediction] | InputError]:
        """Answer in order. A bad picture's place holds its error, and harms no other.

        An error given in place of a picture, such as an unreadable upload's, keeps its place too.
        """
        return wait_for(self.classify_batch_async(pictures, top_k, function_to_apply))

    def classify_files(
        self, files: Sequence[Path], top_k: int = 5
    ) -> Iterator[tuple[Path, list[Prediction] | InputError]]:
        """Yield each file with its answer or its error. Only a few are in memory at once."""
        for start in range(0, len(files), FILES_AT_ONCE):
            batch = files[start : start + FILES_AT_ONCE]
            yield from zip(batch, self.classify_batch(batch, top_k), strict=True)

    def attention(self, picture: PictureInput, **question: Any) -> AttentionMap:
        """Show where the model looked. The keywords are `Question`'s fields."""
        return wait_for(self.attention_async(picture, Question(**question)))

    def overlay(
        self, picture: PictureInput, found: AttentionMap, max_side: int = MAX_SIDE
    ) -> bytes:
        """Draw the map over its picture, as a PNG."""
        return wait_for(self.overlay_async(picture, found, max_side))

    async def classify_async(
        self,
        picture: PictureInput,
        top_k: int = 5,
        function_to_apply: Scores | None = None,
        context: RequestContext | None = None,
    ) -> list[Prediction]:
        _check_options(top_k, function_to_apply)
        context = context or RequestContext()
        prepared = await self._decode(context, await self._read(context, picture), self._fit)
        [logits] = await self._run(context, [prepared])
        return self._top(logits, top_k, function_to_apply)

    async def classify_batch_async(
        self,
        pictures: Sequence[PictureInput | InputError],
        top_k: int = 5,
        function_to_apply: Scores | None = None,
        context: RequestContext | None = None,
    ) -> list[list[Prediction] | InputError]:
        _check_options(top_k, function_to_apply)
        if isinstance(pictures, str | bytes):
            raise InputError("This call takes a list of pictures; `classify` takes one.")
        answers: dict[int, list[Prediction] | InputError] = {}
        waiting, context = enumerate(pictures), context or RequestContext()

        async def work() -> None:
            for n, each in waiting:
                if isinstance(each, InputError):
                    answers[n] = each
                    continue
                try:
                    answers[n] = await self.classify_async(each, top_k, function_to_apply, context)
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

    async def attention_async(
        self, picture: PictureInput, question: Question, context: RequestContext | None = None
    ) -> AttentionMap:
        question, context = self._settle(question), context or RequestContext()
        prepared = await self._decode(context, await self._read(context, picture), self._fit)
        return await self._explain(context, prepared, question)

    async def draw_attention_async(
        self, picture: PictureInput, question: Question, max_side: int, context: RequestContext
    ) -> bytes:
        """Do what `attention` and `overlay` do together, and decode the picture only once."""
        question, source = self._settle(question), await self._read(context, picture)

        def fit_and_shrink(decoded: Decoded) -> tuple[Picture, Decoded | None]:
            if has_enough_pixels(decoded, max_side):
                return self._fit(decoded), make_backdrop(decoded, max_side)
            return self._fit(decoded), None  # a large JPEG, which the model takes scaled down

        prepared, backdrop = await self._decode(context, source, fit_and_shrink)
        found = await self._explain(context, prepared, question)
        backdrop = backdrop or await self._backdrop(context, source, max_side)
        return await self._off_loop(context, partial(draw_overlay, backdrop, found.map, found.box))

    async def overlay_async(
        self, picture: PictureInput, found: AttentionMap, max_side: int
    ) -> bytes:
        if not 1 <= max_side <= MAX_SIDE:
            raise InputError(f"size must be from 1 to {MAX_SIDE}.")
        context = RequestContext()
        backdrop = await self._backdrop(context, await self._read(context, picture), max_side)
        return await self._off_loop(context, partial(draw_overlay, backdrop, found.map, found.box))

    def _forget(self) -> None:
        self._large_threads.shutdown()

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

    async def _backdrop(self, context: RequestContext, source: Source, max_side: int) -> Decoded:
        shrink = partial(make_backdrop, max_side=max_side)
        return await self._decode(context, source, shrink, max_side)

    def _settle(self, question: Question) -> Question:
        question = question.settle(self.manifest.architecture, self.spec.attention_layers)
        if question.label is None:
            return question
        return replace(question, label=self._label_index(question.label))

    async def _explain(
        self, context: RequestContext, picture: Picture, question: Question
    ) -> AttentionMap:
        layers = self.spec.attention_layers
        task = ExplainPicture(picture, question.head_weights(layers))
        [outputs] = await self._run(context, [task])
        logits = outputs["logits"][0].astype(np.float32)
        [prediction] = self._top(logits, 1)
        index = prediction.index if question.label is None else int(question.label)
        [explained] = self._name(logits, [index])
        cells = draw(question, index, outputs, layers)
        return AttentionMap(
            self.name,
            question.method,
            prediction,
            self._covered_box(picture, outputs["rollout"].shape),
            scale_to_unit(cells).round(6).tolist(),
            (float(cells.min()), float(cells.max())),
            explained if question.method == "class" else None,
            question.layer,
            question.head,
        )

    def _top(
        self, logits: NDArray[Any], top_k: int, function: Scores | None = None
    ) -> list[Prediction]:
        if not math.isfinite(logits.sum()):
            raise ModelError(f"{self.name} gave scores that are not finite numbers.")
        count, worst_last = min(top_k, len(logits)), -logits
        best = worst_last.argpartition(count - 1)[:count]
        ranked = sorted(zip(worst_last.take(best).tolist(), best.tolist(), strict=True))
        return self._name(logits, [index for _, index in ranked], function)

    def _name(
        self, logits: NDArray[Any], indices: list[int], function: Scores | None = None
    ) -> list[Prediction]:
        spec = self.spec
        scores = to_scores(logits, function or spec.scores).take(indices).tolist()
        return [Prediction(spec.labels[n], x, n) for n, x in zip(indices, scores, strict=True)]

    def _covered_box(self, picture: Picture, grid: Sequence[int]) -> tuple[int, int, int, int]:
        """A model may leave out the last pixels, where they fill no whole patch."""
        left, top, right, bottom = picture.box
        down, across = (
            min(cells * self.spec.patch_size / pixels, 1)
            for cells, pixels in zip(grid, picture.pixels.shape, strict=False)
        )
        right, bottom = left + (right - left) * across, top + (bottom - top) * down
        return round(left), round(top), round(right), round(bottom)

    def _label_index(self, label: int | str) -> int:
        labels = self.spec.labels
        if isinstance(label, str) and label in labels:
            return labels.index(label)
        if str(label) in map(str, range(len(labels))):
            return int(label)
        raise InputError(f"label must be a class's name, or an index below {len(labels)}.")


def _check_options(top_k: int, function_to_apply: Scores | None) -> None:
    if top_k < 1:
        raise InputError("top_k must be at least 1.")
    if function_to_apply and function_to_apply not in get_args(Scores):
        raise InputError("function_to_apply must be softmax, sigmoid or none.")
