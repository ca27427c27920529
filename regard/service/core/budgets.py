"""Bounds the requests that the server holds at once, and the bytes of their bodies."""

from typing import Self

from regard.errors import LimitError, QueueFullError
from regard.service.core.counters import SharedCounters
from regard.settings import ServerSettings


class Budget:
    def __init__(
        self, settings: ServerSettings, counters: SharedCounters, requests: int, body_bytes: int
    ) -> None:
        """`requests` and `body_bytes` say which of the counters are its own."""
        self._settings, self._counters = settings, counters
        self._requests, self._body_bytes = requests, body_bytes

    @property
    def requests(self) -> int:
        return self._counters[self._requests]

    @property
    def body_bytes(self) -> int:
        return self._counters[self._body_bytes]

    def check_room(self, size: int) -> None:
        self.check_bytes(size, self.body_bytes)
        if self.requests >= self._settings.max_requests:
            raise QueueFullError("The server has too many requests; try again shortly.")

    def check_bytes(self, own: int, others: int) -> None:
        if own > (limit := self._settings.max_body_bytes):
            raise LimitError(f"The body is past the limit of {limit} bytes.")
        # A body may use at most half of the free budget, so large ones never shut out small ones.
        if others and others + 2 * own > self._settings.max_held_bytes:
            raise QueueFullError("The server holds too many bytes; try again shortly.", 2)

    def add(self, requests: int, body_bytes: int) -> None:
        self._counters.add(self._requests, requests)
        self._counters.add(self._body_bytes, body_bytes)


class Reservation:
    """One request's part of a budget, for the length of a `with` block."""

    def __init__(self, budget: Budget, declared_bytes: int) -> None:
        budget.check_room(declared_bytes)
        self._budget, self._bytes = budget, 0

    def __enter__(self) -> Self:
        self._budget.add(1, 0)
        return self

    def __exit__(self, *_: object) -> None:
        self._budget.add(-1, -self._bytes)

    def grow(self, count: int) -> None:
        """Count bytes as they arrive, so a client that only announces them blocks nobody."""
        self._budget.check_bytes(self._bytes + count, self._budget.body_bytes - self._bytes)
        self._bytes += count
        self._budget.add(0, count)

    def move_to(self, budget: Budget) -> None:
        budget.check_room(self._bytes)
        self._budget.add(-1, -self._bytes)
        budget.add(1, self._bytes)
        self._budget = budget
