"""Answers as server-sent events."""

from collections.abc import AsyncIterator
from typing import Any

from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from regard.runtime.model import Model
from regard.service.context import model_header
from regard.service.failures import describe_fault
from regard.service.schemas import Failure

# The second tells nginx not to hold events back.
_HEADERS = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


async def answer_events(events: AsyncIterator[Any], model: Model) -> Response:
    """The first event is awaited here, so that a refusal still gets its own status."""
    first = await anext(events)

    async def body() -> AsyncIterator[bytes]:
        yield _event(first)
        try:
            async for event in events:
                yield _event(event)
        except Exception as error:
            yield b"event: error\n" + _event(Failure(error=describe_fault(error)))

    return StreamingResponse(body(), 200, _HEADERS | model_header(model), "text/event-stream")


def _event(content: Any) -> bytes:
    # In ASCII, since some clients also end a line at Unicode's separators.
    return b"data: " + to_json(content, ensure_ascii=True) + b"\n\n"
