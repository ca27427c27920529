"""What a classifier and a translator share: helper threads, and the way to their backend."""

import asyncio
import os
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Self, TypeVar

from regard.bundle import Bundle
from regard.errors import NotReadyError, RegardError
from regard.runtime.backend import Backend
from regard.runtime.devices.host_memory import return_free_memory
from regard.runtime.forking import once_per_process
from regard.runtime.scheduling.cancellation import in_thread
from regard.runtime.scheduling.tickets import current_ticket
from regard.runtime.scheduling.work_queue import Done, Order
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
        self.device, self.precision = backend.facts.device, backend.facts.precision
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

    async def _off_loop(self, function: Callable[..., Result], *arguments: Any) -> Result:
        started = time.monotonic()
        helpers = None if self._closed else self._helpers  # accepted work still has to finish
        result = await in_thread(helpers, partial(function, *arguments))
        current_ticket().stages_s["prepare"] += time.monotonic() - started
        return result

    async def _on_loop(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """In place of `_off_loop`, for work that costs less than handing it to a thread."""
        started = time.monotonic()
        result = function(*arguments)
        current_ticket().stages_s["prepare"] += time.monotonic() - started
        return result

    async def _run(self, items: Sequence[Any], rows_each: int = 1) -> list[Any]:
        return await self._order(self.backend.run, "model", items, rows_each)

    async def _order(
        self, run: Callable[[Order], Awaitable[Done]], stage: str, items: Sequence[Any], size: int
    ) -> list[Any]:
        ticket = current_ticket()
        order = Order(items, size, ticket.caller, ticket.claim_deadline(), ticket.claim_follow_up())
        done = await run(order)
        ticket.stages_s["queue"] += done.waited_s
        ticket.stages_s[stage] += done.ran_s
        return done.results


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
