"""Runs a picture model's graphs for one model instance."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regard.manifest import Classification
from regard.runtime.devices.buffers import Buffer
from regard.runtime.devices.runner import Arrays, Runner, State, finite
from regard.runtime.scheduling.instance import UnbatchedTask
from regard.runtime.vision.pictures import Picture


@dataclass(frozen=True, eq=False)
class ForwardPicture:
    """A picture for the `classify` graph, with the names of the outputs that its caller wants."""

    pixels: NDArray[np.uint8]
    outputs: Sequence[str]


class PictureEngine:
    """One graph gives logits and embeddings, so both kinds of request share a batch."""

    def __init__(self, runner: Runner, spec: Classification) -> None:
        preprocessing, self._layers = spec.preprocessing, spec.attention_layers
        self._runner, self._device = runner, runner.device
        self._shape = preprocessing.height, preprocessing.width, 3
        self.capacity = self._device.batching.max_batch_size
        self._batch = self._device.traits.staging_memory((self.capacity, *self._shape))
        self._main_output = "logits" if spec.labels else "embedding"
        self._embedding_size = spec.embedding_size

    @property
    def free_slots(self) -> int:
        return self.capacity

    def advance(
        self, joining: Sequence[ForwardPicture], multi_threaded: bool
    ) -> Iterable[tuple[ForwardPicture, Arrays]]:
        self._runner.multi_threaded = multi_threaded
        wanted = {name for each in joining for name in each.outputs}
        outputs = self._forward([each.pixels for each in joining], wanted)
        return [
            (each, {name: outputs[name][row] for name in each.outputs})
            for row, each in enumerate(joining)
        ]

    def drop(self, items: Sequence[ForwardPicture]) -> None:
        """Pictures finish in one step, so none is ever unfinished."""

    def clear(self) -> None:
        """A step leaves nothing behind."""

    def input_cost(self, measure: Callable[[Callable[[], object]], float]) -> float:
        batch = [np.zeros(self._shape, np.uint8)] * self.capacity
        return measure(lambda: self._forward(batch, [self._main_output])) / self.capacity

    def warm_up(self) -> None:
        blank = np.zeros(self._shape, np.uint8)
        for size in self._device.warm_up_sizes(self.capacity):
            self._forward([blank] * size, [self._main_output])
        if self._device.traits.preallocates and self._layers:
            mix = np.zeros((len(self._layers), max(layer.heads for layer in self._layers)))
            self.explain(Picture(blank, (0, 0, 0, 0)), mix)

    def score(self, inputs: Arrays, output: str | None = None) -> NDArray[Any]:
        """Compute one output for all the `pixels`: by default the logits, if there is a head."""
        pixels, output = list(np.ascontiguousarray(inputs["pixels"])), output or self._main_output
        batches = (pixels[n : n + self.capacity] for n in range(0, len(pixels), self.capacity))
        return np.concatenate([self._forward(batch, [output])[output] for batch in batches])

    def explain(self, picture: Picture, head_weights: NDArray[Any]) -> Arrays:
        mix = head_weights.astype(self._runner.float_type)
        feeds = {"pixels": picture.pixels[None], "head_weights": mix}
        return finite(self._runner.run_eager("explain", feeds))

    def _forward(self, pixels: list[NDArray[np.uint8]], wanted: Collection[str]) -> Arrays:
        count, rows = len(pixels), self._device.bucket(len(pixels))
        feeds = {"pixels": self._gather(pixels, rows)}
        outputs = dict(self._runner.run_cached("classify", rows, feeds, self._device_outputs))
        if "embedding" in wanted:
            outputs["embedding"] = self._embeddings.read((count, self._embedding_size))
        return {name: outputs[name][:count].astype(np.float32) for name in wanted}

    def _gather(self, pixels: list[NDArray[np.uint8]], rows: int) -> NDArray[np.uint8]:
        if self.capacity == 1:
            return pixels[0][None]
        # Rows past these keep earlier pictures. NumPy would give up the interpreter for each copy.
        staged = self._batch.data.cast("B")
        for row, each in enumerate(pixels):
            staged[row * each.size : (row + 1) * each.size] = each.data.cast("B")
        return self._batch[:rows]

    @cached_property
    def _embeddings(self) -> Buffer:
        """Embeddings stay on the device unless they are wanted, so classifying copies none.

        The first run allocates this, once its session has shown that the device works.
        """
        return Buffer(self._device, self._runner.float_type, self.capacity * self._embedding_size)

    def _device_outputs(self, rows: int) -> State:
        if not self._embedding_size:
            return {}
        return {"embedding": self._embeddings.view((rows, self._embedding_size))}


@dataclass(frozen=True, eq=False)
class ExplainPicture(UnbatchedTask):
    picture: Picture
    head_weights: NDArray[Any]

    def run(self, engine: PictureEngine) -> Arrays:
        return engine.explain(self.picture, self.head_weights)
