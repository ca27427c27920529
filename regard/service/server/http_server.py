"""An HTTP server: it listens at once, is ready when its models are, and drains to stop."""

import asyncio
import gc
import signal
import socket
from collections.abc import Awaitable, Callable
from functools import partial
from types import FrameType
from typing import Any

import prometheus_client
import uvicorn

from regard.service.app import build_app
from regard.service.server.connection import Connection
from regard.service.server.descriptors import ConnectionLimit
from regard.service.server.tls import tls_options
from regard.service.state import Service

BACKLOG = 2048
# For the requests that outlast the drain to send their last words.
FAREWELL_S = 1


class HttpServer(uvicorn.Server):
    def __init__(self, service: Service, supply_models: Callable[[], Awaitable[None]]) -> None:
        """`supply_models` keeps the service's registry filled. The server stops if it ends."""
        self._service, self._supply_models, settings = service, supply_models, service.settings
        self.failure: Exception | None = None
        prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
        protocol: Any = partial(Connection, settings, ConnectionLimit(service.registry))
        config = uvicorn.Config(
            build_app(service),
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
            **tls_options(settings),
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        gc.freeze()  # modules stay, so collections need not look at them; models may not stay
        self._supplying = asyncio.create_task(self._supply())

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        if unfinished := self.server_state.tasks:
            for task in unfinished:
                if not task.cancelling():  # uvicorn leaves them running after a second Ctrl-C
                    task.cancel()
            await asyncio.wait(unfinished, timeout=FAREWELL_S)
        if tracer := self._service.tracer:
            tracer.close()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """SIGTERM gives proxies time to notice; Ctrl-C does not, and a second one stops at once."""
        if sig == signal.SIGTERM and self._service.registry.is_ready:
            self.config.timeout_lame_duck = self._service.settings.drain_delay_s
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = self._service.draining = True

    async def _supply(self) -> None:
        try:
            await self._supply_models()
        except Exception as error:
            self.failure = error
        self.handle_exit(signal.SIGINT, None)
