"""Lets work on a helper thread stop once nobody waits for it. No thread can be stopped by force."""

import asyncio
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from typing import TypeVar

Result = TypeVar("Result")


class AbandonedError(BaseException):
    """The caller has left. As with asyncio's cancellation, `except Exception` lets it pass."""


class _Current(threading.local):
    wanted: Callable[[], bool] | None = None


_current = _Current()


async def in_thread(executor: Executor | None, function: Callable[[], Result]) -> Result:
    """Call a function on the executor. Cancelling this ends it at its next `stop_if_abandoned`."""
    loop = asyncio.get_running_loop()
    waiting = True
    try:
        return await loop.run_in_executor(executor, call_while_wanted, function, lambda: waiting)
    finally:
        waiting = False


def call_while_wanted(function: Callable[[], Result], wanted: Callable[[], bool]) -> Result:
    _current.wanted = wanted
    try:
        stop_if_abandoned()
        return function()
    finally:
        _current.wanted = None


def stop_if_abandoned() -> None:
    if (wanted := _current.wanted) and not wanted():
        raise AbandonedError


def interruptible(items: Iterable[Result]) -> Iterator[Result]:
    """Wrap a loop whose length is up to the user, so that it ends when they leave."""
    for item in items:
        stop_if_abandoned()
        yield item
