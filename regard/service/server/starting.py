"""From settings to a running server, in one process or in several."""

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable

from regard.errors import InputError
from regard.runtime.devices.device import Device, find_device
from regard.service.core.counters import SharedCounters
from regard.service.core.manager import ModelManager
from regard.service.monitoring.logs import configure_logs
from regard.service.server.descriptors import fit_requests, most_connections, raise_file_limit
from regard.service.server.http_server import BACKLOG, HttpServer
from regard.service.server.tls import check_tls
from regard.service.server.tuning import tune_process
from regard.service.server.workers import serve_with_workers
from regard.service.state import Service
from regard.settings import ServerSettings

logger = logging.getLogger(__name__)

MOST_WORKERS = 12
EXIT_S = 3


def run_server(settings: ServerSettings) -> None:
    configure_logs(settings.log_format)
    tune_process()
    # Until the server listens, and takes these over. A container's first process has no default.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(0))
    _on_hangup(lambda: None)  # until there are bundles to reload
    raise_file_limit()
    check_tls(settings)
    device = find_device(settings.device, settings.threads)
    manager = ModelManager(settings, device)
    _on_hangup(manager.request_reload)
    settings = fit_requests(settings, most_connections(len(manager.entries)))
    listener = _listen(settings.host, settings.port)
    url = _url(listener, "https" if settings.ssl_certfile else "http")

    async def manage_models() -> None:
        await manager.start()
        logger.info("Ready at %s", url)
        await manager.keep_current()

    if (workers := _count_workers(settings, device)) > 1:
        serve_with_workers(settings, listener, workers, manager.repository, manage_models)
    else:
        service = Service(settings, SharedCounters())
        manager.serve_in(service.registry)
        server = HttpServer(service, manage_models)
        server.run([listener])
        if server.failure:
            raise server.failure
    logger.info("Stopped")
    _exit_within(EXIT_S)


def _exit_within(seconds: float) -> None:
    """End the process by force if Python's own exit still waits for a step that hangs."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(0))
    deadline = threading.Timer(seconds, os._exit, [0])
    deadline.daemon = True
    deadline.start()


def _on_hangup(action: Callable[[], None]) -> None:
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, lambda *_: action())


def _count_workers(settings: ServerSettings, device: Device) -> int:
    if sys.platform == "win32":
        return 1
    by_cores = int(device.threads * device.traits.worker_share)
    return settings.workers or min(max(by_cores, 1), MOST_WORKERS)


def _url(listener: socket.socket, scheme: str) -> str:
    host, port, *_ = listener.getsockname()
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise InputError(
            f"Cannot listen on {host}:{port} ({cause}); choose another --host or --port."
        ) from error
