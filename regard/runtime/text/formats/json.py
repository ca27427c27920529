"""Reads JSON: its strings are translated, and its keys are not."""

import json
from collections.abc import Iterator

import regex

from regard.errors import InputError
from regard.runtime.scheduling.cancellation import interruptible
from regard.runtime.text.formats.plain import read_typed
from regard.runtime.text.markup import Escape, Mark, Markup, decoded, only
from regard.runtime.text.traced import Span

_ESCAPE = Escape(regex.compile(r'["\\\x00-\x1f]'), lambda each: json.dumps(each)[1:-1])
_STRING = regex.compile(r'"(?P<content>(?:[^"\\]++|\\.)*+)"(?P<key>\s*+:)?')
_SEQUENCE = regex.compile(
    r"(?P<reference>\$t\([^()\"\\]*+\)|@(?:\.\w++)?:\w++(?:\.\w++)*+)"  # to another message
    r"|(?i:\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\u\w{4}|\\."
)
# One word that no person would write: an id, a date, a locale, a media type.
_IDENTIFIER = regex.compile(
    r"(?=[\w./:+-]++\Z)(?a:.*?(?:\d[a-zA-Z]|[a-zA-Z]\d|[a-z][A-Z])|[a-z]{2}-[A-Z]{2}\Z|[a-z]++/)"
)


def read_json(text: str, target: str | None) -> Markup:
    try:
        json.loads(text.removeprefix("\ufeff"), parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        raise InputError(
            f"The text is not valid JSON at line {error.lineno}, column {error.colno}: "
            f"{error.msg.removesuffix(' at')}."
        ) from None
    except RecursionError:
        raise InputError("The JSON is nested too deeply to read.") from None
    markup = Markup(text, _ESCAPE)
    markup.apply(only(((span, _sequences(text, span)) for span in _values(text)), len(text)))
    read_typed(markup)
    return markup


def _values(text: str) -> Iterator[Span]:
    for found in interruptible(_STRING.finditer(text)):
        content = found["content"]
        if content and not found["key"] and not (content.isascii() and _IDENTIFIER.match(content)):
            yield found.span("content")


def _sequences(text: str, span: Span) -> Iterator[Mark]:
    for found in _SEQUENCE.finditer(text, *span):
        if found["reference"]:
            yield Mark(*found.span(), "word")
        else:
            yield decoded(found.span(), json.loads(f'"{found[0]}"'))
