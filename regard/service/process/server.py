"""An HTTP server: it listens at once, is ready when its models are, and drains to stop."""

import asyncio
import gc
import logging
import signal
import socket
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from types import FrameType
from typing import Any

import uvicorn

from regard.catalog import Entry
from regard.runtime.backend import Backend
from regard.runtime.loading import make_model
from regard.service.app import create_app
from regard.service.context import READY, Context
from regard.service.process.connection import Connection
from regard.service.process.descriptors import IdleConnections, most_connections
from regard.service.registry import Registry
from regard.service.traffic.admission import Admission
from regard.service.traffic.keys import Keys
from regard.service.traffic.metrics import Metrics
from regard.service.traffic.tally import Tally
from regard.settings import ServerSettings

logger = logging.getLogger(__name__)

BACKLOG = 2048
# For the requests that outlast the drain to send their last words.
FAREWELL_S = 1


@dataclass(frozen=True)
class Plan:
    settings: ServerSettings
    entries: Sequence[Entry]
    listener: socket.socket
    tally: Tally

    @classmethod
    def of(
        cls,
        settings: ServerSettings,
        entries: Sequence[Entry],
        listener: socket.socket,
        workers: int,
    ) -> "Plan":
        counted = [READY, *Admission.COUNTS, *(entry.name for entry in entries)]
        return cls(settings, entries, listener, Tally(counted, workers))


class Server(uvicorn.Server):
    def __init__(self, plan: Plan, connect: Callable[[], Awaitable[list[Backend]]]) -> None:
        """`connect` gives each entry's backend, once all are up."""
        self._plan, self._connect, settings = plan, connect, plan.settings
        admission = Admission(settings, plan.tally, [entry.name for entry in plan.entries])
        metrics = Metrics(shared=plan.tally.workers > 1)
        self.context = Context(
            settings, plan.tally, Registry(), Keys(settings.api_key), admission, metrics
        )
        self.failure: Exception | None = None
        protocol: Any = partial(
            Connection, settings, IdleConnections(most_connections(len(plan.entries)))
        )
        config = uvicorn.Config(
            create_app(self.context),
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

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._loading = asyncio.create_task(self._load())

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        if unfinished := self.server_state.tasks:
            for task in unfinished:
                if not task.cancelling():  # uvicorn leaves them running after a second Ctrl-C
                    task.cancel()
            await asyncio.wait(unfinished, timeout=FAREWELL_S)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """SIGTERM gives proxies time to notice; Ctrl-C does not, and a second one stops at once."""
        if sig == signal.SIGTERM and self.context.registry.loaded:
            self.config.timeout_lame_duck = self.context.settings.drain_delay_s
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = self.context.draining = True

    async def _load(self) -> None:
        plan = self._plan
        host, port, *_ = plan.listener.getsockname()
        try:
            ranks = {
                await asyncio.to_thread(
                    make_model, x.name, x.bundle, plan.settings, backend
                ): x.rank
                for x, backend in zip(plan.entries, await self._connect(), strict=True)
            }
        except Exception as error:
            self.failure, self.should_exit = error, True
            return
        gc.freeze()  # what is loaded stays, so later collections need not look at it
        self.context.registry.fill(ranks)
        plan.tally.add(READY, 1)
        if plan.tally[READY] == plan.tally.workers:
            logger.info("Ready at http://%s:%d", f"[{host}]" if ":" in host else host, port)
