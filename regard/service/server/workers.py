"""Several processes take HTTP requests and prepare inputs, while this one feeds the device.

One interpreter cannot keep a GPU busy: it prepares about a thousand inputs a second.
"""

import asyncio
import multiprocessing
import os
import signal
import socket
import tempfile
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from multiprocessing.process import BaseProcess
from typing import Any

from regard.errors import RegardError
from regard.service.core.counters import SharedCounters
from regard.service.core.messages import Deployment
from regard.service.core.repository import Repository
from regard.service.monitoring.logs import configure_logs
from regard.service.monitoring.metrics import SHARED_FOLDER
from regard.service.server.http_server import HttpServer
from regard.service.server.remote import RemoteBackend, ToOwner, ToWorker, answer_worker
from regard.service.server.tuning import tune_process
from regard.service.state import Service
from regard.settings import ServerSettings

ManageModels = Callable[[], Coroutine[Any, Any, None]]


def serve_with_workers(
    settings: ServerSettings,
    listener: socket.socket,
    count: int,
    repository: Repository,
    manage_models: ManageModels,
) -> None:
    import uvloop  # it has no build for Windows, which has no workers either

    with tempfile.TemporaryDirectory(prefix="regard-metrics-") as folder:
        os.environ[SHARED_FOLDER] = folder
        counters, workers, ends = SharedCounters(count), [], []
        for number in range(count):
            ours, theirs = socket.socketpair()
            arguments = settings, listener, counters.for_worker(number), theirs
            worker = multiprocessing.get_context("spawn").Process(target=_work, args=arguments)
            worker.start()
            theirs.close()
            workers.append(worker)
            ends.append(ours)
        listener.close()
        try:
            uvloop.run(_own(workers, ends, repository, manage_models))
        finally:
            for worker in workers:
                worker.kill()
                worker.join()


async def _own(
    workers: Sequence[BaseProcess],
    ends: Sequence[socket.socket],
    repository: Repository,
    manage_models: ManageModels,
) -> None:
    """Answer the workers until all have stopped. One that stops unasked stops the others."""
    asked_to_stop = False

    def pass_on(number: signal.Signals) -> None:
        nonlocal asked_to_stop
        asked_to_stop = True
        for worker in workers:
            if worker.pid and worker.is_alive():
                os.kill(worker.pid, number)

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, pass_on, number)
    channels = [await ToWorker.open(end) for end in ends]
    repository.subscribers += [channel.call for channel in channels]
    answering = [asyncio.create_task(answer_worker(x, repository.backends)) for x in channels]
    managing = asyncio.create_task(manage_models())
    await asyncio.wait([managing, *answering], return_when=asyncio.FIRST_COMPLETED)
    if not any(each.done() for each in answering):
        await managing  # raises, since a model failed to start
    managing.cancel()
    if not (expected := asked_to_stop):
        pass_on(signal.SIGTERM)
    await asyncio.gather(managing, *answering, return_exceptions=True)
    if not expected:
        raise RegardError("A worker process stopped unasked; it may have run out of memory.")


def _work(
    settings: ServerSettings, listener: socket.socket, counters: SharedCounters, end: socket.socket
) -> None:
    os.setpgid(0, 0)  # or Ctrl-C would come twice: from the terminal, and from the owner
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # reloading is the owner's job
    configure_logs(settings.log_format)
    tune_process()
    service = Service(settings, counters)

    async def follow_owner() -> None:
        channel = await ToOwner.open(end.dup())  # the original closes only as this process ends

        def backend_of(deployment: Deployment) -> RemoteBackend:
            info = deployment.info.shared_among(counters.workers)
            return RemoteBackend(channel, deployment.id, info)

        await channel.listen(partial(service.registry.handle, backend_of=backend_of))

    HttpServer(service, follow_owner).run([listener])
