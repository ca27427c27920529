"""One client's connection: what uvicorn's HTTP leaves open to a slow, gone or refused client."""

import asyncio
from http import HTTPStatus
from typing import Any, cast

import httptools
from pydantic_core import to_json
from starlette.types import Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from regard.service.process.descriptors import IdleConnections
from regard.settings import ServerSettings

MIN_BYTES_PER_S = 16 * 1024
MAX_HEADER_BYTES = 64 * 1024
MAX_URL_BYTES = 2 * 2**20
# How long a client that was cut off may go on sending, so that it gets to read why.
LINGER_S = 2
# Key in a request's scope: the status that says why its connection ended early.
CUT_OFF = "regard.cut_off"
CLIENT_CLOSED = 499


class _HeadWithBody:
    """A transport for one answer. uvicorn writes its head alone, which costs a system call."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self.close, self.is_closing = transport.close, transport.is_closing
        self._transport = transport
        self._head: bytes | None = None

    def write(self, data: bytes) -> None:
        if self._head is None and not data.startswith(b"HTTP/1.1 100"):
            self._head = data
        elif self._head:
            self._transport.writelines((self._head, data))
            self._head = b""
        else:
            self._transport.write(data)


class Connection(HttpToolsProtocol):
    def __init__(self, settings: ServerSettings, idle: IdleConnections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._settings, self._idle, self._app = settings, idle, self.app
        self.app = self._serve
        self._serving: tuple[Scope, asyncio.Task[Any] | None] | None = None
        self._receiving = self._refused = False
        self._body_bytes = self._header_bytes = self._moved_bytes = self._unsent_bytes = 0
        self._credit_s, self._idle_s = settings.client_timeout_s, 0
        self._watch = self.loop.call_later(1, self._check_progress)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._idle.make_room(len(self.connections))
        self._idle.add(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._idle.discard(self.transport)
        self._stop_serving(CLIENT_CLOSED)

    def data_received(self, data: bytes) -> None:
        if self._refused:
            return
        self._unset_keepalive_if_required()
        self._header_bytes += len(data)  # the parser's callbacks take back what is no header
        if self._body_bytes <= 2 * self._settings.max_body_bytes:  # a refused body may not end
            self._moved_bytes += len(data)
        try:
            self._parse(data)
        except httptools.HttpParserError:
            self._cut_off(400, "The request is not valid HTTP/1.1.")
            return
        if self._header_bytes > MAX_HEADER_BYTES:
            self._cut_off(413, f"The headers are past the limit of {MAX_HEADER_BYTES} bytes.")
        elif self._receiving and len(self.url) > MAX_URL_BYTES:
            self._cut_off(413, f"The URL is past the limit of {MAX_URL_BYTES} bytes; send a body.")

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._receiving, self._body_bytes, self._idle_s = True, 0, 0

    def on_url(self, url: bytes) -> None:
        super().on_url(url)
        self._header_bytes = 0

    def on_headers_complete(self) -> None:
        if self._offers_upgrade():
            return
        url = self.url
        self.url, _, query = url.partition(b"?")  # the URL parser stops at 64 KiB
        super().on_headers_complete()
        self.url, self.scope["query_string"] = url, query
        if self.scope["method"] == "POST":  # whose answer always has a body
            self.cycle.transport = cast(asyncio.Transport, _HeadWithBody(self.transport))

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self._header_bytes = 0
        self._body_bytes += len(body)

    def on_message_complete(self) -> None:
        if self._offers_upgrade():
            return
        super().on_message_complete()
        self._receiving, self._header_bytes = False, 0
        if not self.pipeline:  # a socket that is not read would hide a disconnect
            self.flow.resume_reading()

    def _offers_upgrade(self) -> bool:
        return bool(self.parser.should_upgrade()) and self.parser.get_method() != b"CONNECT"

    def _parse(self, data: bytes) -> None:
        """Java's client offers HTTP/2, and the parser skips the body of a request that does."""
        while True:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as offer:
                if not self._offers_upgrade():
                    return self.transport.close()
                lines = [b"%s %s HTTP/1.1" % (self.parser.get_method(), self.url)]
                lines += [b"%s: %s" % each for each in self.headers if each[0] != b"upgrade"]
                data = b"\r\n".join([*lines, b"", data[offer.args[0] :]])
                self.parser = httptools.HttpRequestParser(self)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Run the app. After an early answer the body is read to its end, since closing a
        socket with unread data resets it, and the client may then never see the answer.
        """
        lingering = False

        async def send_early(message: Message) -> None:
            nonlocal lingering
            if self._receiving and self.scope is scope:
                # The client may leave out a body that it was never asked for.
                self.cycle.keep_alive &= not self.cycle.waiting_for_100_continue
                if not self.cycle.keep_alive and "body" in message:
                    lingering, message = True, {**message, "more_body": True}
            await send(message)

        self._serving = serving = scope, asyncio.current_task()
        self._idle.discard(self.transport)
        try:
            await self._app(scope, receive, send_early)
            if lingering:
                self._idle.add(self.transport)
                while (await receive()).get("more_body"):
                    pass
                await send({"type": "http.response.body"})
        except asyncio.CancelledError:
            if not self._refused:
                self.transport.close()
        finally:
            if self._serving is serving:
                self._serving = None
                self._idle.add(self.transport)

    def _check_progress(self) -> None:
        """Once a second. A client has a credit of time, which the bytes that it moves refill."""
        self._watch = self.loop.call_later(1, self._check_progress)
        unsent, timeout_s = self.transport.get_write_buffer_size(), self._settings.client_timeout_s
        moved = self._moved_bytes + abs(self._unsent_bytes - unsent)
        self._moved_bytes, self._unsent_bytes = 0, unsent
        if unsent or (self._receiving and not self.flow.read_paused):
            self._credit_s = min(self._credit_s - 1 + moved / MIN_BYTES_PER_S, timeout_s)
            if self._credit_s < 0:
                self._cut_off(408, f"The request came at less than {MIN_BYTES_PER_S} bytes/s.")
                if unsent:
                    self.transport.abort()
        else:
            self._credit_s = timeout_s
            self._idle_s = 0 if self._serving else self._idle_s + 1
            if self._idle_s > self._settings.keep_alive_s:
                self.transport.close()

    def _cut_off(self, status: int, message: str) -> None:
        self._stop_serving(status)
        answering = self.cycle and self.cycle.response_started and self.cycle.scope is self.scope
        if answering or self.transport.is_closing():
            self.transport.close()
            return
        body = to_json({"error": message})
        head = (
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nconnection: close\r\n"
            f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
        )
        self.transport.write(head.encode() + body)
        self.transport.write_eof()
        self._refused = True
        if self.cycle:
            self.cycle.disconnected = True
        self.flow.resume_reading()
        self._watch = self.loop.call_later(LINGER_S, self.transport.close)

    def _stop_serving(self, status: int) -> None:
        self._watch.cancel()
        if self._serving and (task := self._serving[1]):
            self._serving[0].setdefault(CUT_OFF, status)
            task.cancel()
