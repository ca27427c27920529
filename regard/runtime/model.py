"""What a classifier and a translator share: choosing a precision, starting, admitting work."""

import asyncio
import contextlib
import functools
import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, Self, TypeVar

from numpy.typing import NDArray

from regard.errors import BundleError, QueueFullError
from regard.manifest import Bundle, Precision
from regard.runtime.device import Device
from regard.runtime.golden import REPLAY_MARGIN, distance, read_golden
from regard.runtime.lanes import Engine, Lanes
from regard.runtime.runner import Arrays, Runner
from regard.runtime.sessions import Sessions
from regard.settings import ModelSettings

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

PREFERRED: dict[str, list[Precision]] = {"cuda": ["fp16", "fp32"], "cpu": ["int8", "fp32"]}


class ModelEngine(Engine, Protocol):
    def warm_up(self) -> None:
        """Run every shape that the device must capture."""

    def score(self, inputs: Arrays) -> NDArray[Any]:
        """The logits for inputs in the golden vectors' form."""


class Model(ABC):
    """A loaded, checked and warm bundle. Any thread or event loop may call it."""

    def __init__(self, name: str, bundle: Bundle, settings: ModelSettings, device: Device) -> None:
        self.name, self.manifest, self.version = name, bundle.manifest, bundle.manifest.version
        self.device = device
        self._settings = settings
        self._admitted, self._admission_lock = 0, threading.Lock()
        self.precision, self._lanes = self._start_at_best_precision(bundle)
        self._helpers = ThreadPoolExecutor(self.device.threads, f"{name}-prepare")
        logger.info(
            "%s runs in %s on %s (%s)", name, self.precision, self.device.kind, self.device.name
        )

    @property
    def healthy(self) -> bool:
        return self._lanes.alive

    def close(self) -> None:
        """Finish the accepted work and stop the model's threads."""
        self._lanes.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def _make_engine(self, runner: Runner) -> ModelEngine: ...

    def _lane_count(self) -> int:
        return self.device.lanes

    def _start_at_best_precision(self, bundle: Bundle) -> tuple[Precision, Lanes]:
        choice = self._settings.precision
        *preferred, last = PREFERRED[self.device.kind] if choice == "auto" else [choice]
        for precision in preferred:
            try:
                return precision, self._start(bundle, precision)
            except _UnfitPrecisionError as reason:
                logger.warning("%s Using %s.", reason, last)
        return last, self._start(bundle, last)

    def _start(self, bundle: Bundle, precision: Precision) -> Lanes:
        if precision not in self.manifest.precisions:
            held = ", ".join(self.manifest.precisions)
            raise _UnfitPrecisionError(f"{self.name} has no {precision} graphs, only {held}.")
        if precision == "int8" and self.device.kind == "cuda":
            raise _UnfitPrecisionError("int8 runs on a CPU only; use fp16, or --device cpu.")
        bundle.verify(precision)
        sessions, golden = Sessions(bundle.folder, precision, self.device), read_golden(bundle)
        limit = self.manifest.checks[precision].limit * REPLAY_MARGIN

        def start_engine(lane: int) -> ModelEngine:
            runner = Runner(sessions)
            runner.wide = lane == 0  # so that both kinds of session are opened and checked
            engine = self._make_engine(runner)
            engine.warm_up()
            if not (found := distance(engine.score(golden), golden["logits"])) <= limit:
                raise _UnfitPrecisionError(
                    f"{self.name} in {precision} is {found:.2g} from PyTorch on this "
                    f"{self.device.kind} device, past the limit of {limit:.2g}."
                )
            return engine

        return Lanes(self.name, self._lane_count(), self.device.threads, start_engine)

    @contextlib.contextmanager
    def _admit(self, inputs: int) -> Iterator[None]:
        """Hold places in the queue. While one is free, a request of any size gets in."""
        with self._admission_lock:
            if self._admitted >= self._settings.max_queue:
                raise QueueFullError(f"The queue of {self.name} is full; try again shortly.")
            self._admitted += inputs
        try:
            yield
        finally:
            with self._admission_lock:
                self._admitted -= inputs

    async def _off_loop(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._helpers, function, *arguments)

    async def _run(self, items: Sequence[Any], rows_each: int = 1) -> list[Any]:
        return await asyncio.wrap_future(self._lanes.queue.put(items, rows_each))


class _UnfitPrecisionError(BundleError):
    """This precision cannot serve here, though another one may."""


def wait_for(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Block on a coroutine. Unlike `asyncio.run`, this also works inside a notebook's loop."""
    future = asyncio.run_coroutine_threadsafe(coroutine, _background_loop())
    try:
        return future.result()
    finally:
        future.cancel()  # after Ctrl-C, withdraws the work that still waits


@functools.cache
def _background_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="regard-calls", daemon=True).start()
    return loop
