"""Middleware that gives every request a context, an answer whatever goes wrong, and a record."""

import asyncio
import logging
import random
import re
import time
from urllib.parse import quote

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from regard.errors import NotReadyError
from regard.runtime.scheduling.context import RequestContext
from regard.service.state import Service
from regard.service.web.dependencies import CONTEXT
from regard.service.web.errors import SHUT_DOWN, error_response, status_of

logger = logging.getLogger(__name__)

# The key under which the server notes, in a request's scope, the status with which it cut it off.
CUT_OFF = "regard.cut_off"
ID_HEADER = b"x-request-id"

_PLAIN_ID = re.compile(rb"[\w.:=-]{1,64}")


class RequestContextMiddleware:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        context = scope[CONTEXT] = RequestContext(_request_id(scope))
        status = 0

        async def send_stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_headers(context)]
            await send(message)

        try:
            with context.resources:
                await self._app(scope, receive, send_stamped)
        except Exception as error:
            context.error, response = error, error_response(error, context)
            if not status:
                await response(scope, receive, send_stamped)
        except asyncio.CancelledError:
            context.error = NotReadyError(SHUT_DOWN)
            if not status:
                await error_response(context.error, context)(scope, receive, send_stamped)
            raise
        finally:
            if context.error:
                status, context.error = status_of(context.error), None
            self._record(scope, context, scope.get(CUT_OFF, status))

    def _record(self, scope: Scope, context: RequestContext, status: int) -> None:
        # The route's pattern stands for the path, which like the query is the client's text.
        route = getattr(scope.get("route"), "path_format", "")
        seconds = time.monotonic() - context.started_at
        self._service.metrics.count(route, status, seconds, context)
        if scope["method"] != "POST" and status < 400:  # probes and scrapes would drown the rest
            return
        fields = {
            "request_id": context.id,
            "route": route,
            "model": context.model_name,
            "status": status,
            "ms": round(1000 * seconds, 2),
        }
        logger.info("request", extra={"fields": fields})
        if tracer := self._service.tracer:
            tracer.record(context, scope["method"], route, status, Headers(scope=scope))


def _request_id(scope: Scope) -> str:
    """Keep the id that a proxy gave the request, if that is plain enough for a log."""
    for name, value in scope["headers"]:
        if name == ID_HEADER and _PLAIN_ID.fullmatch(value):
            return str(value.decode())
    return random.randbytes(8).hex()


def _headers(context: RequestContext) -> list[tuple[bytes, bytes]]:
    timings = [f"{name};dur={1000 * stage.seconds:.2f}" for name, stage in context.stages.items()]
    timings.append(f"total;dur={1000 * (time.monotonic() - context.started_at):.2f}")
    headers = [(ID_HEADER, context.id.encode()), (b"server-timing", ", ".join(timings).encode())]
    if context.model_version:
        named = f"{quote(context.model_name)}@{context.model_version}"
        headers.append((b"regard-model", named.encode()))
    return headers
