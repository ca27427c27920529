"""Counters that all of a server's workers share."""

import copy
import multiprocessing.sharedctypes
from typing import Any, Self

READY_WORKERS, REQUESTS, BODY_BYTES, UNPROVEN_REQUESTS, UNPROVEN_BODY_BYTES = range(5)
# Each model's name gets one of these, for the depth of its queue.
QUEUE_DEPTHS = range(5, 4096)


class SharedCounters:
    """Each worker writes to cells of its own and reads the sum, so none needs a lock."""

    def __init__(self, workers: int = 1) -> None:
        self.workers, self._worker = workers, 0
        size = QUEUE_DEPTHS.stop * workers
        self._cells: Any = (
            multiprocessing.sharedctypes.RawArray("q", size) if workers > 1 else [0] * size
        )

    def __getitem__(self, counter: int) -> int:
        start = counter * self.workers
        return int(sum(self._cells[start : start + self.workers]))

    def add(self, counter: int, count: int) -> None:
        self._cells[counter * self.workers + self._worker] += count

    def for_worker(self, worker: int) -> Self:
        own = copy.copy(self)
        own._worker = worker
        return own
