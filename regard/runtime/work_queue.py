"""Work that waits for a model. Requests take turns, so a long one holds up no short one."""

import contextlib
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass
from typing import Any

from regard.errors import NotReadyError


class Request:
    """Items that are answered together. Cancelling `future` withdraws those that still wait."""

    def __init__(self, items: Sequence[Any], rows_each: int) -> None:
        self.future: Future[list[Any]] = Future()
        self.rows_each = rows_each
        self.waiting = deque(enumerate(items))
        self._results: list[Any] = [None] * len(items)
        self._finished = 0
        self._lock = threading.Lock()

    def finish(self, index: int, result: Any) -> None:
        with self._lock:
            self._results[index] = result
            self._finished += 1
            if self._finished == len(self._results):
                with contextlib.suppress(InvalidStateError):
                    self.future.set_result(self._results)

    def fail(self, error: BaseException) -> None:
        with contextlib.suppress(InvalidStateError):
            self.future.set_exception(error)


@dataclass(frozen=True, slots=True)
class Job:
    request: Request
    index: int
    item: Any


class WorkQueue:
    def __init__(self) -> None:
        self.closed = False
        self._requests: deque[Request] = deque()
        self._changed = threading.Condition()

    def put(self, items: Sequence[Any], rows_each: int = 1) -> Future[list[Any]]:
        request = Request(items, rows_each)
        with self._changed:
            if self.closed:
                raise NotReadyError("The model has been closed.")
            if items:
                self._requests.append(request)
                self._changed.notify(len(items))
            else:
                request.future.set_result([])
        return request.future

    def take(self, rows: int, wait: bool) -> list[Job]:
        """Whatever waits and fits, at once; there is no timer for a batch to fill."""
        jobs = []
        with self._changed:
            while wait and not self._requests and not self.closed:
                self._changed.wait()
            # Nothing overtakes a job that does not fit yet, or a wide beam might wait forever.
            while self._requests and self._requests[0].rows_each <= rows:
                request = self._requests.popleft()
                if request.future.done():
                    continue
                jobs.append(Job(request, *request.waiting.popleft()))
                rows -= request.rows_each
                if request.waiting:
                    self._requests.append(request)
        return jobs

    def has_work(self) -> bool:
        return bool(self._requests)

    def close(self) -> None:
        """Refuse new work. What waits already is still handed out."""
        with self._changed:
            self.closed = True
            self._changed.notify_all()
