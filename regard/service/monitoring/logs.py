"""The server's log: a JSON object a line, or plain lines on a terminal."""

import asyncio
import datetime
import logging
import sys
import traceback
from typing import Any

from pydantic_core import to_json

from regard.errors import RegardError
from regard.settings import LogFormat


def configure_logs(format: LogFormat) -> None:
    handler = logging.StreamHandler()
    plain = format == "text" or (format == "auto" and sys.stderr.isatty())
    handler.setFormatter(_Lines(plain))
    handler.addFilter(_is_wanted)
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    logging.captureWarnings(True)
    # No line shows these, and each request's would look them up.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging._srcfile = None
    logging.getLogger("regard").handlers.clear()
    logging.getLogger("regard").setLevel(logging.INFO)


def _is_wanted(record: logging.LogRecord) -> bool:
    # uvicorn reports each request that its own shutdown cancelled.
    if record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError):
        return False
    # Other libraries quote what they fail to parse, and that is a user's picture or text.
    return record.name.startswith(("regard", "uvicorn", "asyncio", "opentelemetry.exporter"))


class _Lines(logging.Formatter):
    def __init__(self, plain: bool) -> None:
        super().__init__()
        self._plain = plain

    def format(self, record: logging.LogRecord) -> str:
        fields: dict[str, Any] = getattr(record, "fields", {})
        if record.exc_info and (error := record.exc_info[1]):
            fields = fields | _describe(error)
        message = record.getMessage().partition("\n")[0]  # asyncio goes on to show arguments
        if self._plain:
            return " ".join([message, *(f"{name}={value}" for name, value in fields.items())])
        moment = datetime.datetime.fromtimestamp(record.created, datetime.UTC)
        line = {"time": moment, "level": record.levelname.lower(), "message": message} | fields
        return to_json(line, ensure_ascii=True).decode()


def _describe(error: BaseException) -> dict[str, str]:
    """Only regard's own messages are known to hold no user's text."""
    cause = f": {error}" if isinstance(error, RegardError) else ""
    stack = "".join(traceback.format_tb(error.__traceback__))
    return {"error": type(error).__name__ + cause, "traceback": stack}
