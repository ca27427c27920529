"""From settings to a running server, in one process or in several."""

import asyncio
import contextlib
import logging
import os
import socket
import sys
from functools import partial

from regard import catalog
from regard.errors import InputError
from regard.runtime.backend import Backend
from regard.runtime.devices.device import Device, find_device
from regard.runtime.lanes import start_backend
from regard.service.process.server import BACKLOG, Plan, Server
from regard.service.process.workers import serve_with_workers
from regard.service.traffic.logs import configure_logs
from regard.settings import ServerSettings

logger = logging.getLogger(__name__)

MOST_WORKERS = 12
# A lane takes the interpreter several times a step, and by default would wait 5 ms each time.
SWITCH_INTERVAL_S = 0.001


def run_server(settings: ServerSettings) -> None:
    configure_logs(settings.log_format)
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    _allow_many_connections()
    device = find_device(settings.device, settings.threads)
    entries = catalog.resolve(settings.models)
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


def _count_workers(settings: ServerSettings, device: Device) -> int:
    """On a CPU the models take nearly all the time, and one interpreter keeps up with them."""
    if sys.platform == "win32" or not (settings.workers or device.kind == "cuda"):
        return 1
    return settings.workers or min(max(device.threads * 3 // 4, 1), MOST_WORKERS)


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
