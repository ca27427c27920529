"""Answers as server-sent events."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

from fastapi.responses import StreamingResponse
from pydantic_core import to_json
from starlette.types import Receive, Scope, Send

from regard.runtime.scheduling.context import RequestContext
from regard.service.web.errors import SHUT_DOWN, describe

MEDIA_TYPE = "text/event-stream"
# The second tells nginx not to hold events back.
_HEADERS = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


class EventStream(StreamingResponse):
    """Its status waits for the first event, so that a refusal still gets its own."""

    def __init__(self, events: AsyncGenerator[Any], context: RequestContext) -> None:
        self._events, self._context = events, context
        super().__init__((), 200, _HEADERS, MEDIA_TYPE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with contextlib.aclosing(self._events):
            self.body_iterator = self._lines(await anext(self._events))
            try:
                await super().__call__(scope, receive, send)
            except asyncio.CancelledError:  # a stream that is cut short must not look complete
                await send({"type": "http.response.body", "body": _error_event(SHUT_DOWN)})
                raise

    async def _lines(self, first: Any) -> AsyncIterator[bytes]:
        yield _event(first)
        try:
            async for event in self._events:
                yield _event(event)
        except Exception as error:
            self._context.error = error
            yield _error_event(describe(error, self._context))


def _error_event(message: str) -> bytes:
    return b"event: error\n" + _event({"error": message})


def _event(content: Any) -> bytes:
    # In ASCII, since some clients also end a line at Unicode's separators.
    return b"data: " + to_json(content, ensure_ascii=True) + b"\n\n"
