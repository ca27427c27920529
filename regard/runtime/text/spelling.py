"""Restores the letters that a model's vocabulary lacks, such as the Ö of Österreich."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import takewhile

import regex

from regard.runtime.text.protection import UNKNOWN
from regard.runtime.text.traced import Edit
from regard.runtime.text.writing_systems import UNSPACED

_IN_WORD = rf"\p{{L}}\p{{M}}{UNKNOWN}"
_DAMAGED = regex.compile(rf"(?<![{_IN_WORD}])[\p{{L}}\p{{M}}]*+{UNKNOWN}[{_IN_WORD}]*+")
# Here a word has no visible ends, or a character is one of thousands, so any guess is invented.
_UNGUESSABLE = regex.compile(rf"[{UNSPACED}\p{{Hangul}}\u3001-\u303f]", regex.V1)
# In Arabic, Hebrew and the like, most words start with a particle, so a shared start says nothing.
_CASELESS = regex.compile(r"[\p{Lo}--\p{Latin}]", regex.V1)
# Only a whole word counts there, and only with this many letters to go by.
MIN_CASELESS_LETTERS = 3
# Tokenizers write the Thai and Lao vowel AM as two characters that only look like it.
_SPLIT_VOWELS = {"\u0e4d\u0e32": "\u0e33", "\u0ecd\u0eb2": "\u0eb3"}
_SPLIT_VOWEL = regex.compile("|".join(_SPLIT_VOWELS))


class Speller:
    def __init__(self, words: Sequence[str]) -> None:
        """Index words, which come commonest first with each missing letter in brackets."""
        self._caseless = _is_written_in(_CASELESS, words)
        self._letters: dict[str, tuple[int, list[str]]] = {}
        for rank, word in enumerate(() if _is_written_in(_UNGUESSABLE, words) else words):
            if not _UNGUESSABLE.search(word):
                parts = regex.split(r"\[(.+?)\]", word)
                self._letters.setdefault(UNKNOWN.join(parts[::2]).casefold(), (rank, parts[1::2]))
        self._patterns = sorted(self._letters)

    def restore(self, output: str) -> Iterator[Edit]:
        """Yield edits that mend the spelling. What no word explains stays marked as unknown."""
        if _UNGUESSABLE.search(output):
            for vowel in _SPLIT_VOWEL.finditer(output):
                yield Edit(*vowel.span(), _SPLIT_VOWELS[vowel[0]])
        elif UNKNOWN in output:
            caseless = self._caseless or _CASELESS.search(output)
            find = self._find_whole if caseless else self._find
            for word in _DAMAGED.finditer(output):
                pieces = word[0].split(UNKNOWN)
                letters = find(word[0].casefold()) + [UNKNOWN] * len(pieces)
                spelled = "".join(a + b for a, b in zip(pieces[:-1], letters, strict=False))
                yield Edit(*word.span(), spelled + pieces[-1])

    def _find_whole(self, pattern: str) -> list[str]:
        """Return the missing letters of the commonest word that is exactly like this one."""
        known = len(pattern) - pattern.count(UNKNOWN)
        if known < MIN_CASELESS_LETTERS or pattern not in self._letters:
            return []
        return self._letters[pattern][1]

    def _find(self, pattern: str) -> list[str]:
        """Return the missing letters of the commonest word that starts most like this one."""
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


def _is_written_in(script: regex.Pattern[str], words: Sequence[str]) -> bool:
    """Tell whether a fair part of a list is in this script. Any list has a few foreign words."""
    return 5 * sum(1 for word in words if script.search(word)) > len(words)


def _shared_start(first: str, second: str) -> str:
    same = takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
    return first[: len(list(same))]
