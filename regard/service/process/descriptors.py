"""Keeps connections within the limit on open files, past which a new one would be reset."""

import asyncio
import contextlib
import logging
import sys
from collections import OrderedDict

from regard.settings import ServerSettings

logger = logging.getLogger(__name__)

# For the models' files, the event loop, and connections that are just closing.
RESERVED_FILES = 64
# Of the connections, so that a probe always finds one that is idle or free.
BUSY_SHARE = 0.8


def raise_file_limit() -> None:
    """The usual soft limit is 1,024, however many the system would grant."""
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


class IdleConnections:
    """The connections that serve no request, of which the longest idle gives way to a new one."""

    def __init__(self, most_connections: int) -> None:
        self._most = most_connections
        self._idle: OrderedDict[asyncio.Transport, None] = OrderedDict()

    def make_room(self, open_connections: int) -> None:
        if open_connections > self._most and self._idle:
            transport, _ = self._idle.popitem(last=False)
            transport.close()

    def add(self, transport: asyncio.Transport) -> None:
        if not transport.is_closing():
            self._idle[transport] = None

    def discard(self, transport: asyncio.Transport) -> None:
        self._idle.pop(transport, None)
