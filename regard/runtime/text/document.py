"""A user's text, as sentences to translate with their holds."""

import functools
import html
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import regex

from regard.runtime.scheduling.cancellation import interruptible
from regard.runtime.text.glossary import Glossary
from regard.runtime.text.holds import GAP, IN_VIEW, Found, Hold, find_literals
from regard.runtime.text.markup import Markup, read_html
from regard.runtime.text.sentences import divide, find_sentences
from regard.runtime.text.traced import Edit, Span, Traced

Format = Literal["text", "html", "raw"]

NO_GLOSSARY = Glossary({})
ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
# A line of a usual width that breaks off in mid-sentence, as in an e-mail.
_WRAP = regex.compile(
    r"(?m)(?= ?\r?\n)(?<=^[^\n\t]{30,100}[\p{L},]) ?\r?\n *+(?=\p{Ll}++[\s,.!?'-])(?![a-z][.)] )"
)
_PARAGRAPH = regex.compile(r"(?:[^\r\n]++\r?\n?)++")
# A few entities stand for a symbol with a mark.
_SYMBOL = regex.compile(r"[&\p{S}]\p{M}?")
_PROSE = regex.compile(r"(?s)\P{L}*+\p{Lu}.*\p{STerm}")


@dataclass(frozen=True, slots=True)
class Sentence:
    document: "Document"
    view: Traced
    """Its part of the document's view."""
    span: Span
    """What its translation replaces in the user's text."""
    holds: Sequence[Hold]

    def divide(self, parts: int) -> list["Sentence"]:
        spans = divide(self.view.text, (0, len(self.view.text)), parts)
        return list(self.document.cut(self.view, spans))


class Document:
    def __init__(
        self, text: str, format: Format, glossary: Glossary = NO_GLOSSARY, target: str | None = None
    ) -> None:
        """`target` is the language that it is translated into, if it is."""
        self.text, self.format, self.target = text, format, target
        self.view, self.spellings = Traced.of(text), dict[str, str]()
        self._holds: list[Hold] = []
        if format == "raw":
            return
        markup = read_html(text) if format == "html" else _read_plain(text)
        self.view, self._holds = self.view.edit(markup.edits), markup.holds
        self.hold(lambda view: _typed_gaps(self.view, text))
        self.hold(lambda view: _outside(glossary.find(view), find_literals(view)))
        self.hold(glossary.find)
        if format == "html":
            self.spellings = ESCAPES | markup.spellings
            self.hold(lambda view: _symbols(view, markup.spellings))

    def hold(self, find: Callable[[str], Iterable[Found]]) -> None:
        """Hold out the spans that `find` gives for the view. They swallow the holds inside them."""
        if not (found := list(interruptible(find(self.view.text)))):
            return
        holds, read = [], 0
        for span, role, replacement in interruptible(found):
            start, end = origin = self.view.origin(span)
            first, last = self._index(start), self._index(end)
            holds += self._holds[read:first]
            if replacement is None:
                holds.append(Hold(origin, role, self.text[start:end]))
            else:  # the tags within a glossary's term still have to come back
                holds.append(Hold(origin, role, self._written(replacement)))
                holds += [each for each in self._holds[first:last] if each.role not in IN_VIEW]
            read = last
        self._holds = holds + self._holds[read:]
        self.view = self.view.edit(Edit(*each.span, GAP) for each in found)

    @property
    def held_characters(self) -> int:
        """How many characters the holds put into a translation."""
        return sum(len(hold.text) for hold in self._holds)

    def sentences(self, language: str) -> Iterator[Sentence]:
        if self.format == "raw":
            whole = Sentence(self, self.view, (0, len(self.text)), [])
            return iter([whole] if self.text.strip() else [])
        return self.cut(self.view, find_sentences(self.view.text, language))

    def cut(self, view: Traced, spans: Iterable[Span]) -> Iterator[Sentence]:
        for span in interruptible(spans):
            part = view.part(self._without_ornaments(view, span))
            yield Sentence(self, part, *self._with_partners(part.origin((0, len(part.text)))))

    def kept(self, span: Span) -> str:
        """What comes back for a span that no sentence covers: itself, but for the glossary."""
        pieces, read = [], span[0]
        for hold in self._holds[self._index(span[0]) : self._index(span[1])]:
            pieces += [self.text[read : hold.span[0]], hold.text]
            read = max(read, hold.span[1])
        return "".join(pieces) + self.text[read : span[1]]

    def _written(self, text: str) -> str:
        return _escaped(text) if self.format == "html" else text

    def _index(self, offset: int) -> int:
        return bisect_left(self._holds, offset, key=lambda hold: hold.span[0])

    def _with_partners(self, span: Span) -> tuple[Span, list[Hold]]:
        """A span and its holds, widened over the tags that touch it and pair with one inside."""
        (start, end), holds = span, self._holds
        first, last, depth = self._index(start), self._index(end), 0
        for hold in holds[first:last]:
            depth += (hold.role == "open") - (hold.role == "close")
            if depth < 0:
                depth, before = 0, holds[first - 1]
                if before.role == "open" and before.span[1] == start:
                    first, start = first - 1, before.span[0]
        for after in holds[last : last + depth]:
            if after.role == "close" and after.span[0] == end:
                last, end = last + 1, after.span[1]
        return (start, end), holds[first:last]

    def _without_ornaments(self, view: Traced, span: Span) -> Span:
        """Emoji and the like at a sentence's ends are no part of it."""

        def is_ornament(index: int) -> bool:
            if view.text[index] == GAP:
                return self._holds[self._index(view.origins[index, 0])].role == "symbol"
            return view.text[index].isspace()

        start, end = span
        while is_ornament(start):
            start += 1
        while is_ornament(end - 1):
            end -= 1
        return start, end


@functools.lru_cache(maxsize=1024)  # or each use of a glossary's term would take its own copy
def _escaped(text: str) -> str:
    return html.escape(text, quote=False)


def _read_plain(text: str) -> Markup:
    """Lines that a sentence was wrapped over are joined, and their breaks held."""
    markup = Markup()
    for paragraph in interruptible(_PARAGRAPH.finditer(text)) if "\n" in text else ():
        if _PROSE.match(paragraph[0]):
            for wrap in _WRAP.finditer(text, *paragraph.span()):
                markup.hold(text, *wrap.span(), "space")
    return markup


def _typed_gaps(view: Traced, text: str) -> Iterator[Found]:
    """The character that marks a hold is itself held, where the user's text has it."""
    for found in regex.finditer(GAP, view.text):
        if text[slice(*view.origin(found.span()))] == GAP:
            yield Found(found.span(), "symbol")


def _symbols(view: str, spellings: Iterable[str]) -> Iterator[Found]:
    """Symbols written as entities, which a model might otherwise turn into words."""
    symbols = {each for each in spellings if each == "&" or unicodedata.category(each[0])[0] == "S"}
    for found in _SYMBOL.finditer(view) if symbols else ():
        if spelled := next((each for each in (found[0], found[0][0]) if each in symbols), None):
            yield Found((found.start(), found.start() + len(spelled)), "symbol")


def _outside(terms: Iterable[Found], literals: Iterable[Found]) -> Iterator[Found]:
    """The literals that are no part of a glossary's term. A term inside a literal gives way."""
    spans = [(-1, -1), *(term.span for term in terms)]
    for literal in literals:
        if spans[bisect_left(spans, (literal.span[0] + 1,)) - 1][1] < literal.span[1]:
            yield literal
