"""The server process: it listens at once, and is ready when its models are."""

import logging
import os
import socket
import threading

import uvicorn

from regard import catalog
from regard.errors import InputError
from regard.runtime.device import find_device
from regard.service.app import create_app
from regard.service.registry import Registry
from regard.settings import ServerSettings

logger = logging.getLogger(__name__)

# Longer than a proxy's usual 90 s, so that the proxy is the one to close an idle connection.
KEEP_ALIVE_S = 120
BACKLOG = 2048


def run_server(settings: ServerSettings) -> None:
    device = find_device(settings.device, settings.threads)
    entries = catalog.resolve(settings.models)
    registry = Registry()
    config = uvicorn.Config(
        create_app(registry, settings),
        log_level="warning",
        access_log=False,  # a query string may hold a text or a key
        timeout_keep_alive=KEEP_ALIVE_S,
        backlog=BACKLOG,
    )
    server, listener = uvicorn.Server(config), _listen(settings.host, settings.port)
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    address = f"http://{host}:{listener.getsockname()[1]}"
    failures: list[Exception] = []

    def load() -> None:
        try:
            registry.load(entries, settings, device)
            logger.info("Ready at %s", address)
        except Exception as error:
            failures.append(error)
            server.should_exit = True

    threading.Thread(target=load, name="load").start()
    server.run([listener])
    if failures:
        raise failures[0]


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise InputError(
            f"Cannot listen on {host}:{port} ({cause}); choose another --host or --port."
        ) from error
