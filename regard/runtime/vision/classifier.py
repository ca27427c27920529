"""The classifier that HTTP, the command line and Python all call."""

import asyncio
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regard.errors import InputError, ModelError, release_frames
from regard.manifest import Classification, Scores
from regard.runtime.model import Model, Result, wait_for
from regard.runtime.scheduling.lane import Errand
from regard.runtime.vision.engine import PictureEngine
from regard.runtime.vision.inputs import PictureInput, Source, read_input
from regard.runtime.vision.maps import Method, Question, draw, scale_to_unit
from regard.runtime.vision.overlay import MAX_SIDE, draw_overlay
from regard.runtime.vision.pictures import LargePictureError, Picture, prepare

FILES_AT_ONCE = 64
# Up to this size a picture decodes in a few tens of milliseconds, whatever its format.
SMALL_PIXELS = 1_000_000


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

    @property
    def spec(self) -> Classification:
        assert isinstance(self.manifest.spec, Classification)
        return self.manifest.spec

    def classify(self, picture: PictureInput, top_k: int = 5) -> list[Prediction]:
        """The `top_k` likeliest classes, best first."""
        return wait_for(self.classify_async(picture, top_k))

    def classify_batch(
        self, pictures: Sequence[PictureInput | InputError], top_k: int = 5
    ) -> list[list[Prediction] | InputError]:
        """Answers in order. A bad picture's place holds its error, and harms no other.

        An error given in place of a picture, such as an unreadable upload's, keeps its place too.
        """
        return wait_for(self.classify_batch_async(pictures, top_k))

    def classify_files(
        self, files: Sequence[Path], top_k: int = 5
    ) -> Iterator[tuple[Path, list[Prediction] | InputError]]:
        """Each file with its answer or its error, in order. Only a few are in memory at once."""
        for start in range(0, len(files), FILES_AT_ONCE):
            batch = files[start : start + FILES_AT_ONCE]
            yield from zip(batch, self.classify_batch(batch, top_k), strict=True)

    def attention(self, picture: PictureInput, **question: Any) -> AttentionMap:
        """Where the model looked. The keywords are `Question`'s fields."""
        return wait_for(self.attention_async(picture, Question(**question)))

    def overlay(
        self, picture: PictureInput, found: AttentionMap, max_side: int = MAX_SIDE
    ) -> bytes:
        """A PNG of the map over its picture."""
        return wait_for(self.overlay_async(picture, found, max_side))

    async def classify_async(self, picture: PictureInput, top_k: int = 5) -> list[Prediction]:
        _check_top_k(top_k)
        [logits] = await self._run([await self._prepare(picture)])
        return self._top(logits, top_k)

    async def classify_batch_async(
        self, pictures: Sequence[PictureInput | InputError], top_k: int = 5
    ) -> list[list[Prediction] | InputError]:
        _check_top_k(top_k)
        if isinstance(pictures, str | bytes):
            raise InputError("This call takes a list of pictures; `classify` takes one.")
        answers: dict[int, list[Prediction] | InputError] = {}
        waiting = enumerate(pictures)

        async def work() -> None:
            for n, each in waiting:
                if isinstance(each, InputError):
                    answers[n] = each
                    continue
                try:
                    answers[n] = await self.classify_async(each, top_k)
                except InputError as error:
                    release_frames(error)
                    answers[n] = error

        # Enough to keep the lanes full, and few enough that another caller's picture gets through.
        at_once = min(len(pictures), 2 * self.backend.facts.capacity)
        workers = [asyncio.create_task(work()) for _ in range(at_once)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
        return [answers[n] for n in range(len(pictures))]

    async def attention_async(self, picture: PictureInput, question: Question) -> AttentionMap:
        layers = self.spec.attention_layers
        question = question.settle(self.manifest.architecture, layers)
        index = None if question.label is None else self._label_index(question.label)
        prepared, mix = await self._prepare(picture), question.head_weights(layers)
        errand = Errand(partial(PictureEngine.explain, picture=prepared, head_weights=mix))
        [outputs] = await self._run([errand])
        logits = outputs["logits"][0].astype(np.float32)
        [prediction] = self._top(logits, 1)
        [explained] = self._name(logits, [prediction.index if index is None else index])
        cells = draw(question, explained.index, outputs, layers)
        return AttentionMap(
            self.name,
            question.method,
            prediction,
            self._covered_box(prepared, outputs["rollout"].shape),
            scale_to_unit(cells).round(6).tolist(),
            (float(cells.min()), float(cells.max())),
            explained if question.method == "class" else None,
            question.layer,
            question.head,
        )

    async def overlay_async(
        self, picture: PictureInput, found: AttentionMap, max_side: int
    ) -> bytes:
        if not 1 <= max_side <= MAX_SIDE:
            raise InputError(f"size must be from 1 to {MAX_SIDE}.")
        arguments = found.map, found.box, self.spec.preprocessing, self._settings, max_side
        return await self._decoding(partial(draw_overlay, await self._read(picture), *arguments))

    async def _read(self, picture: PictureInput) -> Source:
        self._require_usable()
        return picture if isinstance(picture, bytes) else await self._off_loop(read_input, picture)

    async def _prepare(self, picture: PictureInput) -> Picture:
        job = partial(prepare, await self._read(picture), self.spec.preprocessing, self._settings)
        return await self._decoding(job)

    async def _decoding(self, job: Callable[..., Result]) -> Result:
        """On a helper thread, unless the picture's header says that it is large."""
        try:
            return await self._off_loop(partial(job, most_pixels=SMALL_PIXELS))
        except LargePictureError as large:
            pixels = large.pixels
        results: list[Result] = await self._order(
            self.backend.decode_large, "prepare", [job], pixels
        )
        return results[0]

    def _top(self, logits: NDArray[Any], top_k: int) -> list[Prediction]:
        if not math.isfinite(logits.sum()):
            raise ModelError(f"{self.name} gave scores that are not finite numbers.")
        count, worst_last = min(top_k, len(logits)), -logits
        best = worst_last.argpartition(count - 1)[:count]
        ranked = sorted(zip(worst_last.take(best).tolist(), best.tolist(), strict=True))
        return self._name(logits, [index for _, index in ranked])

    def _name(self, logits: NDArray[Any], indices: list[int]) -> list[Prediction]:
        spec = self.spec
        scores = to_scores(logits, spec.scores).take(indices).tolist()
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


def _check_top_k(top_k: int) -> None:
    if top_k < 1:
        raise InputError("top_k must be at least 1.")
