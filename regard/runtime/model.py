"""What a classifier and a translator share: helper threads, and the way to their backend."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

from regard.bundle import Bundle
from regard.errors import NotReadyError, RegardError
from regard.runtime.backend import Backend
from regard.runtime.devices.host_memory import return_free_memory
from regard.runtime.forking import once_per_process
from regard.runtime.scheduling.cancellation import in_thread
from regard.runtime.scheduling.context import RequestContext
from regard.runtime.scheduling.work_queue import InferenceRequest
from regard.settings import ModelSettings

Result = TypeVar("Result")


class Model:
    """A loaded, checked and warm bundle. Any thread or event loop may call it."""

    spare_helpers = 0

    def __init__(
        self, name: str, bundle: Bundle, settings: ModelSettings, backend: Backend
    ) -> None:
        self.name, self.manifest, self.version = name, bundle.manifest, bundle.version
        self.backend = backend
        self.device, self.precision = backend.info.device, backend.info.precision
        self._settings, self._process, self._closed = settings, os.getpid(), False
        self._helpers = ThreadPoolExecutor(
            self.device.threads + self.spare_helpers, f"{name}-prepare"
        )

    def close(self) -> None:
        """Finish the accepted work, then free the model's threads, sessions and files."""
        if os.getpid() == self._process:
            self._closed = True
            self.backend.close()
            self._helpers.shutdown()
            self._forget()
            return_free_memory()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _forget(self) -> None:
        """Drop what a kind of model holds beside its backend."""

    def _require_usable(self) -> None:
        if os.getpid() != self._process:
            raise RegardError(
                f"{self.name} was loaded before this process forked, and its threads stayed in the "
                "parent; load it after the fork, for example without Gunicorn's --preload."
            )
        if self._closed:
            raise NotReadyError("The model has been closed.")

    async def _off_loop(self, context: RequestContext, function: Callable[[], Result]) -> Result:
        """Call a function on a helper thread, as a part of the request's preparation."""
        started_at = time.monotonic()
        helpers = None if self._closed else self._helpers  # accepted work still has to finish
        result = await in_thread(helpers, function)
        context.record("prepare", started_at, time.monotonic())
        return result

    async def _on_loop(self, context: RequestContext, function: Callable[[], Result]) -> Result:
        """Call a function at once, where that costs less than handing it to a thread."""
        started_at = time.monotonic()
        result = function()
        context.record("prepare", started_at, time.monotonic())
        return result

    async def _run(
        self,
        context: RequestContext,
        items: Sequence[Any],
        slots_each: int = 1,
        follows_up: bool = False,
        overdue: bool = False,
    ) -> list[Any]:
        """Queue items for the model, and return their outputs in order."""
        deadline = context.claim_deadline()
        request = InferenceRequest(items, slots_each, context.caller, deadline, follows_up, overdue)
        result = await self.backend.run(request)
        context.record("queue", result.queued_at, result.begun_at)
        context.record("model", result.begun_at, result.ended_at)
        return result.outputs


def wait_for(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Block on a coroutine. Unlike `asyncio.run`, this also works inside a notebook's loop."""
    future = asyncio.run_coroutine_threadsafe(coroutine, _background_loop())
    try:
        return future.result()
    finally:
        future.cancel()  # after Ctrl-C, withdraws the work that still waits


@once_per_process
def _background_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="regard-calls", daemon=True).start()
    return loop
