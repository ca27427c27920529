"""Compares a classifier's answers with the truth, in the way that fits its head."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from regard.evaluation.classes import NEGATIVE, POSITIVE
from regard.evaluation.metrics import (
    Counts,
    Flags,
    Floats,
    average_precision,
    mean_of_defined,
    r_squared,
    roc_auc,
)

# From this score on, a sigmoid says yes.
THRESHOLD = 0.5
PERCENTAGES = {"accuracy", "micro F1", "macro F1", "mAP", "exact match"}
PERCENTAGES |= {"precision", "recall", "F1", "AP"}

Figures = dict[str, float | None]


@dataclass(frozen=True)
class ClassFigures:
    """The figures of one class, or of one of a regression's outputs."""

    label: str
    index: int
    pictures: int
    metrics: Figures


@dataclass(frozen=True)
class Mistake:
    file: str
    expected: list[str] | list[float]
    predicted: list[str] | list[float]
    severity: float
    """The model's score for what it got wrong, or a regression's mean absolute error."""


@dataclass(frozen=True)
class Findings:
    metrics: Figures
    """The first is the main one."""
    classes: list[ClassFigures] = field(default_factory=list)
    wrong: list[Mistake] = field(default_factory=list)
    """The worst come first."""


def one_of_many(
    files: Sequence[Path],
    labels: Sequence[str],
    actual: NDArray[np.int_],
    predicted: NDArray[np.int_],
    confidence: Floats,
) -> Findings:
    """Measures a head that chooses one class, with this score for its choice."""
    classes = [
        _class_figures(labels, n, Counts.of(actual == n, predicted == n))
        for n in np.union1d(actual, predicted).tolist()
    ]
    wrong = [
        Mistake(str(files[n]), [labels[actual[n]]], [labels[predicted[n]]], float(confidence[n]))
        for n in np.flatnonzero(actual != predicted).tolist()
    ]
    accuracy = float(100 * (actual == predicted).mean())
    return Findings({"accuracy": accuracy}, classes, _worst_first(wrong))


def one_logit(
    files: Sequence[Path], label: str, actual: NDArray[np.int_], scores: Floats
) -> Findings:
    predicted = np.where(scores >= THRESHOLD, POSITIVE, NEGATIVE)
    confidence = np.maximum(scores, 1 - scores)
    found = one_of_many(files, [f"not {label}", label], actual, predicted, confidence)
    metrics = {"accuracy": found.metrics["accuracy"], "AUC": roc_auc(actual == POSITIVE, scores)}
    return Findings(metrics, found.classes, found.wrong)


def multi_label(
    files: Sequence[Path], labels: Sequence[str], actual: Flags, scores: Floats
) -> Findings:
    """Measures a head with a sigmoid for each class. Both arrays are [pictures, classes]."""
    predicted, classes = scores >= THRESHOLD, []
    for n in np.flatnonzero((actual | predicted).any(0)).tolist():
        counts = Counts.of(actual[:, n], predicted[:, n])
        ranking = average_precision(actual[:, n], scores[:, n])
        classes.append(_class_figures(labels, n, counts, AP=ranking))

    def names(flags: Flags) -> list[str]:
        return [labels[n] for n in np.flatnonzero(flags).tolist()]

    is_wrong, severity = (actual != predicted).any(1), np.abs(scores - actual).max(1)
    wrong = [
        Mistake(str(files[n]), names(actual[n]), names(predicted[n]), float(severity[n]))
        for n in np.flatnonzero(is_wrong).tolist()
    ]
    metrics = {
        "micro F1": Counts.of(actual, predicted).f1,
        "macro F1": mean_of_defined(each.metrics["F1"] for each in classes),
        "mAP": mean_of_defined(each.metrics["AP"] for each in classes),
        "exact match": float(100 * (~is_wrong).mean()),
    }
    return Findings(metrics, classes, _worst_first(wrong))


def regression(
    files: Sequence[Path], labels: Sequence[str], actual: Floats, predicted: Floats
) -> Findings:
    """Measures a head that answers with values. Both arrays are [pictures, outputs]."""
    errors = np.abs(predicted - actual)
    outputs = [
        ClassFigures(
            label,
            n,
            len(files),
            {
                "MAE": float(errors[:, n].mean()),
                "RMSE": float(np.sqrt(np.square(errors[:, n]).mean())),
                "R2": r_squared(actual[:, n], predicted[:, n]),
            },
        )
        for n, label in enumerate(labels)
    ]
    wrong = [
        Mistake(str(file), actual[n].tolist(), predicted[n].tolist(), float(errors[n].mean()))
        for n, file in enumerate(files)
        if errors[n].any()
    ]
    metrics = {
        name: mean_of_defined(each.metrics[name] for each in outputs) for name in outputs[0].metrics
    }
    return Findings(metrics, outputs, _worst_first(wrong))


def _class_figures(
    labels: Sequence[str], index: int, counts: Counts, **further: float | None
) -> ClassFigures:
    metrics = {"precision": counts.precision, "recall": counts.recall, "F1": counts.f1}
    return ClassFigures(labels[index], index, counts.actual, metrics | further)


def _worst_first(mistakes: list[Mistake]) -> list[Mistake]:
    return sorted(mistakes, key=lambda each: -each.severity)
