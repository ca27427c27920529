"""Middleware that keeps FastAPI from parsing a long query string on the event loop."""

from starlette.types import ASGIApp, Receive, Scope, Send

# The key under which a request's scope holds it instead. It is then read as a form in a body is.
LONG_QUERY = "regard.long_query"
MAX_INLINE_QUERY_BYTES = 16 * 1024


class LongQueryMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if len(query := scope.get("query_string", b"")) > MAX_INLINE_QUERY_BYTES:
            scope[LONG_QUERY], scope["query_string"] = query, b""
        await self._app(scope, receive, send)
