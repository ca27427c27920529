"""From settings to a running server, in one process or in several."""

import asyncio
import logging
import os
import signal
import socket
import sys
import threading
from functools import partial

from regard import catalog
from regard.errors import InputError
from regard.runtime.backend import Backend
from regard.runtime.devices.device import Device, find_device
from regard.runtime.lanes import start_backend
from regard.service.process.descriptors import fit_requests, most_connections, raise_file_limit
from regard.service.process.server import BACKLOG, Plan, Server
from regard.service.process.workers import serve_with_workers
from regard.service.traffic.logs import configure_logs
from regard.settings import ServerSettings

logger = logging.getLogger(__name__)

MOST_WORKERS = 12
EXIT_S = 3
# A lane takes the interpreter several times a step, and by default would wait 5 ms each time.
SWITCH_INTERVAL_S = 0.001


def run_server(settings: ServerSettings) -> None:
    configure_logs(settings.log_format)
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    # Until the server listens, and takes these over. A container's first process has no default.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(0))
    raise_file_limit()
    device = find_device(settings.device, settings.threads)
    entries = catalog.resolve(settings.models)
    settings = fit_requests(settings, most_connections(len(entries)))
    workers = _count_workers(settings, device)
    plan = Plan.of(settings, entries, _listen(settings.host, settings.port), workers)

    def start_backends() -> list[Backend]:
        """One after another, and none serves until all are up: see `Device.captured_sizes`."""
        return [start_backend(each.name, each.bundle, settings, device) for each in entries]

    if workers > 1:
        serve_with_workers(plan, start_backends)
    else:
        server = Server(plan, partial(asyncio.to_thread, start_backends))
        server.run([plan.listener])
        if server.failure:
            raise server.failure
    logger.info("Stopped")
    _exit_within(EXIT_S)


def _exit_within(seconds: float) -> None:
    """Python's exit waits for the steps under way, and a step that hangs must not keep it."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(0))
    deadline = threading.Timer(seconds, os._exit, [0])
    deadline.daemon = True
    deadline.start()


def _count_workers(settings: ServerSettings, device: Device) -> int:
    """On a CPU the models take nearly all the time, and one interpreter keeps up with them."""
    if sys.platform == "win32" or not (settings.workers or device.kind == "cuda"):
        return 1
    return settings.workers or min(max(device.threads * 3 // 4, 1), MOST_WORKERS)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise InputError(
            f"Cannot listen on {host}:{port} ({cause}); choose another --host or --port."
        ) from error
