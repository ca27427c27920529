"""Several processes take HTTP requests and prepare inputs, while this one feeds the device.

One interpreter cannot keep a GPU busy: it prepares about a thousand inputs a second.
"""

import asyncio
import logging
import multiprocessing
import os
import signal
import socket
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from multiprocessing.process import BaseProcess
from typing import Any

from regard.errors import RegardError
from regard.runtime.backend import Backend
from regard.service.process.link import Link, LinkedBackend, answer_calls
from regard.service.process.server import Plan, Server
from regard.service.traffic.logs import configure_logs
from regard.service.traffic.metrics import SHARED_FOLDER

logger = logging.getLogger(__name__)


def serve_with_workers(plan: Plan, start_backends: Callable[[], list[Backend]]) -> None:
    import uvloop  # it has no build for Windows, which has no workers either

    with tempfile.TemporaryDirectory(prefix="regard-metrics-") as folder:
        os.environ[SHARED_FOLDER] = folder
        pairs = [socket.socketpair() for _ in range(plan.tally.workers)]
        workers = [
            multiprocessing.get_context("spawn").Process(
                target=_work, args=(replace(plan, tally=plan.tally.for_worker(n)), theirs)
            )
            for n, (_, theirs) in enumerate(pairs)
        ]
        for worker, (_, theirs) in zip(workers, pairs, strict=True):
            worker.start()
            theirs.close()
        plan.listener.close()
        try:
            uvloop.run(_own(workers, [ours for ours, _ in pairs], start_backends))
        finally:
            for worker in workers:
                worker.kill()
                worker.join()


async def _own(
    workers: Sequence[BaseProcess],
    ends: Sequence[socket.socket],
    start_backends: Callable[[], list[Backend]],
) -> None:
    """Answer the workers until all have stopped. One that stops unasked stops the others."""
    loading = asyncio.create_task(asyncio.to_thread(start_backends))
    asked_to_stop = False

    def pass_on(number: signal.Signals) -> None:
        nonlocal asked_to_stop
        asked_to_stop = True
        for worker in workers:
            if worker.pid and worker.is_alive():
                os.kill(worker.pid, number)

    async def handle(method: str, index: int | None = None, *arguments: Any) -> Any:
        if index is None:
            await asyncio.wait([loading])
            return [] if loading.exception() else [each.facts for each in loading.result()]
        return await getattr(loading.result()[index], method)(*arguments)

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, pass_on, number)
    answering = [asyncio.create_task(answer_calls(end, handle)) for end in ends]
    await asyncio.wait(answering, return_when=asyncio.FIRST_COMPLETED)
    if not (expected := asked_to_stop):
        pass_on(signal.SIGTERM)
    await asyncio.gather(*answering)
    await loading
    if not expected:
        raise RegardError("A worker process stopped unasked; it may have run out of memory.")


def _work(plan: Plan, end: socket.socket) -> None:
    os.setpgid(0, 0)  # or Ctrl-C would come twice: from the terminal, and from the owner
    configure_logs(plan.settings.log_format)

    async def connect() -> list[Backend]:
        link = await Link.open(end.dup())  # the original closes only as this process ends
        link.listening.add_done_callback(lambda _: server.handle_exit(signal.SIGINT, None))
        return [
            LinkedBackend(link, index, facts.shared_among(plan.tally.workers))
            for index, facts in enumerate(await link.call("facts"))
        ]

    server = Server(plan, connect)
    server.run([plan.listener])
    if isinstance(server.failure, RegardError):  # its bundle changed while the owner started
        logger.error("%s", server.failure)
