"""Starts a backend in this process: picks a precision, checks it, and runs its lanes."""

import asyncio
import atexit
import gc
import logging
import os
import re
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from numpy.typing import NDArray

from regard.bundle import Bundle
from regard.errors import (
    BundleError,
    DeviceError,
    ModelError,
    OverwrittenError,
    RegardError,
    first_line,
)
from regard.manifest import Classification, Precision, Translation
from regard.runtime.backend import Backend, Facts, Status
from regard.runtime.decoding.engine import SentenceEngine
from regard.runtime.devices.device import Device
from regard.runtime.devices.graph_files import GraphFiles
from regard.runtime.devices.runner import Arrays, Runner
from regard.runtime.devices.sessions import Sessions
from regard.runtime.golden import REPLAY_MARGIN, distance, read_golden
from regard.runtime.scheduling.lane import Engine, Lane
from regard.runtime.scheduling.work_queue import Done, Order, WorkQueue
from regard.runtime.vision.engine import PictureEngine
from regard.runtime.vision.large import LargeDecoders
from regard.settings import ModelSettings

logger = logging.getLogger(__name__)

PREFERRED: dict[str, list[Precision]] = {"cuda": ["fp16", "fp32"], "cpu": ["int8", "fp32"]}
# A decoder step holds the interpreter for a part of its time, so more lanes would queue for that.
MAX_TRANSLATOR_LANES = 4

_OUT_OF_MEMORY = re.compile("out of memory|failed to allocate|alloc_failed", re.IGNORECASE)


class ModelEngine(Engine, Protocol):
    capacity: int
    """The most rows that a step has."""

    def warm_up(self) -> None:
        """Run every shape that the device must capture."""

    def score(self, inputs: Arrays) -> NDArray[Any]:
        """The logits for inputs in the golden vectors' form."""

    def input_cost(self, measure: Callable[[Callable[[], object]], float]) -> float:
        """What a usual input costs a busy lane, given a way to measure a call."""


def make_engine(runner: Runner, spec: Classification | Translation) -> ModelEngine:
    if isinstance(spec, Classification):
        return PictureEngine(runner, spec)
    return SentenceEngine(runner, spec)


def start_backend(name: str, bundle: Bundle, settings: ModelSettings, device: Device) -> Backend:
    """At the best precision that gives PyTorch's answers on this device."""
    bundle.verify_shared_files()
    choice = settings.precision
    *preferred, last = PREFERRED[device.kind] if choice == "auto" else [choice]
    for precision in preferred:
        try:
            return _start(name, bundle, precision, device)
        except _UnfitPrecisionError as reason:
            logger.warning("%s Using %s.", reason, last)
    return _start(name, bundle, last, device)


def _start(name: str, bundle: Bundle, precision: Precision, device: Device) -> Backend:
    """With CUDA graphs where they pass the check, and else with plain runs."""
    if precision not in bundle.manifest.precisions:
        held = ", ".join(bundle.manifest.precisions)
        raise _UnfitPrecisionError(f"{name} has no {precision} graphs, only {held}.")
    if precision == "int8" and device.kind == "cuda":
        raise _UnfitPrecisionError("int8 runs on a CPU only; use fp16, or --device cpu.")
    files = GraphFiles.of(bundle, precision)
    free = device.free_bytes()
    try:
        return Lanes(name, bundle, files, device)
    except DeviceError:
        raise
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base
        if free is not None and _OUT_OF_MEMORY.search(str(error)):
            raise DeviceError(
                f"{name} needs more than the {free // 2**20} MiB that are free on the "
                f"{device.name}; free some, or serve fewer models."
            ) from error
        if not device.captures:
            if isinstance(error, RegardError):
                raise
            raise DeviceError(f"{name} cannot run on this device: {first_line(error)}") from error
        logger.warning("%s runs without CUDA graphs, which failed: %s", name, first_line(error))
    gc.collect()  # frees the first try's device memory
    return _start(name, bundle, precision, replace(device, captures=False))


class Lanes:
    """A checked and warm backend in this process. All its lanes take from one queue."""

    facts: Facts

    def __init__(self, name: str, bundle: Bundle, files: GraphFiles, device: Device) -> None:
        self._name, self._manifest, self._precision = name, bundle.manifest, files.precision
        self._device, self._process = device, os.getpid()
        free = device.free_bytes()
        self._sessions: Sessions | None = Sessions(files, device)
        self._golden, self._queue = read_golden(bundle), WorkQueue()
        self._large = LargeDecoders(device.threads)
        count = device.lanes
        if isinstance(bundle.manifest.spec, Translation):
            count = min(count, MAX_TRANSLATOR_LANES)
        self._lanes = [
            Lane(name, self._queue, device.threads, partial(self._start, n, count), self._check)
            for n in range(count)
        ]
        # A thread that is inside ONNX Runtime as Python exits would abort the process.
        atexit.register(self.close)
        for lane in self._lanes:
            lane.start()
        try:
            for lane in self._lanes:
                lane.started.result()
        except BaseException:
            self.close()
            raise
        if free is not None:
            self.facts = replace(self.facts, device_bytes=free - (device.free_bytes() or 0))
        logger.info("%s runs in %s on %s (%s)", name, self._precision, device.kind, device.name)

    async def run(self, order: Order) -> Done:
        await self._verify_weights()
        done = await self._queue.run(order)
        await self._verify_weights()
        return done

    async def decode_large(self, order: Order) -> Done:
        return await self._large.run(order)

    async def status(self) -> Status:
        fault = None
        if not all(lane.is_alive() and not lane.broken for lane in self._lanes):
            fault = "has stopped working"
        try:
            await self._verify_weights()
        except OverwrittenError:
            fault = "had its weights overwritten in place"
        return Status(
            fault,
            max(lane.stepping_s for lane in self._lanes),
            sum((lane.batch_sizes.copy() for lane in self._lanes), Counter[int]()),
        )

    def close(self) -> None:
        if os.getpid() != self._process:  # after a fork, the threads are the parent's
            return
        atexit.unregister(self.close)
        self._large.close()
        self._queue.close()
        for lane in self._lanes:
            lane.join()
        self._sessions = None

    async def _verify_weights(self) -> None:
        if (sessions := self._sessions) and sessions.files.weights.touched:
            await asyncio.to_thread(sessions.files.weights.verify)

    def _start(self, lane: int, count: int) -> ModelEngine:
        assert self._sessions
        runner = Runner(self._sessions)
        runner.wide = lane == 0  # so that both kinds of session are opened and checked
        engine = make_engine(runner, self._manifest.spec)
        try:
            engine.warm_up()
            self._check(engine)
            if lane == count - 1:
                rate = count / engine.input_cost(_thread_seconds)
                self.facts = Facts(self._device, self._precision, count * engine.capacity, rate)
        except ModelError as error:
            raise self._unfit("gives numbers that are not finite") from error
        return engine

    def _check(self, engine: ModelEngine) -> None:
        limit = self._manifest.checks[self._precision].limit * REPLAY_MARGIN
        golden = self._golden
        found = distance(engine.score(golden), golden["logits"], float(golden["least_spread"]))
        if not found <= limit:
            raise self._unfit(f"is {found:.2g} from PyTorch", f", past the limit of {limit:.2g}")

    def _unfit(self, fault: str, detail: str = "") -> BundleError:
        return _UnfitPrecisionError(
            f"{self._name} in {self._precision} {fault} on this {self._device.kind} device{detail}."
        )


class _UnfitPrecisionError(BundleError):
    """This precision cannot serve here, though another one may."""


def _thread_seconds(call: Callable[[], object]) -> float:
    """Unlike a clock's time, this leaves out the other lanes that are starting."""
    started = time.thread_time()
    call()
    return max(time.thread_time() - started, 1e-6)
