"""What a format's reader makes of a file: a view of its human text, and holds for the rest.

A parser hands back a tree, and writing that out again would change the file. A reader only marks
spans, so every character outside the translated sentences stays as it was.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import regex

from regard.runtime.scheduling.cancellation import interruptible
from regard.runtime.text.holds import GAP, IN_VIEW, Hold, Role
from regard.runtime.text.traced import Edit, Span, Traced

BREAK = "\n\f\n"
"""In a view, a part of the file's structure. No sentence or hold runs across it."""
SLOT = "\ufdd0"
"""A noncharacter. Two of them around a number stand for the translation of that aside."""

_SHOWN: dict[Role | None, str] = {None: BREAK, "space": " "} | dict.fromkeys(IN_VIEW, GAP)


class Mark(NamedTuple):
    """A span of a view. With no role it ends a sentence, and so needs no putting back."""

    start: int
    end: int
    role: Role | None = None
    name: str = ""
    shown: str | None = None
    """What the view has in its place, where that is not the role's usual."""
    text: str | None = None
    """What is put back, where that is not the span itself."""


@dataclass(frozen=True)
class Escape:
    """How a format writes the characters that it would otherwise read as syntax."""

    pattern: regex.Pattern[str]
    """Matches one character at a time."""
    spell: Callable[[str], str]

    def __call__(self, text: str) -> str:
        return self.pattern.sub(lambda found: self.spell(found[0]), text)


class Markup:
    def __init__(
        self, text: str | Traced, escape: Escape | None = None, *, blank_lines: bool = True
    ) -> None:
        """A reader that had to rewrite the file first passes it as `Traced`."""
        self.rewritten = text if isinstance(text, Traced) else None
        self.text = text.text if isinstance(text, Traced) else text
        self.view = Traced.of(self.text)
        self.holds: list[Hold] = []
        self.spellings: dict[str, str] = {}
        """The entities that the source wrote characters with, which the translation uses too."""
        self.asides: list[Span] = []
        """Texts such as attributes, moved to the front so that no sentence lies within another."""
        self.blank_lines = blank_lines
        """Whether a translation may leave a line empty. It would end a subtitle or a paragraph."""
        self._escapes: list[tuple[int, Escape | None]] = [(0, escape)]

    def escape_from(self, offset: int, escape: Escape) -> None:
        self._escapes.append((offset, escape))

    def escape_at(self, offset: int) -> Escape | None:
        return self._escapes[bisect_right(self._escapes, offset, key=lambda each: each[0]) - 1][1]

    def index(self, offset: int) -> int:
        """How many holds start before an offset in the text."""
        return bisect_left(self.holds, offset, key=lambda hold: hold.span[0])

    def apply(self, marks: Iterable[Mark]) -> None:
        """Take marks, in order and apart, out of the view. They swallow the holds inside them."""
        holds, edits, read = [], [], 0
        for mark in interruptible(marks):
            start, end = origin = self.view.origin((mark.start, mark.end))
            first, last = self.index(start), self.index(end)
            holds += self.holds[read:first]
            if mark.role:
                text = self.text[start:end] if mark.text is None else mark.text
                holds.append(Hold(origin, mark.role, text, mark.name))
            if mark.text is not None:  # the tags within a glossary's term still have to come back
                holds += filter(self._outlives_term, self.holds[first:last])
            shown = _SHOWN.get(mark.role, "") if mark.shown is None else mark.shown
            edits.append(Edit(mark.start, mark.end, shown))
            read = last
        self.holds = holds + self.holds[read:]
        self.view = self.view.edit(edits)

    def _outlives_term(self, hold: Hold) -> bool:
        return self.blank_lines if hold.role == "space" else hold.role not in IN_VIEW


def only(parts: Iterable[tuple[Span, Iterable[Mark]]], length: int) -> Iterator[Mark]:
    """The marks of the spans that hold human text, and a break for all that lies between them."""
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
    """The view shows an escape sequence as its character, unless that is no text."""
    if character != GAP and (character.isprintable() or character.isspace()):
        return Mark(*span, shown=character)
    return Mark(*span, "symbol")


def line_number(text: str, offset: int) -> int:
    return len(regex.findall(r"\r\n?|\n", text[:offset])) + 1
