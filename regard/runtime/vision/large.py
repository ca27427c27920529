"""Decodes large pictures on threads of their own, within one budget of pixels for the process.

Small pictures never wait behind them, and their memory does not grow with their number.
"""

import functools
import threading
from dataclasses import replace

from regard.errors import QueueFullError, release_frames
from regard.runtime.scheduling.work_queue import Done, Job, Order, WorkQueue

# A picture that has more than this decodes alone.
DECODING_PIXELS = 64_000_000
WAITING_PIXELS = 8 * DECODING_PIXELS


async def decode_large(order: Order, threads: int) -> Done:
    """Call the order's one item. Its size is the pixels that it decodes."""
    return await _decoders(threads).run(order)


class _Decoders:
    def __init__(self, threads: int) -> None:
        self._queue, self._changed = WorkQueue(), threading.Condition()
        self._admitted = self._decoding = 0
        self._turnstile = threading.Lock()
        for _ in range(threads):
            threading.Thread(target=self._work, name="large-pictures", daemon=True).start()

    async def run(self, order: Order) -> Done:
        pixels = min(order.size, DECODING_PIXELS)
        with self._changed:
            if order.deadline is not None and self._admitted + pixels > WAITING_PIXELS:
                raise QueueFullError("Too many large pictures are waiting; try again shortly.", 5)
            self._admitted += pixels
        try:
            return await self._queue.run(replace(order, items=[(*order.items, pixels)], size=1))
        finally:
            with self._changed:
                self._admitted -= pixels

    def _work(self) -> None:
        while True:
            for job in self._queue.take(1, wait=True):
                self._decode(job)
                del job  # or an idle thread would keep the file

    def _decode(self, job: Job) -> None:
        decode, pixels = job.item
        with self._turnstile, self._changed:  # nothing overtakes a picture that waits for room
            self._changed.wait_for(lambda: self._decoding + pixels <= DECODING_PIXELS)
            self._decoding += pixels
        try:
            if job.wanted:
                job.finish(decode())
        except Exception as error:
            release_frames(error)
            job.request.fail(error)
        finally:
            with self._changed:
                self._decoding -= pixels
                self._changed.notify_all()


_decoders = functools.cache(_Decoders)
