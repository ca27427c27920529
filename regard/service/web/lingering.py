"""Middleware that lets a client read a refusal which came before its body was read.

Closing a socket with unread data resets it, and the client may then never see the answer.
"""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class LingerMiddleware:
    """Sends an early answer at once, but ends it only after it has discarded the body."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] in ("GET", "HEAD"):
            await self._app(scope, receive, send)
            return
        asked, unread, lingering = False, True, False

        async def receive_noted() -> Message:
            nonlocal asked, unread
            asked = True
            message = await receive()
            unread = message.get("more_body", False)
            return message

        async def send_unfinished(message: Message) -> None:
            nonlocal lingering
            if unread and message["type"] == "http.response.body":
                lingering, message = True, {**message, "more_body": True}
            elif not asked and "expect" in Headers(scope=scope):
                # The client may now leave its body out, or may not.
                message["headers"] = [*message["headers"], (b"connection", b"close")]
            await send(message)

        await self._app(scope, receive_noted, send_unfinished)
        if lingering:
            while unread:
                await receive_noted()
            await send({"type": "http.response.body"})
