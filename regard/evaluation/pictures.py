"""A data set of pictures for each kind of head: its truth, and what to keep of each answer."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from regard.errors import InputError
from regard.evaluation import datasets, findings
from regard.evaluation.findings import THRESHOLD, Findings
from regard.evaluation.metrics import Floats
from regard.manifest import Classification
from regard.runtime.vision.classifier import Classifier
from regard.runtime.vision.predictions import Prediction


class Pictures(ABC):
    def __init__(self, entries: Sequence[tuple[Path, Any]], labels: Sequence[str]) -> None:
        self._files = [file for file, _ in entries]
        self._actual, self._labels = np.array([truth for _, truth in entries]), labels

    def __len__(self) -> int:
        return len(self._files)

    def answers(self, model: Classifier) -> Iterator[Any]:
        """Yields each picture's scores, in the order of the model's outputs."""
        for answer in self._classify(model, top_k=len(self._labels)):
            yield np.array([each.score for each in sorted(answer, key=lambda each: each.index)])

    def decisions(self, answers: Sequence[Any]) -> list[Any] | None:
        """Reduces answers to what two precisions should agree on."""
        return [np.flatnonzero(scores >= THRESHOLD).tolist() for scores in answers]

    @abstractmethod
    def measure(self, answers: Sequence[Any]) -> Findings: ...

    def _classify(self, model: Classifier, top_k: int) -> Iterator[list[Prediction]]:
        for file, answer in model.classify_files(self._files, top_k):
            if isinstance(answer, InputError):
                raise InputError(f"{file}: {answer}")
            yield answer


class OneOfMany(Pictures):
    def answers(self, model: Classifier) -> Iterator[Prediction]:
        """Yields only the top class, since there may be thousands."""
        return (best for [best] in self._classify(model, top_k=1))

    def decisions(self, answers: Sequence[Prediction]) -> list[int]:
        return [each.index for each in answers]

    def measure(self, answers: Sequence[Prediction]) -> Findings:
        predicted, scores = np.array(self.decisions(answers)), np.array([x.score for x in answers])
        return findings.one_of_many(self._files, self._labels, self._actual, predicted, scores)


class OneLogit(Pictures):
    def measure(self, answers: Sequence[Floats]) -> Findings:
        return findings.one_logit(self._files, self._labels[0], self._actual, np.hstack(answers))


class MultiLabel(Pictures):
    def measure(self, answers: Sequence[Floats]) -> Findings:
        return findings.multi_label(self._files, self._labels, self._actual, np.stack(answers))


class Regression(Pictures):
    def decisions(self, answers: Sequence[Floats]) -> None:
        return None

    def measure(self, answers: Sequence[Floats]) -> Findings:
        return findings.regression(self._files, self._labels, self._actual, np.stack(answers))


def pictures_for(spec: Classification, paths: Sequence[Path], folder: Path | None) -> Pictures:
    """Reads a data set in the form that this model's head calls for.

    `folder` is where the file names in tables start, if not beside them.
    """
    if not (labels := spec.labels):
        raise InputError("The model has no head, so it has no answers to measure.")
    if spec.scores == "none":
        return Regression(datasets.valued_pictures(paths, labels, folder), labels)
    if len(labels) == 1:
        return OneLogit(datasets.labelled_pictures(paths, labels, folder), labels)
    if spec.scores == "sigmoid":
        return MultiLabel(datasets.multi_label_pictures(paths, labels, folder), labels)
    return OneOfMany(datasets.labelled_pictures(paths, labels, folder), labels)
