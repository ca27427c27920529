"""Turns attention between tokens into attention between words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import regex
from numpy.typing import NDArray

from regard.errors import InputError, check_index
from regard.manifest import Translation
from regard.runtime.devices.runner import Arrays
from regard.runtime.text.protection import GAP, GRAPHEME
from regard.runtime.text.traced import Span, Traced
from regard.runtime.translation.tokenizer import IN_WORD

Kind = Literal["cross", "encoder", "decoder"]

_TINY = np.finfo(np.float32).tiny
_WORD_OR_MARK = regex.compile(rf"{IN_WORD}++(?:['\u2019-]{IN_WORD}++)*+|(?=\S){GRAPHEME}", regex.V1)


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
    """It has a row per attending word and a column per word attended to."""
    alignment: list[tuple[int, int]]
    """Each pair is (source, target): a target word and the word that it drew on most."""


@dataclass(frozen=True)
class Side:
    """Lists a view's words, and the tokens that each is made of: [words, tokens]."""

    view: Traced
    words: list[Span]
    tokens: NDArray[np.float32]

    @classmethod
    def of(cls, view: Traced, token_spans: Sequence[Span]) -> "Side":
        """Match words to tokens, whose spans are in the text that the view came from."""
        words = [found.span() for found in _WORD_OR_MARK.finditer(view.text)]
        origins = np.array([view.origin(word) for word in words]).reshape(-1, 2)
        tokens = np.array(token_spans).reshape(-1, 2)
        overlap = (origins[:, :1] < tokens[:, 1]) & (tokens[:, 0] < origins[:, 1:])
        return cls(view, words, overlap.astype(np.float32))

    @property
    def origins(self) -> list[Span]:
        return [self.view.origin(word) for word in self.words]

    @property
    def texts(self) -> list[str]:
        return [self.view.text[start:end].casefold() for start, end in self.words]


@dataclass(frozen=True)
class Selection:
    """Selects the attention to show. No layer or head means the mean of all."""

    kind: Kind = "cross"
    layer: int | None = None
    head: int | None = None

    def check(self, spec: Translation) -> None:
        if self.kind not in get_args(Kind):
            raise InputError("kind must be cross, encoder or decoder.")
        encoder = self.kind == "encoder"
        check_index("layer", self.layer, spec.encoder_layers if encoder else spec.decoder_layers)
        check_index("head", self.head, spec.encoder_heads if encoder else spec.heads)

    def pick(self, outputs: Arrays) -> NDArray[Any]:
        weights = outputs[self.kind].astype(np.float32)
        for index in (self.layer, self.head):
            weights = weights.mean(0) if index is None else weights[index]
        return weights


def count_words(text: str) -> int:
    """Count a text's entries in an attention matrix: words, marks and protected spans."""
    return len(_WORD_OR_MARK.findall(text))


def between_words(source: Side, target: Side, weights: NDArray[Any], kind: Kind) -> NDArray[Any]:
    """Pool token attention into words. Rows sum to 1 without the prefix and special tokens."""
    # The decoder reads the start token first, so the position that chose a token lies one
    # before the position that reads it.
    rows, weights, columns = {
        "encoder": (source, weights, source),
        "decoder": (target, weights[1:, 1:], target),
        "cross": (target, weights[:-1], source),
    }[kind]
    return _shares((rows.tokens @ weights @ columns.tokens.T).astype(np.float64))


def aligning_attention(outputs: Arrays) -> NDArray[Any]:
    """Average each output token's cross-attention over the layers and heads.

    The first third of a decoder looks at the source of the token that it reads, and the rest at
    the source of the one that it is choosing.
    """
    layers = outputs["cross"].astype(np.float32).mean(1)
    early = len(layers) // 3
    layers[:early, :-1] = layers[:early, 1:]
    return np.asarray(layers.mean(0))


def link(source: Side, target: Side, cross: NDArray[Any]) -> NDArray[Any]:
    """Score how surely target words translate source words: [target words, source words]."""
    links = between_words(source, target, cross, "cross")
    theirs, ours = np.array(source.texts, object), np.array(target.texts, object)
    # A copied name or number needs no guessing, and a mark does not translate a word.
    copied = (ours[:, None] == theirs) & np.array([len(each) > 2 for each in theirs], bool)
    worded = [[each[0].isalnum() or each[0] == GAP for each in side] for side in (ours, theirs)]
    unlike = np.array(worded[0], bool)[:, None] != np.array(worded[1], bool)
    links = _shares(links * np.where(unlike, 0.25, 1) * np.where(copied, 4, 1))
    # Some source words draw attention from everywhere, and that says little.
    return _shares(links / np.sqrt(links.sum(0).clip(min=_TINY)))


def _shares(rows: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(rows / rows.sum(1, keepdims=True).clip(min=_TINY))
