"""Keeps connections within the limit on open files, past which a new one would be reset."""

import contextlib
import logging
import sys
from collections import OrderedDict
from typing import Protocol

from regard.service.core.registry import Registry
from regard.settings import ServerSettings

logger = logging.getLogger(__name__)

# For the models' files, the event loop, and connections that are just closing.
RESERVED_FILES = 64
# Of the connections, so that a probe always finds one that is idle or free.
BUSY_SHARE = 0.8


def raise_file_limit() -> None:
    """Take all the open files that the system grants; the usual soft limit is 1,024."""
    if sys.platform != "win32":
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError):  # macOS reports a limit that it does not grant
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def most_connections(models: int) -> int:
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if files == resource.RLIM_INFINITY:
        return sys.maxsize
    return max(files - RESERVED_FILES - 2 * models, files // 4)


def fit_requests(settings: ServerSettings, connections: int) -> ServerSettings:
    """Lower `max_requests` to what so many connections can carry."""
    budgets = 2 if settings.api_key else 1  # bodies that may hold a key have one of their own
    fitting = int(BUSY_SHARE * connections / budgets)
    if settings.max_requests <= fitting:
        return settings
    logger.warning("The limit on open files (ulimit -n) allows %d requests at once.", fitting)
    return settings.model_copy(update={"max_requests": fitting})


class Evictable(Protocol):
    @property
    def is_idle(self) -> bool: ...

    def evict(self) -> None: ...


class ConnectionLimit:
    """At the limit, the connection that has been idle longest gives way to a new one."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._by_last_use: OrderedDict[Evictable, None] = OrderedDict()

    def add(self, connection: Evictable) -> None:
        models = len(self._registry.active()) if self._registry.is_ready else 0
        if len(self._by_last_use) >= most_connections(models):
            idle = next((each for each in self._by_last_use if each.is_idle), None)
            if idle:
                self.discard(idle)
                idle.evict()
        self._by_last_use[connection] = None

    def note_use(self, connection: Evictable) -> None:
        if connection in self._by_last_use:
            self._by_last_use.move_to_end(connection)

    def discard(self, connection: Evictable) -> None:
        self._by_last_use.pop(connection, None)
