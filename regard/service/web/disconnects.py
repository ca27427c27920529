"""Middleware that stops a request's work when its client leaves."""

import asyncio

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from regard.errors import release_frames

# Listening takes a task of its own, which costs a quick request more than it could save.
LISTEN_AFTER_S = 0.25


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
            exchange.stop_listening()


class _Exchange:
    """Listens for a disconnect between the end of the request's body and the end of the answer."""

    def __init__(self, receive: Receive, send: Send) -> None:
        task = asyncio.current_task()
        assert task
        self.task, self.disconnected = task, False
        self._receive, self._send = receive, send
        self._listener: asyncio.TimerHandle | asyncio.Task[None] | None = None

    async def receive(self) -> Message:
        if self._listener:  # a streaming response listens too, and is cancelled as any route is
            await asyncio.Future()
        message = await self._receive()
        if message["type"] == "http.request" and not message.get("more_body"):
            self._listener = self.task.get_loop().call_later(LISTEN_AFTER_S, self._start_listening)
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.body" and not message.get("more_body"):
            self.stop_listening()
        await self._send(message)

    def stop_listening(self) -> None:
        if self._listener:
            self._listener.cancel()
            self._listener = None

    def _start_listening(self) -> None:
        self._listener = asyncio.create_task(self._listen())

    async def _listen(self) -> None:
        if (await self._receive())["type"] == "http.disconnect":
            self.disconnected = True
            self.task.cancel()
