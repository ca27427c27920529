"""Tracks where each character of a text came from, through any edits."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from regard.runtime.scheduling.cancellation import interruptible

Span = tuple[int, int]


class Edit(NamedTuple):
    start: int
    end: int
    new: str


@dataclass(frozen=True, slots=True)
class Traced:
    text: str
    origins: NDArray[np.int32]
    """Each row is a character's span in the first text: [characters, 2]."""

    @classmethod
    def of(cls, text: str) -> "Traced":
        starts = np.arange(len(text), dtype=np.int32)
        return cls(text, np.stack([starts, starts + 1], 1))

    @classmethod
    def spliced(cls, text: str, pieces: Iterable[Span | str]) -> "Traced":
        """Join spans of a text, in any order, and new strings, which come from where they stand."""
        texts, starts, read = [], [np.zeros(0, np.int32)], 0
        for piece in interruptible(pieces):
            if isinstance(piece, str):
                texts.append(piece)
                starts.append(np.full(len(piece), max(read - 1, 0), np.int32))
            else:
                texts.append(text[slice(*piece)])
                starts.append(np.arange(*piece, dtype=np.int32))
                read = piece[1]
        first = np.concatenate(starts)
        return cls("".join(texts), np.stack([first, first + 1], 1))

    def index(self, offset: int) -> int:
        """Count the characters from before an offset in the first text, if all are in order."""
        return bisect_left(self.origins[:, 0], offset)

    def insert(self, places: Sequence[int], new: str) -> "Traced":
        """Put a string before each of these characters, which are in order."""
        text = new.join(self.text[a:b] for a, b in pairwise([0, *places, len(self.text)]))
        copies = np.ones(len(self.text), np.int32)
        copies[list(places)] += len(new)
        return Traced(text, self.origins.repeat(copies, 0))

    def part(self, span: Span) -> "Traced":
        return Traced(self.text[slice(*span)], self.origins[slice(*span)])

    def origin(self, span: Span) -> Span:
        """Map a non-empty span to its place in the first text."""
        return int(self.origins[span[0], 0]), int(self.origins[span[1] - 1, 1])

    def edit(self, edits: Iterable[Edit]) -> "Traced":
        """Replace spans that are in order, apart and not empty."""
        texts, origins, read = [], [], 0
        for start, end, new in interruptible(edits):
            texts += [self.text[read:start], new]
            if len(new) != end - start:
                origins.append((start, end, len(new)))
            read = end
        if not texts:
            return self
        return Traced("".join(texts) + self.text[read:], self._origins_after(origins))

    def _origins_after(self, resized: list[tuple[int, int, int]]) -> NDArray[np.int32]:
        """Update the origins, so that a resized span's characters come from the whole of it."""
        origins, copies = self.origins.copy(), np.ones(len(self.text), np.int32)
        for start, end, length in interruptible(resized):
            origins[start, 1] = origins[end - 1, 1]
            copies[start], copies[start + 1 : end] = length, 0
        return origins.repeat(copies, 0)
