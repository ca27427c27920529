"""Text that remembers, through any edits, where each of its characters came from."""

from collections.abc import Iterable
from dataclasses import dataclass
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
    """Each character's span in the first text: [characters, 2]."""

    @classmethod
    def of(cls, text: str) -> "Traced":
        starts = np.arange(len(text), dtype=np.int32)
        return cls(text, np.stack([starts, starts + 1], 1))

    def part(self, span: Span) -> "Traced":
        return Traced(self.text[slice(*span)], self.origins[slice(*span)])

    def origin(self, span: Span) -> Span:
        """Where a span that is not empty stood in the first text."""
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
        """The new characters of a span all come from the whole of it."""
        origins, copies = self.origins.copy(), np.ones(len(self.text), np.int32)
        for start, end, length in interruptible(resized):
            origins[start, 1] = origins[end - 1, 1]
            copies[start], copies[start + 1 : end] = length, 0
        return origins.repeat(copies, 0)
