"""Answers as server-sent events."""

import contextlib
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from regard.service.failures import describe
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
                yield b"event: error\n" + _event(Failure(error=message))

    return StreamingResponse(body(), 200, _HEADERS, MEDIA_TYPE)


def _event(content: Any) -> bytes:
    # In ASCII, since some clients also end a line at Unicode's separators.
    return b"data: " + to_json(content, ensure_ascii=True) + b"\n\n"
