"""One table from errors to statuses. Every error is answered as {"error": "one sentence"}."""

import logging
import uuid
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from regard import errors
from regard.service.context import answer
from regard.service.schemas import Failure

logger = logging.getLogger(__name__)

# The first that fits applies.
STATUSES: dict[type[Exception], int] = {
    errors.LimitError: 413,
    errors.InputError: 400,
    errors.UnknownModelError: 404,
    errors.QueueFullError: 429,
    errors.NotReadyError: 503,
    ClientDisconnect: 400,
}
DOCUMENTED: dict[int | str, dict[str, Any]] = {
    "default": {"model": Failure, "description": "The request failed; `error` names the cause."}
}


def install(app: FastAPI) -> None:
    for kind in (*STATUSES, HTTPException, RequestValidationError, ValidationError):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(_AnswerFaults)


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _failure(error.status_code, error.detail, dict(error.headers or {}))
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return _failure(400, f"{first['loc'][-1]}: {first['msg']}.")
    if isinstance(error, ValidationError):
        return _failure(400, f"{errors.describe_invalid(error)}.")
    status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
    return _failure(status, str(error), {"Retry-After": "1"} if status in (429, 503) else None)


def describe_fault(error: Exception) -> str:
    """Log an error that is not the caller's, and say where to find it."""
    request_id = uuid.uuid4().hex[:12]
    logger.error("Request %s failed", request_id, exc_info=error)
    return f"The model failed; the server's log has the cause under {request_id}."


def _failure(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    response = answer(Failure(error=message), status=status)
    response.headers.update(headers or {})
    return response


class _AnswerFaults:
    """Unlike Starlette's own last resort, this leaves the connection open for the next request."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._app(scope, receive, send)
        except Exception as error:
            if scope["type"] != "http":
                raise
            await _failure(500, describe_fault(error))(scope, receive, send)
