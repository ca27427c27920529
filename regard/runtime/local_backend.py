"""A checked and warm backend in this process: model instances that take from one queue."""

import asyncio
import atexit
import logging
import os
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from regard.bundle import Bundle
from regard.errors import BundleError, ModelError, OverwrittenError
from regard.manifest import Translation
from regard.runtime.backend import BackendInfo, BackendStatus
from regard.runtime.devices.device import Device
from regard.runtime.devices.graph_files import GraphFiles
from regard.runtime.devices.runner import Runner
from regard.runtime.devices.sessions import Sessions
from regard.runtime.engines import ModelEngine, make_engine
from regard.runtime.golden import REPLAY_MARGIN, golden_distance, read_golden
from regard.runtime.scheduling.instance import ModelInstance
from regard.runtime.scheduling.pixel_budget import PixelBudget, process_pixel_budget
from regard.runtime.scheduling.work_queue import InferenceRequest, InferenceResult, WorkQueue

logger = logging.getLogger(__name__)

# A decoder step holds the interpreter for a part of its time, so more would queue for that.
MAX_TRANSLATOR_INSTANCES = 4


class UnfitPrecisionError(BundleError):
    """This precision cannot serve here, though another one may."""


class LocalBackend:
    info: BackendInfo

    def __init__(self, name: str, bundle: Bundle, files: GraphFiles, device: Device) -> None:
        """The caller holds `device.capturing()`."""
        self.pixel_budget: PixelBudget = process_pixel_budget()
        self._name, self._manifest, self._precision = name, bundle.manifest, files.precision
        self._device, self._process = device, os.getpid()
        free = device.traits.free_bytes()
        self._sessions: Sessions | None = Sessions(files, device)
        self._golden, self._queue = read_golden(bundle), WorkQueue()
        self._instances: list[ModelInstance[ModelEngine]] = []
        # A thread that is inside ONNX Runtime as Python exits would abort the process.
        atexit.register(self.close)
        try:
            self._start_instances()
        except Exception:
            self._stop_instances()
            self._sessions = None
            raise
        if free is not None:
            self.info = replace(self.info, device_bytes=free - (device.traits.free_bytes() or 0))
        logger.info("%s runs in %s on %s (%s)", name, self._precision, device.kind, device.name)

    async def run(self, request: InferenceRequest) -> InferenceResult:
        await self._verify_weights()
        result = await self._queue.run(request)
        await self._verify_weights()
        return result

    async def status(self) -> BackendStatus:
        fault = None
        if not all(each.is_alive() and not each.broken for each in self._instances):
            fault = "has stopped working"
        try:
            await self._verify_weights()
        except OverwrittenError:
            fault = "had its weights overwritten in place"
        return BackendStatus(
            fault,
            max((each.stepping_s for each in self._instances), default=0),
            sum((each.batch_sizes.copy() for each in self._instances), Counter[int]()),
        )

    def close(self) -> None:
        if os.getpid() == self._process:  # after a fork, the threads are the parent's
            self._stop_instances()
            with self._device.in_use():
                self._sessions = None

    @property
    def _instance_count(self) -> int:
        count = int(min(self._device.threads, self._device.batching.max_instances))
        if isinstance(self._manifest.spec, Translation):
            return min(count, MAX_TRANSLATOR_INSTANCES)
        return count

    def _start_instances(self) -> None:
        device = self._device
        for number in range(self._instance_count):
            start = partial(self._start_engine, number)
            instance = ModelInstance(
                self._name, self._queue, device.threads, start, self._check, device.in_use
            )
            instance.start()
            self._instances.append(instance)
        for instance in self._instances:
            instance.started.result()

    def _stop_instances(self) -> None:
        atexit.unregister(self.close)
        self._queue.close()
        for instance in self._instances:
            instance.join()
        self._instances = []  # they point back at this backend

    async def _verify_weights(self) -> None:
        if (sessions := self._sessions) and sessions.files.weights.touched:
            await asyncio.to_thread(sessions.files.weights.verify)

    def _start_engine(self, number: int) -> ModelEngine:
        assert self._sessions
        runner, count = Runner(self._sessions), self._instance_count
        runner.multi_threaded = number == 0  # so that both kinds of session are opened and checked
        engine = make_engine(runner, self._manifest.spec)
        try:
            engine.warm_up()
            self._check(engine)
            if number == count - 1:
                rate = count / engine.input_cost(_thread_seconds)
                capacity = count * engine.capacity
                self.info = BackendInfo(self._device, self._precision, capacity, rate)
        except ModelError as error:
            raise self._unfit("gives numbers that are not finite") from error
        return engine

    def _check(self, engine: ModelEngine) -> None:
        limit = self._manifest.checks[self._precision].limit * REPLAY_MARGIN
        found = golden_distance(engine.score(self._golden), self._golden)
        if not found <= limit:
            raise self._unfit(f"is {found:.2g} from PyTorch", f", past the limit of {limit:.2g}")

    def _unfit(self, fault: str, detail: str = "") -> BundleError:
        return UnfitPrecisionError(
            f"{self._name} in {self._precision} {fault} on this {self._device.kind} device{detail}."
        )


def _thread_seconds(call: Callable[[], object]) -> float:
    """Time a call by its thread's CPU time, which leaves out other instances that are starting."""
    started = time.thread_time()
    call()
    return max(time.thread_time() - started, 1e-6)
