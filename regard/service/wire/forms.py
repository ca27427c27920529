"""Parses a body, in any of the forms that clients send, into fields and files."""

import base64
import re
from codecs import BOM_UTF8
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import unquote_to_bytes

from pydantic import BaseModel
from pydantic_core import from_json
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, FormParser

from regard.errors import InputError, LimitError
from regard.runtime.scheduling.cancellation import interruptible
from regard.service.core.inference import MAX_TEXTS, too_much_text
from regard.settings import ServerSettings
from regard.text_files import decode_text

MAX_GLOSSARY_BYTES = 5 * 2**20
MAX_VALUES = 2_000_000
# At a time, so that parsing can stop when its client leaves.
PARSED_BYTES = 2**20
MULTIPART = b"multipart/form-data"

Options = TypeVar("Options", bound=BaseModel)

_SLICES = re.compile(rb".{1,65536}[^%]*", re.DOTALL)
_DATA_URI = re.compile(rb"(?i)\s*data:")
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_ESCAPES = b"%2B", b"%2b", b"%2F", b"%2f", b"%3D", b"%3d"
_JSON_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?=\{)")


@dataclass(frozen=True)
class Upload:
    name: str
    contents: bytes | InputError


@dataclass(frozen=True)
class Body:
    fields: dict[str, Any] = field(default_factory=dict)
    uploads: list[Upload] = field(default_factory=list)

    def options(self, query: Options) -> Options:
        """Lay the body's fields over the query string's, and those over its `parameters`."""
        if not self.fields:
            return query
        parameters = self.fields.get("parameters")
        from_hub = parameters if isinstance(parameters, dict) else {}
        from_query = query.model_dump(exclude_defaults=True)
        return query.model_validate(from_hub | from_query | self.fields)

    def only_picture(self) -> bytes:
        if not self.uploads:
            raise InputError("The request holds no picture; with curl, send -F file=@picture.jpg.")
        if len(self.uploads) > 1:
            raise InputError("This route takes one picture; /classify/batch takes several.")
        if isinstance(contents := self.uploads[0].contents, InputError):
            raise contents
        return contents


@dataclass(frozen=True)
class Raw:
    data: bytes
    media_type: bytes
    boundary: bytes | None
    limits: ServerSettings


def is_bare_picture(raw: Raw) -> bool:
    # No picture format starts with a brace, and clients label a raw body with any type.
    return not (raw.media_type == MULTIPART and raw.boundary) and not _JSON_OBJECT.match(raw.data)


def parse_pictures(raw: Raw) -> Body:
    if raw.media_type == MULTIPART and raw.boundary:
        return _parse_multipart(raw)
    fields = parse_json(raw.data)
    inputs = fields.get("inputs")
    inputs = inputs if isinstance(inputs, list) else [inputs]
    _check_picture_count(len(inputs), raw.limits)
    return Body(fields, [Upload(str(n), from_base64(each)) for n, each in enumerate(inputs)])


def parse_texts(raw: Raw) -> Body:
    # Escaped, a character has up to twelve bytes. The rest is room for a glossary.
    if len(raw.data) > 12 * raw.limits.max_characters + MAX_GLOSSARY_BYTES:
        raise too_much_text(raw.limits)
    if raw.media_type == MULTIPART:
        return _parse_multipart(raw)
    if raw.data and raw.media_type == b"text/plain":
        return Body({"q": decode_text(raw.data)})
    # `curl -d` labels JSON as a form.
    if raw.data and (raw.media_type.endswith(b"json") or _JSON_OBJECT.match(raw.data)):
        return Body(parse_json(raw.data))
    return Body(parse_form(raw.data))


def parse_json(data: bytes, what: str = "body") -> dict[str, Any]:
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


def parse_form(data: bytes) -> dict[str, Any]:
    if data.count(b"&") >= MAX_TEXTS:
        raise LimitError(f"The form is past the limit of {MAX_TEXTS} fields.")
    pairs = (each.partition(b"=") for each in data.removeprefix(BOM_UTF8).split(b"&") if each)
    return _collect([(_unquote(name), _unquote(value)) for name, _, value in pairs])


def _unquote(field: bytes) -> str:
    """Decode in slices, since Python 3.11 takes 250 bytes of memory for each escape."""
    return decode_text(b"".join(map(unquote_to_bytes, _SLICES.findall(field.replace(b"+", b" ")))))


def _parse_multipart(raw: Raw) -> Body:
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
        for start in interruptible(range(0, len(raw.data), PARSED_BYTES)):
            parser.write(raw.data[start : start + PARSED_BYTES])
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
    """Decode base64: standard or URL-safe, padded or not, in lines, bare or in a data: URI."""
    if isinstance(text, str):
        encoded = text.encode()
        if _DATA_URI.match(encoded):
            encoded = encoded.partition(b",")[2]
            for escape in _ESCAPES if b"%" in encoded else ():
                encoded = encoded.replace(escape, unquote_to_bytes(escape))
        encoded = encoded.translate(_URL_SAFE, b" \t\r\n").rstrip(b"=")
        try:
            return base64.b64decode(encoded + b"=" * (-len(encoded) % 4), validate=True)
        except ValueError:
            pass
    return InputError("inputs must hold pictures as base64 or data: URIs; URLs are never fetched.")


def _check_picture_count(count: int, limits: ServerSettings) -> None:
    if count > limits.max_pictures:
        raise LimitError(f"The request is past the limit of {limits.max_pictures} pictures.")
