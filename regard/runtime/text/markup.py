"""Records what a reader finds in a file: a view of its human text, and protected spans.

A parser hands back a tree, and writing that out again would change the file. A reader only marks
spans, so every character outside the translated sentences stays as it was.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import regex

from regard.runtime.scheduling.cancellation import interruptible
from regard.runtime.text.protection import GAP, IN_VIEW, ProtectedSpan, Role
from regard.runtime.text.traced import Edit, Span, Traced

BREAK = "\n\f\n"
"""This replaces file structure in a view. No sentence or protected span runs across it."""
SLOT = "\ufdd0"
"""Two of these noncharacters around a number stand for the translation of that subflow."""

_SHOWN: dict[Role | None, str] = {None: BREAK, "space": " "} | dict.fromkeys(IN_VIEW, GAP)


class Mark(NamedTuple):
    """Marks a span to take out of a view. With no role it ends a sentence and stays in place."""

    start: int
    end: int
    role: Role | None = None
    name: str = ""
    shown: str | None = None
    """The view shows this in the span's place, instead of the role's default."""
    text: str | None = None
    """This is put back, instead of the span's own text."""


@dataclass(frozen=True)
class Escape:
    """Escapes the characters that a format would otherwise read as syntax."""

    pattern: regex.Pattern[str]
    """It matches one character at a time."""
    spell: Callable[[str], str]

    def __call__(self, text: str) -> str:
        return self.pattern.sub(lambda found: self.spell(found[0]), text)


class Markup:
    def __init__(
        self, text: str | Traced, escape: Escape | None = None, *, blank_lines: bool = True
    ) -> None:
        """Start with the whole text in view. A reader that rewrote the file passes `Traced`."""
        self.rewritten = text if isinstance(text, Traced) else None
        self.text = text.text if isinstance(text, Traced) else text
        self.view = Traced.of(self.text)
        self.protected_spans: list[ProtectedSpan] = []
        self.spellings: dict[str, str] = {}
        """These map characters to the source's entities, which the translation uses too."""
        self.subflows: list[Span] = []
        """Embedded texts, such as attributes, move to the front so that sentences never nest."""
        self.blank_lines = blank_lines
        """It is false where an empty line in a translation would end a subtitle or paragraph."""
        self._escapes: list[tuple[int, Escape | None]] = [(0, escape)]

    def escape_from(self, offset: int, escape: Escape) -> None:
        self._escapes.append((offset, escape))

    def escape_at(self, offset: int) -> Escape | None:
        return self._escapes[bisect_right(self._escapes, offset, key=lambda each: each[0]) - 1][1]

    def index(self, offset: int) -> int:
        """Count the protected spans that start before an offset in the text."""
        return bisect_left(self.protected_spans, offset, key=lambda protected: protected.span[0])

    def apply(self, marks: Iterable[Mark]) -> None:
        """Take sorted, disjoint marks out of the view, replacing the protected spans inside."""
        protected_spans, edits, read = [], [], 0
        for mark in interruptible(marks):
            start, end = origin = self.view.origin((mark.start, mark.end))
            first, last = self.index(start), self.index(end)
            protected_spans += self.protected_spans[read:first]
            if mark.role:
                text = self.text[start:end] if mark.text is None else mark.text
                protected_spans.append(ProtectedSpan(origin, mark.role, text, mark.name))
            if mark.text is not None:  # the tags within a glossary's term still have to come back
                protected_spans += filter(self._outlives_term, self.protected_spans[first:last])
            shown = _SHOWN.get(mark.role, "") if mark.shown is None else mark.shown
            edits.append(Edit(mark.start, mark.end, shown))
            read = last
        self.protected_spans = protected_spans + self.protected_spans[read:]
        self.view = self.view.edit(edits)

    def _outlives_term(self, protected: ProtectedSpan) -> bool:
        return self.blank_lines if protected.role == "space" else protected.role not in IN_VIEW


def only(parts: Iterable[tuple[Span, Iterable[Mark]]], length: int) -> Iterator[Mark]:
    """Yield the marks of the spans of human text, and a break for all that lies between them."""
    read = 0
    for (start, end), marks in interruptible(parts):
        if read < start:
            yield Mark(read, start)
        yield from marks
        read = end
    if read < length:
        yield Mark(read, length)


def in_order(marks: Iterable[Mark]) -> Iterator[Mark]:
    """Sort marks. Of two that overlap, the earlier stays, or else the longer."""
    read = 0
    for mark in interruptible(sorted(marks, key=lambda mark: (mark.start, -mark.end))):
        if mark.start >= read:
            yield mark
            read = mark.end


def decoded(span: Span, character: str) -> Mark:
    """Mark an escape sequence to show as its character, or protect it if that is no text."""
    if character != GAP and (character.isprintable() or character.isspace()):
        return Mark(*span, shown=character)
    return Mark(*span, "symbol")


def line_number(text: str, offset: int) -> int:
    return len(regex.findall(r"\r\n?|\n", text[:offset])) + 1
