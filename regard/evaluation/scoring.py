"""Runs a data set through a bundle at each precision, and scores the answers."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sacrebleu

from regard.catalog import Entry
from regard.errors import InputError
from regard.evaluation.datasets import parallel_text
from regard.evaluation.findings import ClassFigures, Figures, Findings, Mistake
from regard.manifest import Precision, Translation
from regard.runtime.devices.device import Device
from regard.runtime.loading import load_model
from regard.runtime.text.languages import AUTO, closest, require_pairs, target_codes
from regard.runtime.translation.translator import Translator
from regard.settings import ModelSettings

TEXTS_AT_ONCE = 1024
# BLEU's usual tokenizer needs spaces between words.
BLEU_TOKENIZERS = {"zh": "zh", "ja": "char", "th": "char", "km": "char", "lo": "char", "my": "char"}


@dataclass(frozen=True)
class Score:
    precision: Precision
    metric: str
    value: float | None
    """That of `metric`, the first of `metrics`."""
    same_as_fp32: float | None
    """The percentage of inputs with fp32's classes or translation."""
    inputs: int
    inputs_per_s: float
    metrics: Figures
    classes: list[ClassFigures]
    wrong: list[Mistake]


class Texts:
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

    def decisions(self, answers: Sequence[str]) -> list[str]:
        return list(answers)

    def measure(self, answers: Sequence[str]) -> Findings:
        tokenizer = BLEU_TOKENIZERS.get(self._target.partition("-")[0], "13a")
        bleu = sacrebleu.BLEU(tokenize=tokenizer, force=True)
        return Findings({"BLEU": float(bleu.corpus_score(answers, [self._references]).score)})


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
    exact = None
    for precision in precisions_to_try(entry, settings, device):
        chosen = settings.model_copy(update={"precision": precision})
        with load_model(entry.name, entry.bundle, chosen, device) as model:
            started = time.perf_counter()
            answers = list(watch(data.answers(model), len(data), precision))
            rate = len(data) / (time.perf_counter() - started)
        decisions, found = data.decisions(answers), data.measure(answers)
        same = _percent_equal(decisions, exact) if exact else None
        exact = exact or decisions
        metric, value = next(iter(found.metrics.items()))
        yield Score(precision, metric, value, same, len(data), rate, **vars(found))


def _percent_equal(first: Sequence[Any], second: Sequence[Any]) -> float:
    return 100 * sum(a == b for a, b in zip(first, second, strict=True)) / len(first)
