"""Finds the sentences in a text."""

from collections.abc import Iterator
from itertools import pairwise

import regex
import sentencex

from regard.runtime.scheduling.cancellation import interruptible, stop_if_abandoned
from regard.runtime.text.traced import Span

# A tab parts columns, which are no more one sentence than two lines are.
_LINE = regex.compile(r"[^\n\r\t\v\f\x85\u2028\u2029]+")
# Indents, and the marks of lists, quotes and headings.
_LINE_START = regex.compile(
    r"\ufeff?\s*(?:(?:[-*+|•‣◦▪·\u2013\u2014]|>+|#{1,6}|\[[ xX]\]"
    r"|\d{1,3}(?:\.\d{1,3})*[.)]|\(?(?:\d{1,3}|[a-z]|[ivx]{2,4})\)|[a-z]\.)\s+)*+"
)
_LETTER = regex.compile(r"\p{L}")
_STOP_BEFORE_CAPITAL = regex.compile(r"(?<=\p{Ll}[.!?]) +(?=\p{Lu})")
_ENCLOSING = regex.compile(r"""[\p{Pi}\p{Pf}\p{Ps}\p{Pe}"']""")
# The splitter knows few abbreviations. A short word within a sentence is one if that goes on in
# lower case, and these are wherever they stand.
_AFTER_ABBREVIATION = regex.compile(
    r"(?<=[^\s.!?][ (]\p{L}{1,6}\. +)\p{Ll}++\b(?![.@]\w)"
    r"|(?<=\b(?i:est|ext|max|min|qty|ref|tel)\. +)[\d\p{Ll}]"
)
_CAPITAL_FIRST = regex.compile(r"\P{L}*+\p{Lu}")
# The splitter's time grows faster than its input, so it gets a long line in parts.
_MAX_PART = 4000
# Where to cut an overlong sentence, best first.
_BREAKS = tuple(
    map(regex.compile, (r"[.!?;:]\s|\p{STerm}(?<!\p{ASCII})", r",\s|[\u3001\uff0c]", r"\s"))
)


def find_sentences(text: str, language: str) -> Iterator[Span]:
    """Yield the spans to translate. All between them is layout, or has no letter."""
    for line in interruptible(_LINE.finditer(text)):
        marks = _LINE_START.match(line.group())
        start = line.start() + (marks.end() if marks else 0)
        for span in pairwise([start, *_sentence_ends(text, (start, line.end()), language)]):
            yield from _worded(text, span)


def divide(text: str, span: Span, parts: int) -> Iterator[Span]:
    """Cut a span into parts of about equal length, after a clause or else a word."""
    start, end = span
    parts = min(parts, end - start)
    cuts = [start]
    for part in range(1, parts):
        ideal = start + (end - start) * part // parts
        reach = (end - start) // parts * 2 // 5
        breaks = (
            [found.end() for found in pattern.finditer(text, ideal - reach, ideal + reach)]
            for pattern in _BREAKS
        )
        cuts.append(min(next(filter(None, breaks), [ideal]), key=lambda cut: abs(cut - ideal)))
    for piece in pairwise([*cuts, end]):
        yield from _worded(text, piece)


def _sentence_ends(text: str, line: Span, language: str) -> Iterator[int]:
    start, end = line
    while start < end:
        stop_if_abandoned()
        part = text[start : min(start + _MAX_PART, end)]
        ends = {*_boundaries(part, language), len(part)}
        # The splitter keeps a quotation whole, and a model would then drop sentences from it.
        if inner := {found.end() for found in _STOP_BEFORE_CAPITAL.finditer(part)} - ends:
            ends |= inner & _boundaries(_ENCLOSING.sub("*", part), language)
        if _CAPITAL_FIRST.match(part):  # or its writer starts sentences in lower case too
            ends = {each for each in ends if not _AFTER_ABBREVIATION.match(part, each)}
        if start + len(part) < end:  # the part's last sentence goes on in the next part
            ends = ends - {len(part)} or {part.rfind(" ") + 1 or len(part)}
        yield from (start + each for each in sorted(ends))
        start += max(ends)


def _boundaries(text: str, language: str) -> set[int]:
    found = sentencex.get_sentence_boundaries(language.partition("-")[0], text)
    return {each["end_index"] for each in found if each["end_index"]}


def _worded(text: str, span: Span) -> Iterator[Span]:
    """Yield the span without the space around it, if it has anything to translate."""
    piece = text[span[0] : span[1]]
    if _LETTER.search(piece):
        yield span[1] - len(piece.lstrip()), span[0] + len(piece.rstrip())
