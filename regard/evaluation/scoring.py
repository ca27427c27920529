"""Runs a data set through a bundle at each precision, and scores the answers."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sacrebleu

from regard.catalog import Entry
from regard.errors import InputError
from regard.evaluation.classes import NEGATIVE, POSITIVE
from regard.evaluation.datasets import labelled_pictures, parallel_text
from regard.manifest import Classification, Precision, Translation
from regard.runtime.devices.device import Device
from regard.runtime.loading import load_model
from regard.runtime.text.languages import AUTO, closest, require_pairs, target_codes
from regard.runtime.translation.translator import Translator
from regard.runtime.vision.classifier import Classifier
from regard.settings import ModelSettings

TEXTS_AT_ONCE = 1024
# From this score on, a head with one logit says yes.
THRESHOLD = 0.5
# BLEU's usual tokenizer needs spaces between words.
BLEU_TOKENIZERS = {"zh": "zh", "ja": "char", "th": "char", "km": "char", "lo": "char", "my": "char"}


@dataclass(frozen=True)
class Score:
    precision: Precision
    metric: str
    value: float
    same_as_fp32: float | None
    """The percentage of inputs with fp32's top class or translation."""
    inputs: int
    inputs_per_s: float


class Pictures:
    metric = "accuracy"

    def __init__(self, paths: Sequence[Path], spec: Classification) -> None:
        if spec.scores == "none":
            raise InputError("The model is a regression, which has no accuracy to measure.")
        self._one_logit = len(spec.labels) == 1
        self._files, self._labels = zip(*labelled_pictures(paths, spec.labels), strict=True)

    def __len__(self) -> int:
        return len(self._files)

    def answers(self, model: Classifier) -> Iterator[int]:
        for file, answer in model.classify_files(self._files, top_k=1):
            if isinstance(answer, InputError):
                raise InputError(f"{file}: {answer}")
            if self._one_logit:
                yield POSITIVE if answer[0].score >= THRESHOLD else NEGATIVE
            else:
                yield answer[0].index

    def score(self, answers: Sequence[int]) -> float:
        return _percent_equal(answers, self._labels)


class Texts:
    metric = "BLEU"

    def __init__(
        self,
        paths: Sequence[Path],
        spec: Translation,
        source: str,
        target: str | None,
        **options: Any,
    ) -> None:
        self._sources, self._references = parallel_text(paths)
        targets = target_codes(spec.directions)
        # Test sets are named like `news.de`.
        target = target or (
            targets[0] if len(targets) == 1 else closest(paths[-1].suffix[1:], targets)
        )
        if not target:
            raise InputError("The model has several target languages; name one with --target.")
        pairs = require_pairs(spec.directions, source, target)
        self._source = pairs[0].source if len(pairs) == 1 else AUTO
        self._target, self._options = pairs[0].target, options

    def __len__(self) -> int:
        return len(self._sources)

    def answers(self, model: Translator) -> Iterator[str]:
        for start in range(0, len(self), TEXTS_AT_ONCE):
            texts = self._sources[start : start + TEXTS_AT_ONCE]
            results = model.translate_in_detail(texts, self._target, self._source, **self._options)
            yield from (result.text for result in results)

    def score(self, answers: Sequence[str]) -> float:
        tokenizer = BLEU_TOKENIZERS.get(self._target.partition("-")[0], "13a")
        bleu = sacrebleu.BLEU(tokenize=tokenizer, force=True)
        return float(bleu.corpus_score(answers, [self._references]).score)


def precisions_to_try(entry: Entry, settings: ModelSettings, device: Device) -> list[Precision]:
    """All that the bundle holds and the device runs, or fp32 and the one that was named."""
    if settings.precision != "auto":
        return list(dict.fromkeys(("fp32", settings.precision)))
    held = entry.bundle.manifest.precisions
    return [each for each in held if each != "int8" or device.kind == "cpu"]


def score_each_precision(
    entry: Entry, data: Any, settings: ModelSettings, device: Device, watch: Any
) -> Iterator[Score]:
    """`data` is `Pictures` or `Texts`. `watch` wraps the answers, as a progress bar does."""
    exact: list[Any] = []
    for precision in precisions_to_try(entry, settings, device):
        chosen = settings.model_copy(update={"precision": precision})
        with load_model(entry.name, entry.bundle, chosen, device) as model:
            started = time.perf_counter()
            answers = list(watch(data.answers(model), len(data), precision))
            rate = len(data) / (time.perf_counter() - started)
        same = _percent_equal(answers, exact) if exact else None
        exact = exact or answers
        yield Score(precision, data.metric, data.score(answers), same, len(data), rate)


def _percent_equal(first: Sequence[Any], second: Sequence[Any]) -> float:
    return 100 * sum(a == b for a, b in zip(first, second, strict=True)) / len(first)
