"""Receives a request: admits it, reads its body, has that parsed, and checks its key."""

import io
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from fastapi import Request
from python_multipart.multipart import parse_options_header

from regard.errors import InputError, LimitError
from regard.runtime.model import Model, Result
from regard.runtime.scheduling.cancellation import in_thread
from regard.runtime.translation.translator import Translator
from regard.runtime.vision.classifier import Classifier
from regard.service.context import context_of, visit_of
from regard.service.traffic.admission import AUTHORIZED, UNPROVEN
from regard.service.traffic.visit import Budget
from regard.service.wire.forms import (
    MAX_TEXTS,
    Body,
    Raw,
    Upload,
    is_bare_picture,
    parse_form,
    parse_json,
    parse_pictures,
    parse_texts,
    too_much_text,
)
from regard.service.wire.tensors import JSON_LENGTH_HEADER, Inference

# Parsing more than this would hold up the event loop.
INLINE_BYTES = 64 * 1024
# Parsing makes copies of a body, and holds the interpreter: more threads would only cost memory.
_PARSERS = {
    AUTHORIZED: ThreadPoolExecutor(2, "parse"),
    UNPROVEN: ThreadPoolExecutor(1, "parse-unproven"),
}
MAX_LENGTH_DIGITS = 20


async def read_pictures(request: Request) -> Body:
    return await _read(request, Classifier, parse_pictures)


async def read_texts(request: Request, kind: type[Model] | None = Translator) -> Body:
    return await _read(request, kind, parse_texts)


async def read_tensors(
    request: Request, model: Model, name: str, limit: int
) -> tuple[Inference, Sequence[str | bytes]]:
    """An inference request, and the elements of its input."""
    keys = context_of(request).keys
    if not keys.check_header(request.headers.get("authorization", "")):
        keys.require(request.query_params.get("api_key"))
    length = _declared_length(request, JSON_LENGTH_HEADER)
    data = await _receive(request, AUTHORIZED, [model])

    def parse() -> tuple[Inference, Sequence[str | bytes]]:
        end = length or len(data)
        inference = Inference.model_validate(parse_json(data[:end]))
        return inference, inference.elements(name, memoryview(data)[end:], limit)

    return await _parsing(parse, len(data), AUTHORIZED)


def check_texts(request: Request, texts: Sequence[str]) -> None:
    if len(texts) > MAX_TEXTS:
        raise LimitError(f"The request is past the limit of {MAX_TEXTS} texts.")
    if sum(map(len, texts)) > (limits := context_of(request).settings).max_characters:
        raise too_much_text(limits)


async def _read(request: Request, kind: type[Model] | None, parse: Callable[[Raw], Body]) -> Body:
    """The body's fields over the query string's, once the key has been checked."""
    context, query = context_of(request), request.scope["query_string"]
    has_bearer = context.keys.check_header(request.headers.get("authorization", ""))
    budget = AUTHORIZED if has_bearer else UNPROVEN
    fields = await _parsing(partial(parse_form, query), len(query), budget) if query else {}
    if budget is UNPROVEN and context.keys.accepts(fields.get("api_key")):
        budget = AUTHORIZED
    candidates = context.registry.likely(kind, fields.get("model")) if kind else []
    data = await _receive(request, budget, candidates)
    media_type, options = parse_options_header(request.headers.get("content-type"))
    raw = Raw(data, media_type.lower(), options.get(b"boundary"), context.settings)
    if kind is Classifier and is_bare_picture(raw):
        body = Body(uploads=[Upload("0", data)])
    else:
        body = await _parsing(partial(parse, raw), len(data), budget)
    fields |= body.fields
    if budget is UNPROVEN:
        context.keys.require(fields.get("api_key"))
        context.admission.authorize(visit_of(request))
    if isinstance(glossary := fields.get("glossary"), str):  # as a form holds it
        parse_glossary = partial(parse_json, glossary.encode(), "glossary")
        fields["glossary"] = await _parsing(parse_glossary, len(glossary), AUTHORIZED)
    return Body(fields, body.uploads)


async def _receive(request: Request, budget: Budget, candidates: Sequence[Model]) -> bytes:
    admission, visit, chunks = context_of(request).admission, visit_of(request), io.BytesIO()
    admission.enter(visit, budget, _declared_length(request, "Content-Length"), candidates)
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise InputError("Compressed bodies are not read; send the body with no Content-Encoding.")
    async for chunk in request.stream():
        admission.hold(visit, len(chunk))
        chunks.write(chunk)
    visit.ticket.stages_s["read"] = time.monotonic() - visit.started_at
    return chunks.getvalue()


def _declared_length(request: Request, header: str) -> int:
    digits = request.headers.get(header) or "0"
    if not digits.isdecimal() or len(digits) > MAX_LENGTH_DIGITS:
        raise InputError(f"{header} must be a number of at most {MAX_LENGTH_DIGITS} digits.")
    return int(digits)


async def _parsing(parse: Callable[[], Result], size: int, budget: Budget) -> Result:
    return parse() if size <= INLINE_BYTES else await in_thread(_PARSERS[budget], parse)
