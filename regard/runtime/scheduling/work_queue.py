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


class InferenceRequest(NamedTuple):
    """Items for a model, which are answered together."""

    items: Sequence[Any]
    slots_each: int = 1
    """How many of a model instance's slots an item takes, such as one for each beam."""
    caller: Hashable = None
    deadline: float | None = None
    follows_up: bool = False
    """Whether it goes on with inputs that have had their wait, as a second try does."""
    overdue: bool = False
    """Whether it has run so long that it gets a smaller batch, whose steps are quicker."""


class InferenceResult(NamedTuple):
    """An output for each item, and the request's times by `time.monotonic`."""

    outputs: list[Any]
    queued_at: float
    begun_at: float
    ended_at: float


class PendingRequest:
    """A request under way. Any thread may finish or fail it; its caller's loop hears of that."""

    def __init__(self, request: InferenceRequest) -> None:
        self.slots_each, self.overdue = request.slots_each, request.overdue
        self.waiting = deque(enumerate(request.items))
        self.answer: asyncio.Future[InferenceResult] = asyncio.get_running_loop().create_future()
        self.begun_at = 0.0
        self._queued_at, self._count = time.monotonic(), len(request.items)
        self._outputs: dict[int, Any] = {}

    def finish(self, index: int, output: Any) -> None:
        self._outputs[index] = output
        if len(self._outputs) == self._count:
            outputs = [self._outputs[n] for n in range(self._count)]
            result = InferenceResult(outputs, self._queued_at, self.begun_at, time.monotonic())
            self._settle(self.answer.set_result, result)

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
    """One item of a request, as a thread takes it from the queue."""

    request: PendingRequest
    index: int
    item: Any

    @property
    def wanted(self) -> bool:
        return not self.request.answer.done()

    def finish(self, output: Any) -> None:
        self.request.finish(self.index, output)


class WorkQueue:
    def __init__(self) -> None:
        self.closed = False
        self._turns: OrderedDict[Hashable, deque[PendingRequest]] = OrderedDict()
        self._taken_in_turn = 0
        self._changed = threading.Condition()

    async def run(
        self, request: InferenceRequest, on_queued: Callable[[], None] | None = None
    ) -> InferenceResult:
        """Queue the items and await their outputs. Cancelling this withdraws unfinished ones."""
        if not request.items:
            now = time.monotonic()
            return InferenceResult([], now, now, now)
        pending = self._add(request)
        if on_queued:
            on_queued()
        if request.deadline is None:
            return await pending.answer
        left_s = request.deadline - time.monotonic()
        timer = pending.answer.get_loop().call_later(left_s, pending.expire)
        try:
            return await pending.answer
        finally:
            timer.cancel()

    def take(self, free_slots: int, wait: bool) -> list[Job]:
        """Take whatever waits and fits, at once; there is no timer for a batch to fill."""
        jobs = []
        with self._changed:
            while wait and not self._turns and not self.closed:
                self._changed.wait()
            while self._turns:
                caller, requests = next(iter(self._turns.items()))
                request = requests[0]
                if not request.answer.done():
                    # Nothing overtakes a job that does not fit, or a wide beam might wait forever.
                    if request.slots_each > free_slots:
                        break
                    free_slots -= request.slots_each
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

    def _add(self, request: InferenceRequest) -> PendingRequest:
        pending = PendingRequest(request)
        with self._changed:
            if self.closed:
                raise NotReadyError("The model has been closed.")
            if request.caller not in self._turns:
                self._turns[request.caller] = deque()
                # A second try finishes what has had its wait already.
                self._turns.move_to_end(request.caller, last=not request.follows_up)
            own = self._turns[request.caller]
            # A document's few retries join the steps of its next chunk, and need none of their own.
            if own and len(request.items) < len(own[-1].waiting):
                own.appendleft(pending)
            else:
                own.append(pending)
            self._changed.notify(len(request.items))
        return pending
