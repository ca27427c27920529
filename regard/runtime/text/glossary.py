"""Finds a glossary's terms in a text."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from itertools import accumulate

import regex

from regard.errors import InputError, LimitError
from regard.runtime.scheduling.cancellation import interruptible
from regard.runtime.text.protection import Found

MAX_TERMS = 1000
MAX_TERM_CHARACTERS = 200

# Scripts that put spaces between words; in the others a term may start anywhere.
_IN_WORD = r"[\p{Cased}\p{Arabic}\p{Hebrew}\p{Devanagari}\p{M}\d]"
_EDGE = regex.compile(rf"(?<!{_IN_WORD})|(?!{_IN_WORD})")


class Glossary:
    """Matches terms as whole words in any case, the longest first.

    They are looked up in a sorted list. A pattern would try every term at every word.
    """

    def __init__(self, translations: Mapping[str, str]) -> None:
        if len(translations) > MAX_TERMS:
            raise LimitError(f"The glossary is past the limit of {MAX_TERMS} terms.")
        if any(len(each) > MAX_TERM_CHARACTERS for pair in translations.items() for each in pair):
            raise LimitError(f"A term is past the limit of {MAX_TERM_CHARACTERS} characters.")
        self._exact = {" ".join(term.split()): text for term, text in translations.items()}
        if "" in self._exact:
            raise InputError("The glossary has an empty term.")
        self._folded = {term.casefold(): text for term, text in reversed(self._exact.items())}
        self._sorted = sorted(self._folded)
        self._longest = max(map(len, self._sorted), default=0)
        self._initials = {term[0] for term in self._sorted}
        # For each term, the longest other term that it starts with.
        self._parents: dict[str, str] = {}
        previous = ""
        for term in self._sorted:
            self._parents[term], previous = self._longest_prefix(term, previous), term

    def find(self, view: str) -> Iterator[Found]:
        if not self._sorted:
            return
        # Folding may lengthen a text, as from Straße to strasse.
        folded, read = view.casefold(), 0
        offsets = list(accumulate(map(len, map(str.casefold, view)), initial=0))
        edges = {
            offsets[each.start()]: each.start() for each in interruptible(_EDGE.finditer(view))
        }
        for place, start in interruptible(edges.items()):
            if start < read or folded[place : place + 1] not in self._initials:
                continue
            window = folded[place : place + self._longest]
            index = bisect_right(self._sorted, window)
            term = self._longest_prefix(window, self._sorted[index - 1] if index else "")
            while term and place + len(term) not in edges:
                term = self._parents[term]
            if term:
                read = edges[place + len(term)]
                text = self._exact.get(view[start:read], self._folded[term])
                yield Found((start, read), "word", text)

    def _longest_prefix(self, text: str, term: str) -> str:
        """Find the longest term that a text starts with, given the last that sorts before it."""
        while not text.startswith(term):
            term = self._parents[term]
        return term
