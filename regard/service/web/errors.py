"""One table from errors to statuses. Every error is answered as {"error": "one sentence"}."""

import logging

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from regard import errors
from regard.runtime.scheduling.context import RequestContext
from regard.service.core.keys import MissingKeyError, WrongKeyError
from regard.service.web.dependencies import context_of

logger = logging.getLogger(__name__)

SHUT_DOWN = "The server shut down before it had the answer."
CLIENT_CLOSED = 499
# The first that fits applies.
STATUSES: dict[type[Exception], int] = {
    errors.LimitError: 413,
    errors.InputError: 400,
    ValidationError: 400,
    RequestValidationError: 400,
    MissingKeyError: 401,
    WrongKeyError: 403,
    errors.UnknownModelError: 404,
    errors.QueueFullError: 429,
    ClientDisconnect: CLIENT_CLOSED,
    errors.NotReadyError: 503,
    errors.WaitError: 504,
}
HANDLED: tuple[type[Exception], ...] = (HTTPException, *STATUSES)


async def handle_error(request: Request, error: Exception) -> Response:
    return error_response(error, context_of(request))


def error_response(error: Exception, context: RequestContext) -> Response:
    response = JSONResponse({"error": describe(error, context)}, status_of(error))
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    if isinstance(error, MissingKeyError):
        response.headers["WWW-Authenticate"] = "Bearer"
    if isinstance(error, errors.BusyError):
        response.headers["Retry-After"] = str(error.retry_s)
    errors.release_frames(error)
    return response


def status_of(error: Exception) -> int:
    if isinstance(error, HTTPException):
        return error.status_code
    return next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 500)


def describe(error: Exception, context: RequestContext) -> str:
    """Word an error for the caller. One that is not the caller's goes to the log instead."""
    if isinstance(error, HTTPException):
        return error.detail
    if isinstance(error, ValidationError):
        return f"{errors.describe_invalid(error)}."
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        where, *field = first["loc"]  # such as "query" and "top_k"
        return f"{field[0] if field else where}: {first['msg']}."
    if isinstance(error, HANDLED):
        return str(error)
    logger.error("request failed", exc_info=error, extra={"fields": {"request_id": context.id}})
    return f"The model failed; the server's log has the cause under {context.id}."
