"""The server process: it listens at once, is ready when its models are, and drains to stop."""

import contextlib
import logging
import os
import signal
import socket
import sys
import threading
from functools import partial
from types import FrameType
from typing import Any

import uvicorn

from regard import catalog
from regard.errors import InputError
from regard.runtime.device import find_device
from regard.runtime.loading import load_model
from regard.service.admission import Admission
from regard.service.app import create_app
from regard.service.connection import Connection
from regard.service.context import Context
from regard.service.logs import configure_logs
from regard.service.metrics import Metrics
from regard.service.registry import Registry
from regard.settings import ServerSettings

logger = logging.getLogger(__name__)

BACKLOG = 2048


class Server(uvicorn.Server):
    def __init__(self, context: Context) -> None:
        settings, self._context = context.settings, context
        protocol: Any = partial(Connection, settings)
        config = uvicorn.Config(
            create_app(context),
            http=protocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,  # a query string may hold a text or a key
            proxy_headers=False,
            server_header=False,
            backlog=BACKLOG,
            timeout_keep_alive=settings.keep_alive_s,
            timeout_graceful_shutdown=settings.drain_timeout_s,
        )
        super().__init__(config)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """SIGTERM gives proxies time to notice; Ctrl-C does not, and a second one stops at once."""
        if sig == signal.SIGTERM and self._context.registry.loaded:
            self.config.timeout_lame_duck = self._context.settings.drain_delay_s
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = self._context.draining = True


def run_server(settings: ServerSettings) -> None:
    configure_logs(settings.log_format)
    _allow_many_connections()
    device = find_device(settings.device, settings.threads)
    entries = catalog.resolve(settings.models)
    admission = Admission(settings, [entry.name for entry in entries])
    context = Context(settings, Registry(), admission, Metrics())
    server, listener = Server(context), _listen(settings.host, settings.port)
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    address = f"http://{host}:{listener.getsockname()[1]}"
    failures: list[Exception] = []

    def load() -> None:
        try:
            # None serves until all are up: see `Device.captured_sizes`.
            context.registry.fill(
                {load_model(e.name, e.bundle, settings, device): e.rank for e in entries}
            )
            logger.info("Ready at %s", address)
        except Exception as error:
            failures.append(error)
            server.should_exit = True

    threading.Thread(target=load, name="load").start()
    server.run([listener])
    if failures:
        raise failures[0]
    logger.info("Stopped")


def _allow_many_connections() -> None:
    """The usual soft limit of 1,024 open files would reset connections before admission could."""
    if sys.platform != "win32":
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError):  # macOS reports a limit that it does not grant
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise InputError(
            f"Cannot listen on {host}:{port} ({cause}); choose another --host or --port."
        ) from error
