"""What happens around every request: an id, an answer whatever goes wrong, and a record."""

import asyncio
import logging
import time
from collections.abc import Iterable

from starlette.requests import Request
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from regard.errors import NotReadyError, release_frames
from regard.runtime.scheduling.tickets import issued_ticket
from regard.service.context import CONTEXT, VISIT, Context, PlainRoute
from regard.service.failures import SHUT_DOWN, answer_error
from regard.service.process.connection import CUT_OFF
from regard.service.traffic.visit import Visit

logger = logging.getLogger(__name__)


class Gate:
    def __init__(self, app: ASGIApp, context: Context, routes: Iterable[BaseRoute]) -> None:
        self._app, self._context = app, context
        # The router and the layers before it take longer than a GPU takes for a picture.
        self._posts = {
            each.path: each
            for each in routes
            if isinstance(each, PlainRoute) and each.methods == {"POST"} and "{" not in each.path
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        visit = scope[VISIT] = Visit.of(scope)
        scope[CONTEXT] = self._context
        issued_ticket.set(visit.ticket)

        async def send_stamped(message: Message) -> None:
            if message["type"] == "http.response.start":
                visit.status = message["status"]
                message["headers"] = [*message["headers"], *visit.headers()]
            await send(message)

        try:
            if scope["method"] == "POST" and (route := self._posts.get(scope["path"])):
                scope["route"] = route
                await (await route.endpoint(Request(scope, receive)))(scope, receive, send_stamped)
            else:
                await self._app(scope, receive, send_stamped)
        except Exception as error:
            response = answer_error(error, visit)
            release_frames(error)
            await response(scope, receive, send_stamped)
        except asyncio.CancelledError as cancelled:
            release_frames(cancelled)
            if not visit.status and CUT_OFF not in scope:
                await answer_error(NotReadyError(SHUT_DOWN), visit)(scope, receive, send_stamped)
            raise
        finally:
            self._context.admission.leave(visit)
            self._record(scope, visit)

    def _record(self, scope: Scope, visit: Visit) -> None:
        """The route's pattern stands for the path, which like the query is the client's text."""
        route = getattr(scope.get("route"), "path", "")
        model, status = visit.model.name if visit.model else "", scope.get(CUT_OFF, visit.status)
        seconds = time.monotonic() - visit.started_at
        self._context.metrics.count(route, model, status, seconds, visit)
        if scope["method"] == "POST" or status >= 400:  # probes and scrapes would drown the rest
            fields = {
                "request_id": visit.id,
                "route": route,
                "model": model,
                "status": status,
                "ms": round(1000 * seconds, 2),
            }
            logger.info("request", extra={"fields": fields})
