"""Reads a request in any of the forms that clients send, into fields and files."""

import asyncio
import base64
import io
import re
import time
from codecs import BOM_UTF8
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import unquote_to_bytes

from fastapi import Request
from pydantic_core import from_json
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, FormParser, parse_options_header

from regard.errors import InputError, LimitError
from regard.runtime.model import Model, Result
from regard.runtime.translation.translator import Translator
from regard.runtime.vision.classifier import Classifier
from regard.service.context import check_key, context_of, visit_of
from regard.service.tensors import JSON_LENGTH_HEADER, Inference
from regard.settings import ServerSettings
from regard.text_files import decode_text

# Parsing more than this would hold up the event loop.
INLINE_BYTES = 64 * 1024
MAX_TEXTS = 100_000
MAX_GLOSSARY_BYTES = 5 * 2**20
MAX_VALUES = 2_000_000
MULTIPART = b"multipart/form-data"

# Parsing makes copies of a body, and holds the interpreter: more threads would only cost memory.
_PARSERS = ThreadPoolExecutor(2, "parse")
_SLICES = re.compile(rb".{1,65536}[^%]*", re.DOTALL)
_JSON_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?=\{)")


@dataclass(frozen=True)
class Upload:
    name: str
    contents: bytes | InputError


@dataclass(frozen=True)
class Body:
    fields: dict[str, Any] = field(default_factory=dict)
    uploads: list[Upload] = field(default_factory=list)


@dataclass(frozen=True)
class _Raw:
    data: bytes
    media_type: bytes
    boundary: bytes | None
    limits: ServerSettings


async def read_pictures(request: Request) -> Body:
    return await _read(request, Classifier, _parse_pictures)


async def read_texts(request: Request, kind: type[Model] | None = Translator) -> Body:
    return await _read(request, kind, _parse_texts)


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
        inference = Inference.model_validate(_parse_json(data[:end]))
        return inference, inference.elements(name, memoryview(data)[end:], limit)

    return await _parsing(parse, len(data))


def check_texts(request: Request, texts: Sequence[str]) -> None:
    if len(texts) > MAX_TEXTS:
        raise LimitError(f"The request is past the limit of {MAX_TEXTS} texts.")
    if sum(map(len, texts)) > (limits := context_of(request).settings).max_characters:
        raise _too_much_text(limits)


def _too_much_text(limits: ServerSettings) -> LimitError:
    return LimitError(f"The text is past the limit of {limits.max_characters} characters.")


async def _read(request: Request, kind: type[Model] | None, parse: Callable[[_Raw], Body]) -> Body:
    """The body's fields over the query string's, once the key has been checked."""
    context, query = context_of(request), request.scope["query_string"]
    fields = await _parsing(partial(_parse_form, query), len(query)) if query else {}
    data = await _receive(
        request, context.registry.likely(kind, fields.get("model")) if kind else []
    )
    media_type, options = parse_options_header(request.headers.get("content-type"))
    raw = _Raw(data, media_type.lower(), options.get(b"boundary"), context.settings)
    if kind is Classifier and _is_bare_picture(raw):
        body = Body(uploads=[Upload("0", data)])
    else:
        body = await _parsing(partial(parse, raw), len(data))
    fields |= body.fields
    if isinstance(glossary := fields.get("glossary"), str):  # as a form holds it
        parse_glossary = partial(_parse_json, glossary.encode(), "glossary")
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


def _is_bare_picture(raw: _Raw) -> bool:
    # No picture format starts with a brace, and clients label a raw body with any type.
    return not (raw.media_type == MULTIPART and raw.boundary) and not _JSON_OBJECT.match(raw.data)


def _parse_pictures(raw: _Raw) -> Body:
    if raw.media_type == MULTIPART and raw.boundary:
        return _parse_multipart(raw)
    fields = _parse_json(raw.data)
    inputs = fields.get("inputs")
    inputs = inputs if isinstance(inputs, list) else [inputs]
    _check_picture_count(len(inputs), raw.limits)
    return Body(fields, [Upload(str(n), from_base64(each)) for n, each in enumerate(inputs)])


def _parse_texts(raw: _Raw) -> Body:
    # Escaped, a character has up to twelve bytes. The rest is room for a glossary.
    if len(raw.data) > 12 * raw.limits.max_characters + MAX_GLOSSARY_BYTES:
        raise _too_much_text(raw.limits)
    if raw.media_type == MULTIPART:
        return _parse_multipart(raw)
    if raw.data and raw.media_type == b"text/plain":
        return Body({"q": decode_text(raw.data)})
    # `curl -d` labels JSON as a form.
    if raw.data and (raw.media_type.endswith(b"json") or _JSON_OBJECT.match(raw.data)):
        return Body(_parse_json(raw.data))
    return Body(_parse_form(raw.data))


def _parse_json(data: bytes, what: str = "body") -> dict[str, Any]:
    if not (start := _JSON_OBJECT.match(data)):
        raise InputError(f"The {what} must be a JSON object.")
    # Each value becomes an object of many times its size. A text has fewer commas than this.
    if (
        len(data) > 2 * MAX_VALUES
        and data.count(b",") + data.count(b"[") + data.count(b"{") > MAX_VALUES
    ):
        raise LimitError(f"The JSON is past the limit of {MAX_VALUES} commas and brackets.")
    try:
        return dict(from_json(data[start.end() :], cache_strings="keys"))
    except ValueError as error:
        raise InputError(f"The {what} is not valid JSON: {error}.") from error


def _parse_form(data: bytes) -> dict[str, Any]:
    if data.count(b"&") >= MAX_TEXTS:
        raise LimitError(f"The form is past the limit of {MAX_TEXTS} fields.")
    pairs = (each.partition(b"=") for each in data.removeprefix(BOM_UTF8).split(b"&") if each)
    return _collect([(_unquote(name), _unquote(value)) for name, _, value in pairs])


def _unquote(field: bytes) -> str:
    """In slices, since Python 3.11 takes 250 bytes of memory for each escape that it is given."""
    return decode_text(b"".join(map(unquote_to_bytes, _SLICES.findall(field.replace(b"+", b" ")))))


def _parse_multipart(raw: _Raw) -> Body:
    pairs: list[tuple[str, str]] = []
    uploads: list[Upload] = []
    limits = raw.limits

    def on_field(part: Field) -> None:
        pairs.append((decode_text(part.field_name or b""), decode_text(part.value or b"")))
        if len(pairs) > MAX_TEXTS:
            raise LimitError(f"The form is past the limit of {MAX_TEXTS} fields.")

    def on_file(part: File) -> None:
        name = (part.file_name or b"").decode(errors="replace")
        part.file_object.seek(0)
        uploads.append(Upload(name, part.file_object.read()))
        part.file_object.truncate(0)
        _check_picture_count(len(uploads), limits)

    if not raw.data.rstrip().endswith(b"--"):
        raise InputError("The multipart body is cut off.")
    in_memory: Any = {"MAX_MEMORY_FILE_SIZE": len(raw.data)}
    try:
        parser = FormParser(
            MULTIPART.decode(), on_field, on_file, boundary=raw.boundary, config=in_memory
        )
        parser.write(raw.data)
        parser.finalize()
        return Body(_collect(pairs), uploads.copy())
    except FormParserError as error:
        raise InputError("The multipart body is malformed.") from error
    finally:  # the parser is a cycle, and would keep them until the next collection
        pairs.clear()
        uploads.clear()


def _collect(pairs: list[tuple[str, str]]) -> dict[str, Any]:
    """A repeated `q` is a list of texts. A form sends the options that it leaves unset as ''."""
    fields: dict[str, Any] = {name: value for name, value in pairs if value or name == "q"}
    if len(texts := [value for name, value in pairs if name == "q"]) > 1:
        fields["q"] = texts
    return fields


def from_base64(text: object) -> bytes | InputError:
    if isinstance(text, str):
        encoded = text.partition(",")[2] if text.startswith("data:") else text
        try:
            return base64.b64decode(encoded.encode().translate(None, b" \t\r\n"), validate=True)
        except ValueError:
            pass
    return InputError("inputs must hold pictures as base64 or data: URIs; URLs are never fetched.")


def _check_picture_count(count: int, limits: ServerSettings) -> None:
    if count > limits.max_pictures:
        raise LimitError(f"The request is past the limit of {limits.max_pictures} pictures.")
