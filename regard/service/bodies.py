"""Reads a request in any of the forms that clients send, into fields and files."""

import asyncio
import base64
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl

from fastapi import Request
from pydantic_core import from_json
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, FormParser, parse_options_header

from regard.errors import InputError, LimitError
from regard.service.context import check_key, context_of
from regard.settings import ServerSettings
from regard.text_files import decode_text

# Parsing more than this would hold up the event loop.
INLINE_BYTES = 64 * 1024
MAX_TEXTS = 100_000
MULTIPART = b"multipart/form-data"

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
    return await _read(request, _parse_pictures)


async def read_texts(request: Request) -> Body:
    return await _read(request, _parse_texts)


async def _read(request: Request, parse: Callable[[_Raw], Body]) -> Body:
    """The body's fields over the query string's, once the key has been checked."""
    limits = context_of(request).settings
    media_type, options = parse_options_header(request.headers.get("content-type"))
    data = await _receive(request, limits.max_body_bytes)
    raw = _Raw(data, media_type.lower(), options.get(b"boundary"), limits)
    body = parse(raw) if len(data) <= INLINE_BYTES else await asyncio.to_thread(parse, raw)
    fields = _parse_form(request.scope["query_string"]) | body.fields
    check_key(request, fields.get("api_key"))
    return Body(fields, body.uploads)


async def _receive(request: Request, limit: int) -> bytes:
    too_large = LimitError(f"The body is past the limit of {limit} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    chunks, size = [], 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > limit:
            raise too_large
        chunks.append(chunk)
    return b"".join(chunks)


def _parse_pictures(raw: _Raw) -> Body:
    if raw.media_type == MULTIPART and raw.boundary:
        return _parse_multipart(raw)
    # No picture format starts with a brace, and clients label a raw body with any type.
    if not _JSON_OBJECT.match(raw.data):
        return Body(uploads=[Upload("0", raw.data)])
    fields = _parse_json(raw.data)
    inputs = fields.get("inputs")
    inputs = inputs if isinstance(inputs, list) else [inputs]
    _check_picture_count(len(inputs), raw.limits)
    return Body(fields, [Upload(str(n), _from_base64(each)) for n, each in enumerate(inputs)])


def _parse_texts(raw: _Raw) -> Body:
    if raw.media_type == MULTIPART:
        return _parse_multipart(raw)
    if raw.data and raw.media_type == b"text/plain":
        return Body({"q": decode_text(raw.data)})
    # `curl -d` labels JSON as a form.
    if raw.data and (raw.media_type.endswith(b"json") or _JSON_OBJECT.match(raw.data)):
        return Body(_parse_json(raw.data))
    return Body(_parse_form(raw.data))


def _parse_json(data: bytes) -> dict[str, Any]:
    if not (start := _JSON_OBJECT.match(data)):
        raise InputError("The body must be a JSON object.")
    try:
        return dict(from_json(data[start.end() :]))
    except ValueError as error:
        raise InputError(f"The body is not valid JSON: {error}.") from error


def _parse_form(data: bytes) -> dict[str, Any]:
    if data.count(b"&") >= MAX_TEXTS:
        raise LimitError(f"The form is past the limit of {MAX_TEXTS} fields.")
    try:
        return _collect(parse_qsl(decode_text(data), keep_blank_values=True, errors="strict"))
    except UnicodeDecodeError:
        raise InputError("A field's percent-encoding is not UTF-8.") from None


def _parse_multipart(raw: _Raw) -> Body:
    pairs: list[tuple[str, str]] = []
    uploads: list[Upload] = []

    def on_field(part: Field) -> None:
        pairs.append((decode_text(part.field_name or b""), decode_text(part.value or b"")))
        if len(pairs) > MAX_TEXTS:
            raise LimitError(f"The form is past the limit of {MAX_TEXTS} fields.")

    def on_file(part: File) -> None:
        part.file_object.seek(0)
        name = (part.file_name or b"").decode(errors="replace")
        uploads.append(Upload(name, part.file_object.read()))
        _check_picture_count(len(uploads), raw.limits)

    if not raw.data.rstrip().endswith(b"--"):
        raise InputError("The multipart body is cut off.")
    in_memory: Any = {"MAX_MEMORY_FILE_SIZE": len(raw.data)}
    try:
        parser = FormParser(
            MULTIPART.decode(), on_field, on_file, boundary=raw.boundary, config=in_memory
        )
        parser.write(raw.data)
        parser.finalize()
    except FormParserError as error:
        raise InputError("The multipart body is malformed.") from error
    return Body(_collect(pairs), uploads)


def _collect(pairs: list[tuple[str, str]]) -> dict[str, Any]:
    """A repeated `q` is a list of texts. A form sends the options that it leaves unset as ''."""
    fields: dict[str, Any] = {name: value for name, value in pairs if value or name == "q"}
    if len(texts := [value for name, value in pairs if name == "q"]) > 1:
        fields["q"] = texts
    return fields


def _from_base64(text: object) -> bytes | InputError:
    if isinstance(text, str):
        encoded = text.partition(",")[2] if text.startswith("data:") else text
        try:
            return base64.b64decode("".join(encoded.split()), validate=True)
        except ValueError:
            pass
    return InputError("inputs must hold pictures as base64 or data: URIs; URLs are never fetched.")


def _check_picture_count(count: int, limits: ServerSettings) -> None:
    if count > limits.max_pictures:
        raise LimitError(f"The request is past the limit of {limits.max_pictures} pictures.")
