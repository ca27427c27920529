"""A model instance: a thread that owns an engine, and feeds it from a queue."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Generic, Protocol, TypeVar

from regard.errors import ModelError, first_line
from regard.runtime.scheduling.work_queue import Job, WorkQueue

logger = logging.getLogger(__name__)


class Engine(Protocol):
    @property
    def free_slots(self) -> int:
        """How many more rows it can take now."""

    def advance(
        self, joining: Sequence[Any], multi_threaded: bool
    ) -> Iterable[tuple[Hashable, Any]]:
        """Take new items, run one step, and return the items that finished with their outputs.

        `multi_threaded` says that other cores are idle, so the step may use them.
        """

    def drop(self, items: Sequence[Any]) -> None:
        """Stop work on unfinished items."""

    def clear(self) -> None:
        """Undo all that a failed step left behind, so that its items can join anew."""


class UnbatchedTask(ABC):
    """An item that joins no batch, such as a request for attention. It runs between two steps."""

    @abstractmethod
    def run(self, engine: Any) -> Any: ...


Own = TypeVar("Own", bound=Engine)

# Waking other cores costs more than they would save on a step as short as this.
BRIEF_STEP_S = 0.001
OVERDUE_BATCH_SIZE = 12

# Shared by all models, since they share the cores.
_busy: set[threading.Thread] = set()


class ModelInstance(threading.Thread, Generic[Own]):
    def __init__(
        self,
        name: str,
        queue: WorkQueue,
        cores: int,
        make_engine: Callable[[], Own],
        check: Callable[[Own], None],
        using_device: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        """`check` raises if an idle engine no longer gives right answers.

        Each step runs inside `using_device`, which may keep it waiting.
        """
        super().__init__(name=name, daemon=True)
        self.started: Future[None] = Future()
        self.broken = False
        self.batch_sizes = Counter[int]()
        self._queue, self._cores = queue, cores
        self._make_engine, self._check, self._using_device = make_engine, check, using_device
        self._running: dict[Hashable, Job] = {}
        self._suspects: deque[Job] = deque()
        self._on_trial = self._brief = False
        self._step_began_at: float | None = None

    @property
    def stepping_s(self) -> float:
        """How long the present step has taken so far."""
        return time.monotonic() - began if (began := self._step_began_at) else 0

    def run(self) -> None:
        try:
            engine = self._make_engine()
        except Exception as error:
            self.started.set_exception(error)
            return
        self.started.set_result(None)
        while self._running or self._suspects or self._queue.has_work() or not self._queue.closed:
            jobs = self._next_jobs(engine)
            self._running |= {job.item: job for job in jobs}
            if self._running:
                with self._using_device():
                    self._timed_step(engine, [job.item for job in jobs])
            del jobs  # or an idle instance would keep their inputs
            if not self._running:
                _busy.discard(self)
        with self._using_device():
            del engine  # frees its memory on the device

    def _next_jobs(self, engine: Own) -> list[Job]:
        if abandoned := [item for item, job in self._running.items() if not job.wanted]:
            engine.drop(abandoned)
            for item in abandoned:
                del self._running[item]
            return []
        if not self._running:
            self._on_trial = bool(self._suspects)
            if self._suspects:
                return [self._suspects.popleft()]
        if self._on_trial or self._is_crowding_overdue_work():
            return []
        return self._queue.take(engine.free_slots, wait=not self._running)

    def _is_crowding_overdue_work(self) -> bool:
        jobs = self._running.values()
        return len(jobs) >= OVERDUE_BATCH_SIZE and any(job.request.overdue for job in jobs)

    def _timed_step(self, engine: Own, new_items: list[Any]) -> None:
        _busy.add(self)
        self._step_began_at = time.monotonic()
        try:
            self._step(engine, new_items)
        except Exception as error:
            self._recover(engine, error)
        self._brief = self.stepping_s < BRIEF_STEP_S
        self._step_began_at = None

    def _step(self, engine: Own, new_items: list[Any]) -> None:
        if self.broken:
            raise ModelError("Its answers can no longer be trusted.")
        tasks = [item for item in new_items if isinstance(item, UnbatchedTask)]
        if size := len(self._running) - len(tasks):
            self.batch_sizes[size] += 1
            joining = [item for item in new_items if not isinstance(item, UnbatchedTask)]
            for item, output in engine.advance(joining, self._may_use_other_cores()):
                self._running.pop(item).finish(output)
        for task in tasks:
            output = task.run(engine)
            self._running.pop(task).finish(output)

    def _may_use_other_cores(self) -> bool:
        wanted_cores = len(_busy)
        if self._queue.has_work():
            wanted_cores += 1
        return wanted_cores < self._cores and not self._brief

    def _recover(self, engine: Own, error: Exception) -> None:
        """Run the failed step's jobs again one by one, so that the one to blame fails alone."""
        jobs = list(self._running.values())
        self._running.clear()
        try:
            if not self.broken:
                engine.clear()
                self._check(engine)
        except Exception as fault:
            logger.error("%s no longer gives right answers: %s", self.name, first_line(fault))
            self.broken = True
        if len(jobs) > 1 and not self.broken:
            self._suspects += jobs
            return
        for job in jobs:
            job.request.fail(ModelError(f"A step of {self.name} failed: {first_line(error)}"))
