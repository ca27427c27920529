"""Answers as server-sent events."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic_core import to_json
from starlette.types import Receive, Scope, Send

from regard.service.context import VISIT
from regard.service.failures import SHUT_DOWN, describe
from regard.service.process.connection import CUT_OFF
from regard.service.traffic.visit import Visit
from regard.service.wire.schemas import Failure

MEDIA_TYPE = "text/event-stream"
# The second tells nginx not to hold events back.
_HEADERS = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


async def answer_events(events: AsyncGenerator[Any], visit: Visit) -> Response:
    """The first event is awaited here, so that a refusal still gets its own status."""
    first = await anext(events)

    async def body() -> AsyncIterator[bytes]:
        async with contextlib.aclosing(events):
            yield _event(first)
            try:
                async for event in events:
                    yield _event(event)
            except Exception as error:
                visit.status, message = describe(error, visit)
                yield _error_event(message)

    return _EventStream(body(), 200, _HEADERS, MEDIA_TYPE)


class _EventStream(StreamingResponse):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A stream that a shutdown cuts short must not look complete."""
        try:
            await super().__call__(scope, receive, send)
        except asyncio.CancelledError:
            if CUT_OFF not in scope:
                scope[VISIT].status = 503
                await send({"type": "http.response.body", "body": _error_event(SHUT_DOWN)})
            raise


def _error_event(message: str) -> bytes:
    return b"event: error\n" + _event(Failure(error=message))


def _event(content: Any) -> bytes:
    # In ASCII, since some clients also end a line at Unicode's separators.
    return b"data: " + to_json(content, ensure_ascii=True) + b"\n\n"
