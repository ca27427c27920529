"""What a classifier and a translator share: helper threads, and the way to their backend."""

import asyncio
import functools
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

from regard.manifest import Bundle
from regard.runtime.backend import Backend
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
        self.name, self.manifest, self.version = name, bundle.manifest, bundle.manifest.version
        self.backend = backend
        self.device, self.precision = backend.facts.device, backend.facts.precision
        self._settings = settings
        self._helpers = ThreadPoolExecutor(
            self.device.threads + self.spare_helpers, f"{name}-prepare"
        )

    def close(self) -> None:
        """Finish the accepted work and stop the model's threads."""
        self.backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _off_loop(self, function: Callable[..., Result], *arguments: Any) -> Result:
        loop, started = asyncio.get_running_loop(), time.monotonic()
        result = await loop.run_in_executor(self._helpers, function, *arguments)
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


@functools.cache
def _background_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="regard-calls", daemon=True).start()
    return loop
