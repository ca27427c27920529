"""Decodes large pictures on threads of their own, within one budget of pixels for the process.

Small pictures never wait behind them, and their memory does not grow with their number.
"""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import replace

from regard.errors import QueueFullError, release_frames
from regard.runtime.devices.host_memory import return_free_memory
from regard.runtime.forking import once_per_process
from regard.runtime.scheduling.cancellation import AbandonedError, call_while_wanted
from regard.runtime.scheduling.work_queue import Done, Job, Order, WorkQueue

# A picture that has more than this decodes alone.
DECODING_PIXELS = 64_000_000
WAITING_PIXELS = 8 * DECODING_PIXELS


class LargeDecoders:
    """One model's threads for large pictures. They start when the first one comes."""

    def __init__(self, threads: int) -> None:
        self._queue, self._count = WorkQueue(), threads
        self._threads: list[threading.Thread] = []
        self._lock, self._budget = threading.Lock(), _shared_budget()

    async def run(self, order: Order) -> Done:
        """Call the order's one item. Its size is the pixels that it decodes."""
        with self._lock:
            while len(self._threads) < self._count and not self._queue.closed:
                thread = threading.Thread(target=self._work, name="large-pictures", daemon=True)
                thread.start()
                self._threads.append(thread)
        pixels = min(order.size, DECODING_PIXELS)
        with self._budget.waiting(pixels, may_refuse=order.deadline is not None):
            return await self._queue.run(replace(order, items=[(*order.items, pixels)], size=1))

    def close(self) -> None:
        with self._lock:
            self._queue.close()
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        while self._queue.has_work() or not self._queue.closed:
            for job in self._queue.take(1, wait=True):
                self._decode(job)
                del job  # or an idle thread would keep the file

    def _decode(self, job: Job) -> None:
        decode, pixels = job.item
        with self._budget.decoding(pixels), contextlib.suppress(AbandonedError):
            if pixels > DECODING_PIXELS // 2:  # such a picture sets the process's peak
                return_free_memory()
            try:
                job.finish(call_while_wanted(decode, lambda: job.wanted))
            except Exception as error:
                release_frames(error)
                job.request.fail(error)


class _Budget:
    def __init__(self) -> None:
        self._changed, self._turnstile = threading.Condition(), threading.Lock()
        self._admitted = self._decoding = 0

    @contextlib.contextmanager
    def waiting(self, pixels: int, may_refuse: bool) -> Iterator[None]:
        with self._changed:
            if may_refuse and self._admitted + pixels > WAITING_PIXELS:
                raise QueueFullError("Too many large pictures are waiting; try again shortly.", 5)
            self._admitted += pixels
        try:
            yield
        finally:
            with self._changed:
                self._admitted -= pixels

    @contextlib.contextmanager
    def decoding(self, pixels: int) -> Iterator[None]:
        with self._turnstile, self._changed:  # nothing overtakes a picture that waits for room
            self._changed.wait_for(lambda: self._decoding + pixels <= DECODING_PIXELS)
            self._decoding += pixels
        try:
            yield
        finally:
            with self._changed:
                self._decoding -= pixels
                self._changed.notify_all()


_shared_budget = once_per_process(_Budget)
