"""Reads a page: its text, the attributes that people see or hear, and its language."""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from regard.runtime.scheduling.cancellation import interruptible
from regard.runtime.text.formats import tags
from regard.runtime.text.formats.prose import separate
from regard.runtime.text.markup import SLOT, Mark, Markup
from regard.runtime.text.traced import Span, Traced

READABLE = {"alt", "title", "placeholder", "aria-label"}
DESCRIPTIONS = {"description", "og:description", "og:title", "twitter:description", "twitter:title"}
BUTTONS = {"button", "reset", "submit"}

_IN_TEXT = tags.escape_with("")
_IN_QUOTES = {quote: tags.escape_with(quote) for quote in "\"'"}
_ATTRIBUTE = regex.compile(
    r"""(?P<name>[^\s/>=]++)(?:\s*+=\s*+
    (?:(?P<quote>")(?P<value>[^"]*+)"|(?P<quote>')(?P<value>[^']*+)'|(?P<value>[^\s>]*+)))?""",
    regex.VERBOSE,
)
_IN_VALUE = regex.compile(r"(?P<entity>&#?\w{1,32};)|[ \t\r\n\f]{2,}|[\t\r\n\f]")
_LETTER = regex.compile(r"\p{L}")


class _Change(NamedTuple):
    span: Span
    new: str | None
    """This replaces the span. It is None for a value that is to be translated."""
    quote: str
    """The source has this quote around the value, if any."""


def read_html(text: str, target: str | None) -> Markup:
    changes = list(_changes(text, target))
    lifted = [change for change in changes if change.new is None]
    markup = Markup(Traced.spliced(text, _rewritten(text, changes)) if changes else text)
    marks, start = [], 0
    for change in interruptible(lifted):
        end = start + change.span[1] - change.span[0]
        markup.subflows.append((start, end))
        markup.escape_from(start, _IN_QUOTES[change.quote or '"'])
        marks += [*_value_marks(markup.text, start, end), Mark(end, end + 1)]
        start = end + 1
    markup.escape_from(start, _IN_TEXT)
    marks += [mark for _, mark in tags.tokens(markup.text, start)]
    markup.spellings = tags.spellings(markup.text, marks)
    markup.apply(marks)
    separate(markup)
    return markup


def _rewritten(text: str, changes: list[_Change]) -> Iterator[Span | str]:
    """Yield the values to translate, one a line, and then the page with a slot for each."""
    for change in changes:
        if change.new is None:
            yield from (change.span, "\n")
    read = slots = 0
    for (start, end), new, quote in changes:
        if new is None:
            added = "" if quote else '"'  # the translation may have spaces
            new, slots = f"{added}{SLOT}{slots}{SLOT}{added}", slots + 1
        yield from ((read, start), new)
        read = end
    yield read, len(text)


def _changes(text: str, target: str | None) -> Iterator[_Change]:
    language = None  # of the page, as its root declares it
    has_slots = SLOT in text
    for tag, _ in tags.tokens(text):
        if not tag["name"] or tag["closing"] or tags.NOT_TO_TRANSLATE.search(tag["attributes"]):
            continue
        element = tag["name"].lower()
        found = list(interruptible(_ATTRIBUTE.finditer(text, *tag.span("attributes"))))
        values = {each["name"].lower(): (each["value"] or "").lower() for each in found}
        if element == "html":
            language = values.get("lang")
            if target and "lang" not in values:
                yield _Change((tag.end("name"),) * 2, f' lang="{target}"', "")
        readable = set() if has_slots else _readable(element, values)
        for each in interruptible(found):
            name, value, quote = each["name"].lower(), each["value"], each["quote"] or ""
            if value is None:
                continue
            if name in readable and _LETTER.search(value) and (quote or '"' not in value):
                yield _Change(each.span("value"), None, quote)
            elif name in ("lang", "xml:lang") and target:
                # A quotation in another language keeps its own.
                is_main = element in ("html", "body") or value.lower() == (
                    language or value.lower()
                )
                if is_main and (language or element not in tags.INLINE):
                    yield _Change(each.span("value"), target, quote)


def _readable(element: str, values: dict[str, str]) -> set[str]:
    """Name the attributes of an element that contain human text."""
    if element == "meta" and DESCRIPTIONS & {values.get("name"), values.get("property")}:
        return {"content"}
    if element == "input" and values.get("type") in BUTTONS and "name" not in values:
        return READABLE | {"value"}  # with a name, the value goes to the server
    return set() if element in ("link", "style", "script") else READABLE


def _value_marks(text: str, start: int, end: int) -> Iterator[Mark]:
    for found in interruptible(_IN_VALUE.finditer(text, start, end)):
        if found["entity"]:
            yield tags.read_entity(found[0], found.span())
        else:
            yield Mark(*found.span(), shown=" ")
