"""Turns a picture's logits into named classes with scores."""

from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from regard.errors import InputError
from regard.manifest import Classification, Scores


@dataclass(frozen=True)
class Prediction:
    label: str
    score: float
    index: int


@dataclass(frozen=True)
class Ranking:
    """How many classes a caller wants, and what turns their logits into scores."""

    top_k: int
    function_to_apply: Scores | None = None

    def __post_init__(self) -> None:
        if self.top_k < 1:
            raise InputError("top_k must be at least 1.")
        if self.function_to_apply and self.function_to_apply not in get_args(Scores):
            raise InputError("function_to_apply must be softmax, sigmoid or none.")

    def best(self, logits: NDArray[Any], spec: Classification) -> list[Prediction]:
        """Return the likeliest classes, best first."""
        count, worst_last = min(self.top_k, len(logits)), -logits
        best = worst_last.argpartition(count - 1)[:count]
        ranked = sorted(zip(worst_last.take(best).tolist(), best.tolist(), strict=True))
        return name_classes(logits, [index for _, index in ranked], spec, self.function_to_apply)


def name_classes(
    logits: NDArray[Any], indices: list[int], spec: Classification, function: Scores | None = None
) -> list[Prediction]:
    """Give the classes at these indices their labels and scores."""
    scores = to_scores(logits, function or spec.scores).take(indices).tolist()
    return [Prediction(spec.labels[n], x, n) for n, x in zip(indices, scores, strict=True)]


def to_scores(logits: NDArray[Any], scores: Scores) -> NDArray[Any]:
    if scores == "none":
        return logits
    if scores == "sigmoid":
        return np.asarray(np.exp(-np.logaddexp(0, -logits)))
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))
