"""The classifier that HTTP, the command line and Python all call."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from regard.errors import InputError, ModelError
from regard.manifest import Classification
from regard.runtime.lanes import Errand
from regard.runtime.model import Model, wait_for
from regard.runtime.runner import Runner
from regard.runtime.vision.engine import PictureEngine
from regard.runtime.vision.maps import Method, Question, draw, scale_to_unit
from regard.runtime.vision.overlay import MAX_SIDE, draw_overlay
from regard.runtime.vision.pictures import Picture, prepare

# Up to this many cost the event loop less than handing them to a thread would.
INLINE_PREDICTIONS = 100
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


def probabilities(logits: NDArray[Any], scores: Literal["softmax", "sigmoid"]) -> NDArray[Any]:
    if scores == "sigmoid":
        return np.asarray(np.exp(-np.logaddexp(0, -logits)))
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


class Classifier(Model):
    """Pictures are the bytes of their files."""

    @property
    def spec(self) -> Classification:
        assert isinstance(self.manifest.spec, Classification)
        return self.manifest.spec

    def classify(self, picture: bytes, top_k: int = 5) -> list[Prediction]:
        """The `top_k` likeliest classes, best first."""
        return wait_for(self.classify_async(picture, top_k))

    def classify_batch(
        self, pictures: Sequence[bytes | InputError], top_k: int = 5
    ) -> list[list[Prediction] | InputError]:
        """Answers in order. A bad picture's place holds its error, and harms no other.

        An error given in place of a picture, such as an unreadable file's, keeps its place too.
        """
        return wait_for(self.classify_batch_async(pictures, top_k))

    def classify_files(
        self, files: Sequence[Path], top_k: int = 5
    ) -> Iterator[tuple[Path, list[Prediction] | InputError]]:
        """Each file with its answer or its error, in order. Only a few are in memory at once."""
        for start in range(0, len(files), FILES_AT_ONCE):
            batch = files[start : start + FILES_AT_ONCE]
            yield from zip(batch, self.classify_batch(list(map(_read, batch)), top_k), strict=True)

    def attention(self, picture: bytes, **question: Any) -> AttentionMap:
        """Where the model looked. The keywords are `Question`'s fields."""
        return wait_for(self.attention_async(picture, Question(**question)))

    def overlay(self, picture: bytes, found: AttentionMap, max_side: int = MAX_SIDE) -> bytes:
        """A PNG of the map over its picture."""
        return wait_for(self.overlay_async(picture, found, max_side))

    async def classify_async(self, picture: bytes, top_k: int = 5) -> list[Prediction]:
        [answer] = await self.classify_batch_async([picture], top_k)
        if isinstance(answer, InputError):
            raise answer
        return answer

    async def classify_batch_async(
        self, pictures: Sequence[bytes | InputError], top_k: int = 5
    ) -> list[list[Prediction] | InputError]:
        if top_k < 1:
            raise InputError("top_k must be at least 1.")
        with self._admit(sum(not isinstance(each, InputError) for each in pictures)):
            prepared = await asyncio.gather(*map(self._prepare_or_error, pictures))
            logits = iter(await self._run([each for each in prepared if isinstance(each, Picture)]))

        def finish() -> list[list[Prediction] | InputError]:
            return [
                self._top(next(logits), top_k) if isinstance(each, Picture) else each
                for each in prepared
            ]

        few = len(pictures) * top_k <= INLINE_PREDICTIONS
        return finish() if few else await self._off_loop(finish)

    async def attention_async(self, picture: bytes, question: Question) -> AttentionMap:
        layers = self.spec.attention_layers
        question = question.settle(self.manifest.architecture, layers)
        index = None if question.label is None else self._label_index(question.label)
        with self._admit(1):
            prepared = await self._prepare(picture)
            errand = Errand(lambda engine: engine.explain(prepared, question.head_weights(layers)))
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

    async def overlay_async(self, picture: bytes, found: AttentionMap, max_side: int) -> bytes:
        if not 1 <= max_side <= MAX_SIDE:
            raise InputError(f"size must be from 1 to {MAX_SIDE}.")
        arguments = found.map, found.box, self.spec.preprocessing, self._settings, max_side
        with self._admit(1):
            return await self._off_loop(draw_overlay, picture, *arguments)

    def _make_engine(self, runner: Runner) -> PictureEngine:
        return PictureEngine(runner, self.spec.preprocessing)

    async def _prepare(self, picture: bytes) -> Picture:
        return await self._off_loop(prepare, picture, self.spec.preprocessing, self._settings)

    async def _prepare_or_error(self, picture: bytes | InputError) -> Picture | InputError:
        if isinstance(picture, InputError):
            return picture
        try:
            return await self._prepare(picture)
        except InputError as error:
            return error

    def _top(self, logits: NDArray[Any], top_k: int) -> list[Prediction]:
        if not np.isfinite(logits).all():
            raise ModelError(f"{self.name} gave scores that are not finite numbers.")
        count = min(top_k, len(logits))
        best = np.argpartition(-logits, count - 1)[:count].tolist()
        return self._name(logits, sorted(best, key=lambda index: (-logits[index], index)))

    def _name(self, logits: NDArray[Any], indices: Sequence[int]) -> list[Prediction]:
        scores = probabilities(logits, self.spec.scores)
        return [Prediction(self.spec.labels[each], float(scores[each]), each) for each in indices]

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


def _read(file: Path) -> bytes | InputError:
    try:
        return file.read_bytes()
    except OSError as error:
        return InputError(f"The file cannot be read: {error.strerror}.")
