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
from regard.runtime.runner import Arrays, Runner
from regard.runtime.vision import maps
from regard.runtime.vision.engine import PictureEngine
from regard.runtime.vision.pictures import Picture, prepare

Method = Literal["rollout", "class"]
METHODS: dict[str, Method] = {"vit": "rollout", "swin": "class"}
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
    method: Method
    prediction: Prediction
    box: tuple[int, int, int, int]
    """Left, top, right and bottom of what the model saw, in the upright picture's pixels."""
    map: list[list[float]]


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

    def attention(self, picture: bytes, label: int | str | None = None) -> AttentionMap:
        """Where the model looked: rollout for ViT, and the evidence for `label` for Swin."""
        return wait_for(self.attention_async(picture, label))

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

    async def attention_async(self, picture: bytes, label: int | str | None = None) -> AttentionMap:
        method = METHODS[self.manifest.architecture]
        index = None if label is None else self._label_index(label)
        with self._admit(1):
            prepared = await self._prepare(picture)
            # The prediction comes from the fast graph, so that it is exactly `classify`'s.
            errand = Errand(lambda engine: engine.explain(prepared))
            logits, outputs = await self._run([prepared, errand])
        [prediction] = self._top(logits, 1)
        index = prediction.index if index is None else index
        cells = _draw(method, outputs, index, self.manifest.config)
        return AttentionMap(self.name, method, prediction, prepared.box, cells.round(4).tolist())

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
        scores, count = probabilities(logits, self.spec.scores), min(top_k, len(logits))
        best = np.argpartition(-logits, count - 1)[:count].tolist()
        best.sort(key=lambda index: (-logits[index], index))
        return [Prediction(self.spec.labels[index], float(scores[index]), index) for index in best]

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


def _draw(
    method: Method, outputs: Arrays, index: int, config: dict[str, Any]
) -> NDArray[np.float64]:
    evidence = outputs["patch_logits"][0, :, :, index]
    if method == "class":
        return maps.scale_to_unit(evidence)
    layers = [value[0] for name, value in outputs.items() if name.startswith("mean_attention_")]
    return maps.scale_to_unit(
        maps.rollout(layers, config["leading_tokens"], config["head_tokens"]).reshape(
            evidence.shape
        )
    )
