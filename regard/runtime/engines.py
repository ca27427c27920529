"""Picks the engine that runs a bundle's graphs."""

from collections.abc import Callable
from typing import Any, Protocol

from numpy.typing import NDArray

from regard.manifest import Classification, Translation
from regard.runtime.decoding.engine import SentenceEngine
from regard.runtime.devices.runner import Arrays, Runner
from regard.runtime.scheduling.instance import Engine
from regard.runtime.vision.engine import PictureEngine


class ModelEngine(Engine, Protocol):
    capacity: int
    """The most rows that a step has."""

    def warm_up(self) -> None:
        """Run every shape that the device must capture."""

    def score(self, inputs: Arrays) -> NDArray[Any]:
        """Compute the logits, or with no head the embeddings, for inputs in the golden form."""

    def input_cost(self, measure: Callable[[Callable[[], object]], float]) -> float:
        """Estimate what a usual input costs a busy instance, given a way to measure a call."""


def make_engine(runner: Runner, spec: Classification | Translation) -> ModelEngine:
    if isinstance(spec, Classification):
        return PictureEngine(runner, spec)
    return SentenceEngine(runner, spec)
