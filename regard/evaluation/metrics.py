"""The figures that heads are measured by. Each is None where the data leaves it undefined."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


class Counts(NamedTuple):
    """How many pictures have a class, how many were given it, and how many of those rightly."""

    actual: int
    predicted: int
    correct: int

    @classmethod
    def of(cls, actual: Flags, predicted: Flags) -> "Counts":
        return cls(int(actual.sum()), int(predicted.sum()), int((actual & predicted).sum()))

    @property
    def precision(self) -> float | None:
        return _percent(self.correct, self.predicted)

    @property
    def recall(self) -> float | None:
        return _percent(self.correct, self.actual)

    @property
    def f1(self) -> float | None:
        return _percent(2 * self.correct, self.actual + self.predicted)


def roc_auc(actual: Flags, scores: Floats) -> float | None:
    """Computes the chance that a positive outscores a negative. A tie counts half."""
    positives, negatives = scores[actual], np.sort(scores[~actual])
    if not len(positives) or not len(negatives):
        return None
    below = np.searchsorted(negatives, positives, "left")
    not_above = np.searchsorted(negatives, positives, "right")
    return float((below + not_above).mean() / (2 * len(negatives)))


def average_precision(actual: Flags, scores: Floats) -> float | None:
    """Averages, over the positives, the precision among all that score at least as high."""
    positives = np.sort(scores[actual])
    if not len(positives):
        return None
    correct = len(positives) - np.searchsorted(positives, positives)
    predicted = len(scores) - np.searchsorted(np.sort(scores), positives)
    return float(100 * (correct / predicted).mean())


def r_squared(actual: Floats, predicted: Floats) -> float | None:
    if actual.min() == actual.max():
        return None
    return float(1 - np.square(predicted - actual).mean() / actual.var())


def mean_of_defined(figures: Iterable[float | None]) -> float | None:
    defined = [each for each in figures if each is not None]
    return sum(defined) / len(defined) if defined else None


def _percent(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None
