"""Middleware that stops a request's work when its client leaves."""

import asyncio

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from regard.errors import release_frames


class CancelOnDisconnectMiddleware:
    """Cancels the route, and raises `ClientDisconnect` in its place."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        exchange = _Exchange(receive, send)
        try:
            await self._app(scope, exchange.receive, exchange.send)
        except asyncio.CancelledError as cancelled:
            release_frames(cancelled)
            if exchange.disconnected and not exchange.task.uncancel():
                raise ClientDisconnect from None
            raise
        finally:
            exchange.stop_watching()


class _Exchange:
    """Listens for a disconnect from the end of the request's body to the end of the answer."""

    def __init__(self, receive: Receive, send: Send) -> None:
        task = asyncio.current_task()
        assert task
        self.task, self.disconnected = task, False
        self._receive, self._send = receive, send
        self._watcher: asyncio.Task[None] | None = None

    async def receive(self) -> Message:
        if self._watcher:  # a streaming response listens too, and is cancelled as any route is
            await asyncio.Future()
        message = await self._receive()
        if message["type"] == "http.request" and not message.get("more_body"):
            self._watcher = asyncio.create_task(self._watch())
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.body" and not message.get("more_body"):
            self.stop_watching()
        await self._send(message)

    def stop_watching(self) -> None:
        if self._watcher:
            self._watcher.cancel()

    async def _watch(self) -> None:
        if (await self._receive())["type"] == "http.disconnect":
            self.disconnected = True
            self.task.cancel()
