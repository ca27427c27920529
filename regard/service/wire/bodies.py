"""Receives a request: admits it, reads its body, has that parsed, and checks its key."""

import asyncio
import io
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from fastapi import Request
from python_multipart.multipart import parse_options_header

from regard.errors import InputError, LimitError
from regard.runtime.model import Model, Result
from regard.runtime.translation.translator import Translator
from regard.runtime.vision.classifier import Classifier
from regard.service.context import check_key, context_of, visit_of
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
_PARSERS = ThreadPoolExecutor(2, "parse")


async def read_pictures(request: Request) -> Body:
    return await _read(request, Classifier, parse_pictures)


async def read_texts(request: Request, kind: type[Model] | None = Translator) -> Body:
    return await _read(request, kind, parse_texts)


async def read_tensors(
    request: Request, model: Model, name: str, limit: int
) -> tuple[Inference, Sequence[str | bytes]]:
    """An inference request, and the elements of its input."""
    length = request.headers.get(JSON_LENGTH_HEADER, "")
    if length and not (length.isdecimal() and len(length) < 19):
        raise InputError(f"{JSON_LENGTH_HEADER} must be a number of bytes.")
    data = await _receive(request, [model])
    check_key(request, request.query_params.get("api_key"))

    def parse() -> tuple[Inference, Sequence[str | bytes]]:
        end = int(length or len(data))
        inference = Inference.model_validate(parse_json(data[:end]))
        return inference, inference.elements(name, memoryview(data)[end:], limit)

    return await _parsing(parse, len(data))


def check_texts(request: Request, texts: Sequence[str]) -> None:
    if len(texts) > MAX_TEXTS:
        raise LimitError(f"The request is past the limit of {MAX_TEXTS} texts.")
    if sum(map(len, texts)) > (limits := context_of(request).settings).max_characters:
        raise too_much_text(limits)


async def _read(request: Request, kind: type[Model] | None, parse: Callable[[Raw], Body]) -> Body:
    """The body's fields over the query string's, once the key has been checked."""
    context, query = context_of(request), request.scope["query_string"]
    fields = await _parsing(partial(parse_form, query), len(query)) if query else {}
    data = await _receive(
        request, context.registry.likely(kind, fields.get("model")) if kind else []
    )
    media_type, options = parse_options_header(request.headers.get("content-type"))
    raw = Raw(data, media_type.lower(), options.get(b"boundary"), context.settings)
    if kind is Classifier and is_bare_picture(raw):
        body = Body(uploads=[Upload("0", data)])
    else:
        body = await _parsing(partial(parse, raw), len(data))
    fields |= body.fields
    if isinstance(glossary := fields.get("glossary"), str):  # as a form holds it
        parse_glossary = partial(parse_json, glossary.encode(), "glossary")
        fields["glossary"] = await _parsing(parse_glossary, len(glossary))
    check_key(request, fields.get("api_key"))
    return Body(fields, body.uploads)


async def _receive(request: Request, candidates: Sequence[Model]) -> bytes:
    admission, visit, chunks = context_of(request).admission, visit_of(request), io.BytesIO()
    admission.enter(visit, int(request.headers.get("content-length", 0)), candidates)
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise InputError("Compressed bodies are not read; send the body with no Content-Encoding.")
    async for chunk in request.stream():
        admission.hold(visit, len(chunk))
        chunks.write(chunk)
    visit.ticket.stages_s["read"] = time.monotonic() - visit.started_at
    return chunks.getvalue()


async def _parsing(parse: Callable[[], Result], size: int) -> Result:
    if size <= INLINE_BYTES:
        return parse()
    return await asyncio.get_running_loop().run_in_executor(_PARSERS, parse)
