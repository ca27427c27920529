"""The threads that run a model. Each owns an engine, and all take from one queue."""

import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Protocol

from regard.runtime.work_queue import Job, WorkQueue


class Engine(Protocol):
    @property
    def room(self) -> int:
        """How many more rows it can take now."""

    def advance(self, joining: Sequence[Any], alone: bool) -> Iterable[tuple[Hashable, Any]]:
        """Take new items, run one step, and return the items that finished with their results.

        `alone` says that other cores are idle, so the step may use them.
        """

    def clear(self) -> None:
        """Forget unfinished items after a failure."""


@dataclass(frozen=True, eq=False)
class Errand:
    """Work that joins no batch. It runs between two steps, and is given the lane's engine."""

    run: Callable[[Any], Any]


# Shared by all models, since they share the cores.
_busy_lanes: set[threading.Thread] = set()


class Lanes:
    def __init__(self, name: str, count: int, cores: int, start: Callable[[int], Engine]) -> None:
        """Call `start` with each lane's number, on its thread, and wait until all are up."""
        self.queue = WorkQueue()
        self._cores = cores
        started: list[Future[None]] = [Future() for _ in range(count)]
        self._threads = [
            threading.Thread(
                target=self._run, args=(start, lane, future), name=f"{name}-{lane}", daemon=True
            )
            for lane, future in enumerate(started)
        ]
        for thread in self._threads:
            thread.start()
        try:
            for future in started:
                future.result()
        except BaseException:
            self.close()
            raise

    @property
    def alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    def close(self) -> None:
        """Finish the accepted work, then stop."""
        self.queue.close()
        for thread in self._threads:
            thread.join()

    def _run(self, start: Callable[[int], Engine], lane: int, started: Future[None]) -> None:
        try:
            engine = start(lane)
        except Exception as error:
            started.set_exception(error)
            return
        started.set_result(None)
        running: dict[Hashable, Job] = {}
        while running or self.queue.has_work() or not self.queue.closed:
            jobs = self.queue.take(engine.room, wait=not running)
            _busy_lanes.add(threading.current_thread())
            self._step(engine, jobs, running)
            if not running:
                _busy_lanes.discard(threading.current_thread())

    def _step(self, engine: Engine, jobs: list[Job], running: dict[Hashable, Job]) -> None:
        joining = {job.item: job for job in jobs if not isinstance(job.item, Errand)}
        running |= joining
        try:
            if running:
                alone = len(_busy_lanes) + self.queue.has_work() < self._cores
                for item, result in engine.advance(list(joining), alone):
                    job = running[item]
                    job.request.finish(job.index, result)
                    del running[item]
        except Exception as error:
            for job in running.values():
                job.request.fail(error)
            running.clear()
            engine.clear()
        for job in jobs:
            if isinstance(job.item, Errand):
                try:
                    job.request.finish(job.index, job.item.run(engine))
                except Exception as error:
                    job.request.fail(error)
