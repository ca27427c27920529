"""The dependencies that read a body within the server's limits, in any form that clients send.

FastAPI would read a declared body before it checks any key or limit, and only in one form.
"""

import io
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Annotated, TypeVar

from fastapi import Depends, Request
from python_multipart.multipart import parse_options_header

from regard.errors import InputError
from regard.manifest import Task
from regard.runtime.scheduling.cancellation import in_thread
from regard.service.core.budgets import Reservation
from regard.service.core.inference import MAX_TEXTS
from regard.service.web.dependencies import Authorized, context_of, service_of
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


async def read_pictures(request: Request, authorized: Authorized) -> Body:
    return await _read(request, authorized, "classification", parse_pictures, b"")


async def read_texts(request: Request, authorized: Authorized) -> Body:
    """LibreTranslate's clients may send their whole form as the query string."""
    query = request.scope["query_string"]
    return await _read(request, authorized, "translation", parse_texts, query)


async def read_text_for_no_model(request: Request, authorized: Authorized) -> Body:
    return await _read(request, authorized, None, parse_texts, request.scope["query_string"])


async def read_tensors(request: Request, name: str, authorized: Authorized) -> TensorBody:
    service = service_of(request)
    if not authorized:
        service.keys.require(request.query_params.get("api_key"))
    version = request.path_params.get("version")
    task = service.registry.named(name, version).model.manifest.spec.task
    json_length = _declared_length(request, JSON_LENGTH_HEADER)
    data, _ = await _receive(request, True, task, name)
    limit = service.settings.max_pictures if task == "classification" else MAX_TEXTS
    parse = partial(parse_tensors, data, json_length, INPUTS[task].name, limit)
    return TensorBody(name, version, task, *await _parsing(parse, len(data), True))


Pictures = Annotated[Body, Depends(read_pictures)]
Texts = Annotated[Body, Depends(read_texts)]
TextForNoModel = Annotated[Body, Depends(read_text_for_no_model)]
Tensors = Annotated[TensorBody, Depends(read_tensors)]


async def _read(
    request: Request, authorized: bool, task: Task | None, parse: Callable[[Raw], Body], form: bytes
) -> Body:
    """Return the body's fields over the `form`'s, once the key has been checked."""
    service, form = service_of(request), request.scope.get(LONG_QUERY, form)
    fields = await _parsing(partial(parse_form, form), len(form), authorized) if form else {}
    query = fields or request.query_params
    authorized = authorized or service.keys.accepts(query.get("api_key"))
    data, reservation = await _receive(request, authorized, task, query.get("model") or None)
    media_type, options = parse_options_header(request.headers.get("content-type"))
    raw = Raw(data, media_type.lower(), options.get(b"boundary"), service.settings)
    if task == "classification" and is_bare_picture(raw):
        body = Body(uploads=[Upload("0", data)])
    else:
        body = await _parsing(partial(parse, raw), len(data), authorized)
    fields |= body.fields
    if not authorized:
        service.keys.require(fields.get("api_key") or query.get("api_key"))
        reservation.move_to(service.budget)
    if isinstance(glossary := fields.get("glossary"), str):  # as a form holds it
        parse_glossary = partial(parse_json, glossary.encode(), "glossary")
        fields["glossary"] = await _parsing(parse_glossary, len(glossary), True)
    return Body(fields, body.uploads)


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
