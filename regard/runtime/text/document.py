"""Splits a user's text into sentences to translate, each with its protected spans."""

import functools
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import regex

from regard.runtime.scheduling.cancellation import interruptible
from regard.runtime.text import formats
from regard.runtime.text.formats import Format as Format
from regard.runtime.text.formats.abbreviations import spell_out
from regard.runtime.text.glossary import Glossary
from regard.runtime.text.markup import BREAK, Escape, Mark
from regard.runtime.text.protection import GAP, Found, ProtectedSpan, find_literals
from regard.runtime.text.sentences import divide, find_sentences
from regard.runtime.text.traced import Span, Traced

NO_GLOSSARY = Glossary({})
# A few entities stand for a symbol with a mark.
_SYMBOL = regex.compile(r"[&\p{S}]\p{M}?")


@dataclass(frozen=True, slots=True)
class Sentence:
    document: "Document"
    view: Traced
    """This is the sentence's part of the document's view."""
    span: Span
    """The translation replaces this span of the user's text."""
    protected_spans: Sequence[ProtectedSpan]

    def divide(self, parts: int) -> list["Sentence"]:
        spans = divide(self.view.text, (0, len(self.view.text)), parts)
        return list(self.document.cut(self.view, spans))


class Document:
    def __init__(
        self, text: str, format: Format, glossary: Glossary = NO_GLOSSARY, target: str | None = None
    ) -> None:
        """Read a text by its format. `target` is the language to translate it into, if any."""
        self.original, self.format, self.target = text, format, target
        self.markup = formats.read(text, format, target)
        self.text = self.markup.text
        """Spans refer to this: `original`, as the reader of a catalogue or a page rewrote it."""
        if format == "raw":
            return
        self.protect(lambda view: _typed_gaps(self.view, self.text))
        self.protect(lambda view: _outside(glossary.find(view), _literals(view)))
        self.protect(glossary.find)
        if self.markup.spellings:
            self.protect(lambda view: _symbols(view, self.markup.spellings))

    @property
    def view(self) -> Traced:
        return self.markup.view

    def protect(self, find: Callable[[str], Iterable[Found]]) -> None:
        """Protect the spans that `find` gives for the view, replacing any inside them."""
        self.markup.apply(map(self._mark, find(self.view.text)))

    def escaped(self, text: str, offset: int) -> str:
        """Escape new text as the format requires at this offset."""
        escape = self.markup.escape_at(offset)
        return _escaped(escape, text) if escape else text

    def original_span(self, span: Span) -> Span:
        """Map a non-empty span of `text` to its place in `original`."""
        return self.markup.rewritten.origin(span) if self.markup.rewritten else span

    @property
    def protected_characters(self) -> int:
        """Count the characters that the protected spans put into a translation."""
        return sum(len(protected.text) for protected in self.markup.protected_spans)

    def sentences(self, language: str) -> Iterator[Sentence]:
        if self.format == "raw":
            whole = Sentence(self, self.view, (0, len(self.text)), [])
            return iter([whole] if self.text.strip() else [])
        view = self.view
        if language.partition("-")[0] == "en":
            view = view.edit(spell_out(view.text))
        return self.cut(view, find_sentences(view.text, language))

    def cut(self, view: Traced, spans: Iterable[Span]) -> Iterator[Sentence]:
        for span in interruptible(spans):
            part = view.part(self._without_edge_symbols(view, span))
            yield Sentence(self, part, *self._with_partners(part.origin((0, len(part.text)))))

    def kept(self, span: Span) -> str:
        """Return a span's text untranslated, with only the glossary applied."""
        pieces, read = [], span[0]
        for protected in self.protected_in(span):
            pieces += [self.text[read : protected.span[0]], protected.text]
            read = max(read, protected.span[1])
        return "".join(pieces) + self.text[read : span[1]]

    def protected_in(self, span: Span) -> list[ProtectedSpan]:
        return self.markup.protected_spans[self.markup.index(span[0]) : self.markup.index(span[1])]

    def _mark(self, found: Found) -> Mark:
        text = found.replacement
        if text is not None:
            text = self.escaped(text, self.view.origin(found.span)[0])
            if not (text.strip() or self.markup.blank_lines):
                text = None
        return Mark(*found.span, found.role, shown=GAP, text=text)

    def _with_partners(self, span: Span) -> tuple[Span, list[ProtectedSpan]]:
        """Widen a span over adjacent tags that pair with one inside, and list what it protects."""
        (start, end), protected_spans = span, self.markup.protected_spans
        first, last, depth = self.markup.index(start), self.markup.index(end), 0
        for protected in protected_spans[first:last]:
            if protected.role == "open":
                depth += 1
            elif protected.role == "close":
                depth -= 1
            if depth < 0:
                depth, before = 0, protected_spans[first - 1]
                if before.role == "open" and before.span[1] == start:
                    first, start = first - 1, before.span[0]
        for after in protected_spans[last : last + depth]:
            if after.role == "close" and after.span[0] == end:
                last, end = last + 1, after.span[1]
        return (start, end), protected_spans[first:last]

    def _without_edge_symbols(self, view: Traced, span: Span) -> Span:
        """Trim emoji and other symbols from the ends of a sentence."""

        def is_symbol_or_space(index: int) -> bool:
            if view.text[index] == GAP:
                number = self.markup.index(view.origins[index, 0])
                return self.markup.protected_spans[number].role == "symbol"
            return view.text[index].isspace()

        start, end = span
        while is_symbol_or_space(start):
            start += 1
        while is_symbol_or_space(end - 1):
            end -= 1
        return start, end


@functools.lru_cache(maxsize=1024)  # or each use of a glossary's term would take its own copy
def _escaped(escape: Escape, text: str) -> str:
    return escape(text)


def _literals(view: str) -> Iterator[Found]:
    return (found for found in find_literals(view) if BREAK not in view[slice(*found.span)])


def _typed_gaps(view: Traced, text: str) -> Iterator[Found]:
    """Find where the user typed `GAP` itself, which must then be protected too."""
    for found in regex.finditer(GAP, view.text):
        if text[slice(*view.origin(found.span()))] == GAP:
            yield Found(found.span(), "symbol")


def _symbols(view: str, spellings: Iterable[str]) -> Iterator[Found]:
    """Find the symbols written as entities, which a model might otherwise turn into words."""
    symbols = {each for each in spellings if each == "&" or unicodedata.category(each[0])[0] == "S"}
    for found in _SYMBOL.finditer(view) if symbols else ():
        if spelled := next((each for each in (found[0], found[0][0]) if each in symbols), None):
            yield Found((found.start(), found.start() + len(spelled)), "symbol")


def _outside(terms: Iterable[Found], literals: Iterable[Found]) -> Iterator[Found]:
    """Drop the literals that lie within a glossary term. A term inside a literal gives way."""
    spans = [(-1, -1), *(term.span for term in terms)]
    for literal in literals:
        if spans[bisect_left(spans, (literal.span[0] + 1,)) - 1][1] < literal.span[1]:
            yield literal
