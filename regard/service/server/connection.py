"""One client's connection: the guards that need its bytes or its socket, which ASGI never sees.

It bounds a request's head, cuts off a client that sends or reads too slowly, words the errors
of the parser, and takes what uvicorn would not: a long URL, and a body beside an offer of HTTP/2.
"""

import asyncio
from http import HTTPStatus
from typing import Any, cast

import httptools
from pydantic_core import to_json
from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from regard.service.server.descriptors import ConnectionLimit
from regard.service.web.requests import CUT_OFF
from regard.settings import ServerSettings

MIN_BYTES_PER_S = 16 * 1024
MAX_HEADER_BYTES = 64 * 1024
MAX_URL_BYTES = 2 * 2**20
# How long a client that was cut off may go on sending, so that it gets to read why.
LINGER_S = 2


class Connection(HttpToolsProtocol):
    def __init__(self, settings: ServerSettings, limit: ConnectionLimit, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._settings, self._limit = settings, limit
        self._receiving = self._refused = False
        self._body_bytes = self._header_bytes = self._moved_bytes = self._unsent_bytes = 0
        self._credit_s, self._idle_s = settings.client_timeout_s, 0

    @property
    def is_idle(self) -> bool:
        """Whether no request waits for its answer here. One that was refused early has had it."""
        cycle = self.cycle
        return not cycle or cycle.response_complete or (cycle.response_started and cycle.more_body)

    def evict(self) -> None:
        self.transport.close()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(1, self._check_progress)
        self._limit.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._timer.cancel()
        self._limit.discard(self)

    def data_received(self, data: bytes | memoryview) -> None:
        if self._refused:
            return
        self._unset_keepalive_if_required()
        self._header_bytes += len(data)  # the parser's callbacks take back what is no header
        if self._body_bytes <= 2 * self._settings.max_body_bytes:  # a refused body may not end
            self._moved_bytes += len(data)
        try:
            self._parse(bytes(data))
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

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self._header_bytes = 0
        self._body_bytes += len(body)

    def on_message_complete(self) -> None:
        if self._offers_upgrade():
            return
        super().on_message_complete()
        self._receiving, self._header_bytes = False, 0

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._limit.note_use(self)

    def _offers_upgrade(self) -> bool:
        return bool(self.parser.should_upgrade()) and self.parser.get_method() != b"CONNECT"

    def _parse(self, data: bytes) -> None:
        """Feed the parser. It skips the body after an offer of HTTP/2, as Java's client makes."""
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

    def _check_progress(self) -> None:
        """Each second, charge the client's credit of time, which the bytes that it moves refill."""
        self._timer = self.loop.call_later(1, self._check_progress)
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
            self._idle_s = self._idle_s + 1 if self.is_idle else 0
            if self._idle_s > self._settings.keep_alive_s:
                self.transport.close()

    def _cut_off(self, status: int, message: str) -> None:
        self._timer.cancel()
        answering = self.cycle and self.cycle.response_started and self.cycle.scope is self.scope
        if self.cycle and not self.cycle.response_complete:  # its route sees a disconnect
            cast(Scope, self.cycle.scope)[CUT_OFF] = status
            self.cycle.disconnected = True
            self.cycle.message_event.set()
        if answering or self.transport.is_closing():
            self.transport.close()
            return
        body = to_json({"error": message})
        head = (
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nconnection: close\r\n"
            f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
        )
        self.transport.write(head.encode() + body)
        if self.transport.can_write_eof():  # TLS cannot
            self.transport.write_eof()
        self._refused = True
        self.flow.resume_reading()
        self._timer = self.loop.call_later(LINGER_S, self.transport.close)
