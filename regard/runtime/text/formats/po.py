"""Reads a gettext catalogue. Each empty `msgstr` gets a copy of its `msgid`, to translate there."""

import gettext
from collections.abc import Iterator
from typing import NamedTuple

import regex

from regard.errors import InputError
from regard.runtime.scheduling.cancellation import interruptible, stop_if_abandoned
from regard.runtime.text.formats.plain import read_typed
from regard.runtime.text.markup import Escape, Mark, Markup, decoded, line_number, only
from regard.runtime.text.traced import Span, Traced

# As many as any language has. Each is a copy of the message, so there must be a limit.
MAX_PLURAL_FORMS = 6

_CHARACTERS = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "\\": "\\"}
_LETTERS = {character: letter for letter, character in _CHARACTERS.items()}
_ESCAPE = Escape(regex.compile(r'["\\\n\r\t]'), lambda each: "\\" + _LETTERS[each])
_COMMENTS = regex.compile(r"(?:[\s\ufeff]++|#[^\r\n]*+)*+")
_FIELD = regex.compile(
    r"(?P<keyword>msgctxt|msgid_plural|msgid|msgstr(?:\[\d{1,3}\])?)"
    r'(?:\s*+"(?P<content>(?:[^"\\\r\n]++|\\[^\r\n])*+)")++'
)
_SEQUENCE = regex.compile(r'(?P<seam>"\s*+")|\\(?:[0-7]{1,3}|x[\da-fA-F]++|.)')
_PLURAL_RULE = regex.compile(r"\bplural=([^;\\]++)")
# What may follow each keyword. A plural's forms follow one another, and the empty name is the end.
_NEXT_ENTRY = ("msgctxt", "msgid", "")
_FOLLOWERS = {
    "msgctxt": ("msgid",),
    "msgid": ("msgstr", "msgid_plural"),
    "msgid_plural": ("msgstr[0]",),
    "msgstr": _NEXT_ENTRY,
    **{f"msgstr[{n}]": (*_NEXT_ENTRY, f"msgstr[{n + 1}]") for n in range(MAX_PLURAL_FORMS - 1)},
    f"msgstr[{MAX_PLURAL_FORMS - 1}]": _NEXT_ENTRY,
}


class _Field(NamedTuple):
    keyword: str
    span: Span
    """It runs from inside the first quote to inside the last."""
    content: str


def read_po(text: str, target: str | None) -> Markup:
    pieces: list[Span] = []
    copies: list[Span] = []
    read = length = 0
    for empty, message in _untranslated(text):
        pieces += [(read, empty[0]), message]
        start = length + empty[0] - read
        read, length = empty[1], start + message[1] - message[0]
        copies.append((start, length))
    markup = Markup(Traced.spliced(text, [*pieces, (read, len(text))]), _ESCAPE)
    parts = ((span, _sequences(markup.text, span)) for span in copies)
    markup.apply(only(parts, len(markup.text)))
    read_typed(markup)
    return markup


def _untranslated(text: str) -> Iterator[tuple[Span, Span]]:
    """Yield each empty translation, with the message that it is for."""
    messages: dict[str, _Field] = {}
    singular = "msgstr[0]"
    for field in _fields(text):
        if not field.keyword.startswith("msgstr"):
            messages[field.keyword] = field
        elif not messages["msgid"].content:
            singular = _singular_form(field.content)
        elif not field.content:
            is_singular = field.keyword in ("msgstr", singular)
            yield field.span, messages["msgid" if is_singular else "msgid_plural"].span


def _singular_form(header: str) -> str:
    """Return the form that the header's rule picks for one thing, unless also for many."""
    rule = _PLURAL_RULE.search(header)
    try:
        form = gettext.c2py(rule[1] if rule else "n != 1")
        return "" if form(1) == form(2) == form(5) else f"msgstr[{form(1)}]"
    except (ValueError, ArithmeticError):  # a template has the word EXPRESSION there
        return "msgstr[0]"


def _fields(text: str) -> Iterator[_Field]:
    position, expected = 0, tuple[str, ...](_NEXT_ENTRY)
    while True:
        stop_if_abandoned()
        comments = _COMMENTS.match(text, position)
        position = comments.end() if comments else position
        if position == len(text) and "" in expected:
            return
        field = _FIELD.match(text, position)
        if not field or field["keyword"] not in expected:
            raise InputError(
                f"The text is not a valid gettext catalogue at line {line_number(text, position)}: "
                f"expected {' or '.join(filter(None, expected))}, with its text in closed quotes."
            )
        spans = field.spans("content")
        yield _Field(
            field["keyword"], (spans[0][0], spans[-1][1]), "".join(field.captures("content"))
        )
        position, expected = field.end(), _FOLLOWERS[field["keyword"]]


def _sequences(text: str, span: Span) -> Iterator[Mark]:
    for found in interruptible(_SEQUENCE.finditer(text, *span)):
        if found["seam"]:
            yield Mark(*found.span(), shown="")
        elif character := _CHARACTERS.get(found[0][1:]):
            yield decoded(found.span(), character)
        else:
            yield Mark(*found.span(), "symbol")
