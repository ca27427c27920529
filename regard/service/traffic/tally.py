"""Counts that all of a server's workers share."""

import copy
import multiprocessing.sharedctypes
from collections.abc import Iterable
from typing import Any, Self


class Tally:
    """Each worker writes to cells of its own and reads the sum, so none needs a lock."""

    def __init__(self, names: Iterable[str], workers: int = 1) -> None:
        self.workers, self._worker = workers, 0
        self._starts = {name: index * workers for index, name in enumerate(names)}
        size = len(self._starts) * workers
        self._cells: Any = (
            multiprocessing.sharedctypes.RawArray("q", size) if workers > 1 else [0] * size
        )

    def __getitem__(self, name: str) -> int:
        start = self._starts[name]
        return int(sum(self._cells[start : start + self.workers]))

    def add(self, name: str, count: int) -> None:
        self._cells[self._starts[name] + self._worker] += count

    def for_worker(self, worker: int) -> Self:
        own = copy.copy(self)
        own._worker = worker
        return own
