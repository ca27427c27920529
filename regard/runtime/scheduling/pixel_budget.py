"""Bounds the pixels of the large pictures that wait or decode at once, and so their memory."""

import threading
from collections.abc import Hashable
from typing import NamedTuple, Protocol

from regard.errors import QueueFullError
from regard.runtime.forking import once_per_process
from regard.runtime.scheduling.work_queue import InferenceRequest, WorkQueue

# A picture that has more than this decodes alone.
DECODING_PIXELS = 64_000_000
WAITING_PIXELS = 8 * DECODING_PIXELS


class PixelClaim(NamedTuple):
    id: int
    pixels: int
    caller: Hashable
    deadline: float | None
    """A claim with none is part of a request that has begun, and is never refused."""


class PixelBudget(Protocol):
    async def acquire(self, claim: PixelClaim) -> None:
        """Wait until the picture may decode. However this ends, `release` must follow."""

    def release(self, claim: PixelClaim) -> None:
        """Give the pixels back. Any thread may call this."""


class LocalPixelBudget:
    def __init__(self) -> None:
        self._queue, self._lock = WorkQueue(), threading.Lock()
        self._admitted: dict[PixelClaim, int] = {}
        self._decoding: dict[PixelClaim, int] = {}

    async def acquire(self, claim: PixelClaim) -> None:
        pixels = min(claim.pixels, DECODING_PIXELS)
        with self._lock:
            is_full = sum(self._admitted.values()) + pixels > WAITING_PIXELS
            if is_full and claim.deadline is not None:
                raise QueueFullError("Too many large pictures are waiting; try again shortly.", 5)
            self._admitted[claim] = pixels
        request = InferenceRequest([claim], pixels, claim.caller, claim.deadline)
        await self._queue.run(request, on_queued=self._grant)

    def release(self, claim: PixelClaim) -> None:
        with self._lock:
            self._admitted.pop(claim, None)
            self._decoding.pop(claim, None)
        self._grant()

    def _grant(self) -> None:
        with self._lock:
            free_pixels = DECODING_PIXELS - sum(self._decoding.values())
            for job in self._queue.take(free_pixels, wait=False):
                if job.item in self._admitted:
                    self._decoding[job.item] = job.request.slots_each
                job.finish(None)


process_pixel_budget = once_per_process(LocalPixelBudget)
