"""Runs a classifier's graphs for one model instance."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regard.manifest import Classification
from regard.runtime.devices.runner import Arrays, Runner, finite
from regard.runtime.scheduling.instance import UnbatchedTask
from regard.runtime.vision.pictures import Picture


class PictureEngine:
    def __init__(self, runner: Runner, spec: Classification) -> None:
        preprocessing, self._layers = spec.preprocessing, spec.attention_layers
        self._runner, self._device = runner, runner.device
        self._shape = preprocessing.height, preprocessing.width, 3
        self.capacity = self._device.batching.max_batch_size
        self._batch = self._device.traits.staging_memory((self.capacity, *self._shape))

    @property
    def free_slots(self) -> int:
        return self.capacity

    def advance(
        self, joining: Sequence[Picture], multi_threaded: bool
    ) -> Iterable[tuple[Picture, NDArray[Any]]]:
        self._runner.multi_threaded = multi_threaded
        return zip(joining, self._logits([picture.pixels for picture in joining]), strict=True)

    def drop(self, items: Sequence[Picture]) -> None:
        """Pictures finish in one step, so none is ever unfinished."""

    def clear(self) -> None:
        """A step leaves nothing behind."""

    def input_cost(self, measure: Callable[[Callable[[], object]], float]) -> float:
        batch = [np.zeros(self._shape, np.uint8)] * self.capacity
        return measure(lambda: self._logits(batch)) / self.capacity

    def warm_up(self) -> None:
        blank = np.zeros(self._shape, np.uint8)
        for size in self._device.warm_up_sizes(self.capacity):
            self._logits([blank] * size)
        if self._device.traits.preallocates:
            mix = np.zeros((len(self._layers), max(layer.heads for layer in self._layers)))
            self.explain(Picture(blank, (0, 0, 0, 0)), mix)

    def score(self, inputs: Arrays) -> NDArray[Any]:
        pixels = list(np.ascontiguousarray(inputs["pixels"]))
        starts = range(0, len(pixels), self.capacity)
        return np.concatenate(
            [self._logits(pixels[start : start + self.capacity]) for start in starts]
        )

    def explain(self, picture: Picture, head_weights: NDArray[Any]) -> Arrays:
        mix = head_weights.astype(self._runner.float_type)
        feeds = {"pixels": picture.pixels[None], "head_weights": mix}
        return finite(self._runner.run_eager("explain", feeds))

    def _logits(self, pixels: list[NDArray[np.uint8]]) -> NDArray[Any]:
        rows = self._device.bucket(len(pixels))
        # Rows past these keep earlier pictures. NumPy would give up the interpreter for each copy.
        staged = self._batch.data.cast("B")
        for row, each in enumerate(pixels):
            staged[row * each.size : (row + 1) * each.size] = each.data.cast("B")
        logits = self._runner.run_cached("classify", rows, {"pixels": self._batch[:rows]})["logits"]
        return logits[: len(pixels)].astype(np.float32)


@dataclass(frozen=True, eq=False)
class ExplainPicture(UnbatchedTask):
    picture: Picture
    head_weights: NDArray[Any]

    def run(self, engine: PictureEngine) -> Arrays:
        return engine.explain(self.picture, self.head_weights)
