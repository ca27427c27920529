"""The dependencies that read a body within the server's limits, in any form that clients send.

FastAPI would read a declared body before it checks any key or limit, and only in one form.
"""

import io
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request
from fastapi.openapi.models import HTTPBearer
from fastapi.security.base import SecurityBase
from python_multipart.multipart import parse_options_header

from regard.errors import InputError
from regard.manifest import Task
from regard.runtime.scheduling.cancellation import in_thread
from regard.service.core.budgets import Reservation
from regard.service.core.inference import MAX_TEXTS
from regard.service.web.dependencies import context_of, service_of
from regard.service.web.queries import LONG_QUERY
from regard.service.wire.forms import (
    Body,
    Raw,
    Upload,
    is_bare_picture,
    parse_form,
    parse_json,
    parse_pictures,
    parse_texts,
)
from regard.service.wire.tensors import INPUTS, JSON_LENGTH_HEADER, TensorBody, parse_tensors

Parsed = TypeVar("Parsed")

# Parsing more than this would hold up the event loop.
INLINE_BYTES = 64 * 1024
MAX_LENGTH_DIGITS = 20

# Parsing makes copies of a body, and holds the interpreter: more threads would only cost memory.
_parsers = ThreadPoolExecutor(2, "parse")
_unproven_parsers = ThreadPoolExecutor(1, "parse-unproven")


class KeyedReader(SecurityBase):
    """A reader checks the key too, since a key may be in the body. This puts it in the schema."""

    scheme_name = "APIKey"
    model = HTTPBearer(description="One of the server's keys. It may also be sent as `api_key`.")


class BodyReader(KeyedReader):
    def __init__(self, task: Task | None, parse: Callable[[Raw], Body]) -> None:
        """`task` is that of the model that the request is for, if it is for one."""
        self._task, self._parse = task, parse
        self._takes_pictures = task == "classification"

    async def __call__(self, request: Request) -> Body:
        service, authorized = service_of(request), _has_bearer_key(request)
        fields = await self._fields_in_query(request, authorized)
        query = fields or request.query_params
        authorized = authorized or service.keys.accepts(query.get("api_key"))
        model = query.get("model") or None
        data, reservation = await _receive(request, authorized, self._task, model)
        body = await self._parse_body(request, data, authorized)
        fields |= body.fields
        if not authorized:
            service.keys.require(fields.get("api_key") or query.get("api_key"))
            reservation.move_to(service.budget)
        if isinstance(glossary := fields.get("glossary"), str):  # as a form holds it
            parse_glossary = partial(parse_json, glossary.encode(), "glossary")
            fields["glossary"] = await _parsing(parse_glossary, len(glossary), True)
        return Body(fields, body.uploads)

    async def _fields_in_query(self, request: Request, authorized: bool) -> dict[str, Any]:
        """Read the query string as a form, where LibreTranslate's clients may send theirs."""
        usual = b"" if self._takes_pictures else request.scope["query_string"]
        if form := request.scope.get(LONG_QUERY, usual):
            return await _parsing(partial(parse_form, form), len(form), authorized)
        return {}

    async def _parse_body(self, request: Request, data: bytes, authorized: bool) -> Body:
        media_type, options = parse_options_header(request.headers.get("content-type"))
        raw = Raw(data, media_type.lower(), options.get(b"boundary"), service_of(request).settings)
        if self._takes_pictures and is_bare_picture(raw):
            return Body(uploads=[Upload("0", data)])
        return await _parsing(partial(self._parse, raw), len(data), authorized)


class TensorReader(KeyedReader):
    async def __call__(self, request: Request, name: str) -> TensorBody:
        service, version = service_of(request), request.path_params.get("version")
        if not _has_bearer_key(request):
            service.keys.require(request.query_params.get("api_key"))
        task = service.registry.named(name, version).model.manifest.spec.task
        json_length = _declared_length(request, JSON_LENGTH_HEADER)
        data, _ = await _receive(request, True, task, name)
        limit = service.settings.max_pictures if task == "classification" else MAX_TEXTS
        parse = partial(parse_tensors, data, json_length, INPUTS[task].name, limit)
        return TensorBody(name, version, task, *await _parsing(parse, len(data), True))


Pictures = Annotated[Body, Depends(BodyReader("classification", parse_pictures))]
Texts = Annotated[Body, Depends(BodyReader("translation", parse_texts))]
TextForNoModel = Annotated[Body, Depends(BodyReader(None, parse_texts))]
Tensors = Annotated[TensorBody, Depends(TensorReader())]


def _has_bearer_key(request: Request) -> bool:
    """Tell whether a request needs no other key. A wrong bearer token is refused at once."""
    keys = service_of(request).keys
    if not keys.required:
        return True
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        return False
    keys.require(token.strip(" \t").encode("latin-1"))  # the header's own bytes
    return True


async def _receive(
    request: Request, authorized: bool, task: Task | None, model: str | None
) -> tuple[bytes, Reservation]:
    service, context, chunks = service_of(request), context_of(request), io.BytesIO()
    budget = service.budget if authorized else service.unproven_budget
    reservation = Reservation(budget, _declared_length(request, "Content-Length"))
    if task:
        service.admission.refuse_early(task, model, context)
    context.resources.enter_context(reservation)
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise InputError("Compressed bodies are not read; send the body with no Content-Encoding.")
    async for chunk in request.stream():
        reservation.grow(len(chunk))
        chunks.write(chunk)
    context.record("read", context.started_at, time.monotonic())
    return chunks.getvalue(), reservation


def _declared_length(request: Request, header: str) -> int:
    digits = request.headers.get(header) or "0"
    if not digits.isdecimal() or len(digits) > MAX_LENGTH_DIGITS:
        raise InputError(f"{header} must be a number of at most {MAX_LENGTH_DIGITS} digits.")
    return int(digits)


async def _parsing(parse: Callable[[], Parsed], size: int, authorized: bool) -> Parsed:
    if size <= INLINE_BYTES:
        return parse()
    return await in_thread(_parsers if authorized else _unproven_parsers, parse)
