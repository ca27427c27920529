"""One table from errors to statuses. Every error is answered as {"error": "one sentence"}."""

import logging
from typing import Any

from fastapi import Request, Response
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from regard import errors
from regard.service.context import answer
from regard.service.process.connection import CLIENT_CLOSED
from regard.service.traffic.visit import Visit
from regard.service.wire.schemas import Failure

logger = logging.getLogger(__name__)

SHUT_DOWN = "The server shut down before it had the answer."
# The first that fits applies.
STATUSES: dict[type[Exception], int] = {
    errors.LimitError: 413,
    errors.InputError: 400,
    errors.UnknownModelError: 404,
    errors.QueueFullError: 429,
    errors.NotReadyError: 503,
    errors.WaitError: 504,
    ClientDisconnect: CLIENT_CLOSED,
}
DOCUMENTED: dict[int | str, dict[str, Any]] = {
    "default": {"model": Failure, "description": "The request failed; `error` names the cause."}
}


def answer_error(error: Exception, visit: Visit) -> Response:
    status, message = describe(error, visit)
    response = answer(Failure(error=message), status)
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    if isinstance(error, errors.BusyError):
        response.headers["Retry-After"] = str(error.retry_s)
    return response


async def leave_to_gate(_: Request, error: Exception) -> Response:
    """In place of the framework's own answers to errors."""
    raise error


def describe(error: Exception, visit: Visit) -> tuple[int, str]:
    """The status and the message. An error that is not the caller's goes to the log instead."""
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, ValidationError):
        return 400, f"{errors.describe_invalid(error)}."
    for kind, status in STATUSES.items():
        if isinstance(error, kind):
            return status, str(error)
    logger.error("request failed", exc_info=error, extra={"fields": {"request_id": visit.id}})
    return 500, f"The model failed; the server's log has the cause under {visit.id}."
