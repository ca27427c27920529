"""Pauses every model of the process while one captures CUDA graphs.

ONNX Runtime captures in CUDA's global mode, where a call from any other thread is an error.
"""

import contextlib
import threading
from collections.abc import Iterator

from regard.runtime.forking import once_per_process


class CaptureLock:
    """A readers-writer lock. A capture that waits goes before new steps, or it would starve."""

    def __init__(self) -> None:
        self._turnstile, self._changed = threading.Lock(), threading.Condition()
        self._users = 0

    @contextlib.contextmanager
    def shared(self) -> Iterator[None]:
        with self._turnstile, self._changed:
            self._users += 1
        try:
            yield
        finally:
            with self._changed:
                self._users -= 1
                self._changed.notify()

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        with self._turnstile:
            with self._changed:
                self._changed.wait_for(lambda: not self._users)
            yield


capture_lock = once_per_process(CaptureLock)
