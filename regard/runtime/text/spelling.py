"""Restores the letters that a model's vocabulary lacks, such as the Ö of Österreich."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import takewhile

import regex

from regard.runtime.text.holds import UNKNOWN
from regard.runtime.text.traced import Edit

_DAMAGED = regex.compile(rf"(?<![\p{{L}}{UNKNOWN}])\p{{L}}*+{UNKNOWN}[\p{{L}}{UNKNOWN}]*+")


class Speller:
    def __init__(self, words: Sequence[str]) -> None:
        """`words` are commonest first, with each letter that the model lacks in brackets."""
        self._letters: dict[str, tuple[int, list[str]]] = {}
        for rank, word in enumerate(words):
            parts = regex.split(r"\[(.+?)\]", word)
            self._letters.setdefault(UNKNOWN.join(parts[::2]).casefold(), (rank, parts[1::2]))
        self._patterns = sorted(self._letters)

    def restore(self, output: str) -> Iterator[Edit]:
        """What no word explains stays marked as unknown."""
        for word in _DAMAGED.finditer(output) if UNKNOWN in output else ():
            pieces = word[0].split(UNKNOWN)
            letters = self._find(word[0].casefold()) + [UNKNOWN] * len(pieces)
            spelled = "".join(a + b for a, b in zip(pieces[:-1], letters, strict=False))
            yield Edit(*word.span(), spelled + pieces[-1])

    def _find(self, pattern: str) -> list[str]:
        """The letters of the commonest word among those that start most like this one."""
        if pattern in self._letters:
            return self._letters[pattern][1]
        place = bisect_left(self._patterns, pattern)
        neighbours = self._patterns[max(place - 1, 0) : place + 1]
        stem = max((_shared_start(pattern, each) for each in neighbours), key=len, default="")
        if UNKNOWN not in stem or stem == UNKNOWN:
            return []
        first, last = (bisect_left(self._patterns, stem + end) for end in ("", "\U0010ffff"))
        letters = min(self._letters[each] for each in self._patterns[first:last])[1]
        return letters[: stem.count(UNKNOWN)]


def _shared_start(first: str, second: str) -> str:
    same = takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
    return first[: len(list(same))]
