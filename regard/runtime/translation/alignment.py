"""Turns attention between tokens into attention between words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from regard.errors import InputError
from regard.runtime.runner import Arrays
from regard.runtime.translation.sentences import Span

Kind = Literal["cross", "encoder", "decoder"]

_WORD_OR_MARK = re.compile(r"\w[\w\u0300-\u036f]*(?:['\u2019-]\w+)*|\S")


@dataclass(frozen=True)
class Word:
    text: str
    start: int
    end: int


@dataclass(frozen=True)
class SentenceAttention:
    source: list[Word]
    target: list[Word]
    attention: list[list[float]]
    """A row per attending word and a column per word attended to."""
    alignment: list[tuple[int, int]]
    """For each target word, the source word that it drew on most: (source, target)."""


@dataclass(frozen=True)
class Side:
    """A sentence's words, and the tokens that each is made of: [words, tokens]."""

    words: list[Word]
    tokens: NDArray[np.float32]

    @classmethod
    def of(cls, sentence: str, offset: int, token_spans: Sequence[Span]) -> "Side":
        found = list(_WORD_OR_MARK.finditer(sentence))
        words, tokens = (
            np.array(spans).reshape(-1, 2) for spans in ([m.span() for m in found], token_spans)
        )
        overlap = (words[:, :1] < tokens[:, 1]) & (tokens[:, 0] < words[:, 1:])
        entries = [Word(m.group(), offset + m.start(), offset + m.end()) for m in found]
        return cls(entries, overlap.astype(np.float32))


@dataclass(frozen=True)
class Selection:
    """Which attention to show. No layer or head means the mean of all."""

    kind: Kind = "cross"
    layer: int | None = None
    head: int | None = None

    def pick(self, outputs: Arrays) -> NDArray[Any]:
        weights = outputs[self.kind].astype(np.float32)
        for name, index in (("layer", self.layer), ("head", self.head)):
            if index is not None and not 0 <= index < len(weights):
                raise InputError(f"{name} must be from 0 to {len(weights) - 1}.")
            weights = weights.mean(0) if index is None else weights[index]
        return weights


def align(
    source: Side, target: Side, weights: NDArray[Any], cross: NDArray[Any], kind: Kind
) -> SentenceAttention:
    """`weights` is the attention to show, and `cross` the mean that alignments come from."""
    # The decoder reads the start token first, so the position that chose a token lies one
    # before the position that reads it.
    between_words = _between_words(target, cross[:-1], source)
    if kind == "encoder":
        shown = _between_words(source, weights, source)
    elif kind == "decoder":
        shown = _between_words(target, weights[1:, 1:], target)
    else:
        shown = _between_words(target, weights[:-1], source)
    alignment = [(int(row.argmax()), index) for index, row in enumerate(between_words) if row.any()]
    return SentenceAttention(source.words, target.words, shown.round(5).tolist(), alignment)


def _between_words(rows: Side, weights: NDArray[Any], columns: Side) -> NDArray[np.float64]:
    """Rows sum to 1 again once the prefix and the markers are left out."""
    summed = (rows.tokens @ weights @ columns.tokens.T).astype(np.float64)
    return np.asarray(summed / summed.sum(1, keepdims=True).clip(min=np.finfo(np.float32).tiny))
