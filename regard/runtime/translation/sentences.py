"""Finds the sentences in a text, and puts their translations back in the same layout."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import sentencex

from regard.errors import InputError

Span = tuple[int, int]

_LINE = re.compile(r"[^\n\r\v\f\x85\u2028\u2029]+")
# Indents, and the marks of lists, quotes and headings.
_LINE_START = re.compile(r"\ufeff?\s*(?:(?:[-*+•‣◦–]|>+|#{1,6}|\[[ xX]\]|\d{1,3}[.)])\s+)*+")  # noqa: RUF001
_LETTER = re.compile(r"[^\W\d_]")
# Where to cut an overlong sentence, best first.
_BREAKS = (re.compile(r"[.!?;:,]\s"), re.compile(r"\s"))


def decode_text(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"The text is not UTF-8 at byte {error.start}; save it as UTF-8."
        ) from None


def find_sentences(text: str, language: str) -> Iterator[Span]:
    """The spans to translate. All between them is layout, or holds no letter."""
    for line in _LINE.finditer(text):
        marks = _LINE_START.match(line.group())
        start = line.start() + (marks.end() if marks else 0)
        for found in sentencex.get_sentence_boundaries(language, text[start : line.end()]):
            yield from _worded(text, (start + found["start_index"], start + found["end_index"]))


def divide(text: str, span: Span, parts: int) -> Iterator[Span]:
    """Cut a span into parts of about equal length, after a clause or else a word."""
    start, end = span
    parts = min(parts, end - start)
    cuts = [start]
    for part in range(1, parts):
        ideal = start + (end - start) * part // parts
        reach = (end - start) // parts // 3
        breaks = (pattern.search(text, ideal - reach, ideal + reach) for pattern in _BREAKS)
        cuts.append(next((found.end() for found in breaks if found), ideal))
    for piece in pairwise([*cuts, end]):
        yield from _worded(text, piece)


def rejoin(text: str, spans: Sequence[Span], translations: Sequence[str]) -> tuple[str, list[int]]:
    """The text with each span replaced, and the offset at which each replacement starts."""
    pieces, starts, read, written = [], [], 0, 0
    for (start, end), translation in zip(spans, translations, strict=True):
        pieces += [text[read:start], translation]
        starts.append(written + start - read)
        read, written = end, starts[-1] + len(translation)
    return "".join([*pieces, text[read:]]), starts


def _worded(text: str, span: Span) -> Iterator[Span]:
    """The span without the space around it, if it has anything to translate."""
    piece = text[span[0] : span[1]]
    if _LETTER.search(piece):
        yield span[1] - len(piece.lstrip()), span[0] + len(piece.rstrip())
