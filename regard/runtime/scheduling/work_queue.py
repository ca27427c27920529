"""Work that waits for a thread. Callers take turns, so a long request holds up no short one."""

import asyncio
import contextlib
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from regard.errors import NotReadyError, WaitError

# In a long queue a paragraph would otherwise wait a whole round for each of its sentences.
ITEMS_PER_TURN = 8


@dataclass(frozen=True, slots=True)
class Order:
    """Items that are answered together."""

    items: Sequence[Any]
    size: int = 1
    """How much of a thread's room each takes."""
    caller: Hashable = None
    deadline: float | None = None
    follows_up: bool = False
    """Whether an earlier order of this caller has been answered."""


class Done(NamedTuple):
    results: list[Any]
    waited_s: float
    ran_s: float


class Request:
    """An order under way. Any thread may finish or fail it; its caller's loop hears of that."""

    def __init__(self, order: Order) -> None:
        self.order, self.waiting = order, deque(enumerate(order.items))
        self.answer: asyncio.Future[Done] = asyncio.get_running_loop().create_future()
        self.begun_at = 0.0
        self._placed_at = time.monotonic()
        self._results: dict[int, Any] = {}

    def finish(self, index: int, result: Any) -> None:
        self._results[index] = result
        if len(self._results) == (count := len(self.order.items)):
            times = self.begun_at - self._placed_at, time.monotonic() - self.begun_at
            self._settle(
                self.answer.set_result, Done([self._results[n] for n in range(count)], *times)
            )

    def fail(self, error: Exception) -> None:
        self._settle(self.answer.set_exception, error)

    def expire(self) -> None:
        if not self.begun_at:
            self.fail(WaitError("The request waited too long for its turn; try again later."))

    def _settle(self, setter: Callable[[Any], None], outcome: object) -> None:
        def settle() -> None:
            if not self.answer.done():
                setter(outcome)

        with contextlib.suppress(RuntimeError):  # the caller's loop has closed
            self.answer.get_loop().call_soon_threadsafe(settle)


@dataclass(frozen=True, slots=True)
class Job:
    request: Request
    index: int
    item: Any

    @property
    def wanted(self) -> bool:
        return not self.request.answer.done()

    def finish(self, result: Any) -> None:
        self.request.finish(self.index, result)


class WorkQueue:
    def __init__(self) -> None:
        self.closed = False
        self._turns: OrderedDict[Hashable, deque[Request]] = OrderedDict()
        self._taken_in_turn = 0
        self._changed = threading.Condition()

    async def run(self, order: Order) -> Done:
        """Cancelling this withdraws the items that are unfinished."""
        if not order.items:
            return Done([], 0, 0)
        request = Request(order)
        with self._changed:
            if self.closed:
                raise NotReadyError("The model has been closed.")
            if order.caller not in self._turns:
                self._turns[order.caller] = deque()
                # A second try finishes what has had its wait already.
                self._turns.move_to_end(order.caller, last=not order.follows_up)
            own = self._turns[order.caller]
            # A document's few retries join the steps of its next chunk, and need none of their own.
            if own and len(order.items) < len(own[-1].waiting):
                own.appendleft(request)
            else:
                own.append(request)
            self._changed.notify(len(order.items))
        if order.deadline is None:
            return await request.answer
        left_s = order.deadline - time.monotonic()
        timer = request.answer.get_loop().call_later(left_s, request.expire)
        try:
            return await request.answer
        finally:
            timer.cancel()

    def take(self, room: int, wait: bool) -> list[Job]:
        """Whatever waits and fits, at once; there is no timer for a batch to fill."""
        jobs = []
        with self._changed:
            while wait and not self._turns and not self.closed:
                self._changed.wait()
            while self._turns:
                caller, requests = next(iter(self._turns.items()))
                request = requests[0]
                if not request.answer.done():
                    # Nothing overtakes a job that does not fit, or a wide beam might wait forever.
                    if (room := room - request.order.size) < 0:
                        break
                    request.begun_at = request.begun_at or time.monotonic()
                    jobs.append(Job(request, *request.waiting.popleft()))
                    self._taken_in_turn += 1
                    turn = min(len(self._turns), ITEMS_PER_TURN)
                    if self._taken_in_turn >= turn or not request.waiting:
                        self._turns.move_to_end(caller)
                        self._taken_in_turn = 0
                if request.answer.done() or not request.waiting:
                    requests.popleft()
                    if not requests:
                        del self._turns[caller]
        return jobs

    def has_work(self) -> bool:
        return bool(self._turns)

    def close(self) -> None:
        """Refuse new work. What waits already is still handed out."""
        with self._changed:
            self.closed = True
            self._changed.notify_all()
