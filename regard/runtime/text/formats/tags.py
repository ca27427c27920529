"""Reads HTML's tags and entities, in a page or within another format."""

import html
from collections import Counter
from collections.abc import Iterator

import regex

from regard.runtime.scheduling.cancellation import interruptible, stop_if_abandoned
from regard.runtime.text.markup import SLOT, Escape, Mark
from regard.runtime.text.protection import GAP, Role
from regard.runtime.text.traced import Span

# fmt: off
# A sentence runs on across these; any other element ends it.
INLINE = {
    "a", "abbr", "b", "bdi", "bdo", "big", "cite", "data", "del", "dfn", "em", "font", "i", "ins",
    "label", "mark", "nobr", "q", "s", "small", "span", "strike", "strong", "time", "u",
}
BLOCKS = {
    "address", "article", "aside", "blockquote", "dd", "details", "dialog", "div", "dl", "dt",
    "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6",
    "header", "hgroup", "hr", "li", "main", "menu", "nav", "ol", "p", "pre", "search", "section",
    "table", "ul",
}
# fmt: on
POINTS = {"img", "input", "wbr"}
VOID = {*POINTS, "area", "base", "br", "col", "embed", "hr", "link", "meta", "source", "track"}
KEPT_WORDS = {"code", "kbd", "math", "samp", "sub", "sup", "tt", "var"}
KEPT_POINTS = {"svg"}
KEPT_BLOCKS = {"pre"}
RAW_TEXT = {"script", "style", "textarea"}

_SECTIONS = {"tbody", "tfoot", "thead"}
_CELLS = {"td", "th", "tr", *_SECTIONS}
# The elements whose end tag is optional, each with the start tags that end it.
_ENDED_BY = {
    "p": BLOCKS | _CELLS,
    "li": {"li"},
    "option": {"option", "optgroup", "hr"},
    "optgroup": {"optgroup", "hr"},
    "tr": {"tr", *_SECTIONS},
    "head": {"body"},
    **{name: {"dd", "dt"} for name in ("dd", "dt")},
    **{name: {"rp", "rt"} for name in ("rp", "rt")},
    **dict.fromkeys(("td", "th", "caption", "colgroup"), _CELLS),
    **dict.fromkeys(_SECTIONS, _SECTIONS),
}
# Within one of these, a start tag belongs to the inner list or table.
_SCOPES = ("button", "dl", "menu", "ol", "ruby", "select", "table", "template", "ul")

# As in a browser, a comment or a tag that is never closed runs to the end.
TOKEN = regex.compile(
    r"""
    (?P<comment> <!--.*?(?:-->|\Z) | <!\[CDATA\[.*?(?:\]\]>|\Z) | <[!?][^>]*+>? )
    | <(?P<closing>/)?(?P<name>[a-zA-Z][^\s/>]*+)
      (?P<attributes>(?:=\s*+"[^"]*+"|=\s*+'[^']*+'|[^>])*+)>?
    | (?P<entity> &\#?\w{1,32}; )
    | (?P<space> [ \t\r\n\f]{2,} | [\t\r\n\f] )
    """,
    regex.VERBOSE | regex.DOTALL,
)
NOT_TO_TRANSLATE = regex.compile(r"""(?i)\stranslate\s*=\s*["']?no\b|\bnotranslate\b""")
_ESCAPED = {"\r": " ", "\n": " ", SLOT: "", "'": "&#39;"}


def escape_with(characters: str) -> Escape:
    """Build the escapes for text in HTML, with these characters besides the usual."""
    pattern = regex.compile(f"[&<>{SLOT}{characters}]")
    return Escape(pattern, lambda each: _ESCAPED.get(each, html.escape(each)))


def tokens(text: str, start: int = 0) -> Iterator[tuple[regex.Match[str], Mark]]:
    """Yield each piece of markup with its mark, which for a kept element covers all of it."""
    while token := TOKEN.search(text, start):
        stop_if_abandoned()
        mark = read_token(text, token)
        yield token, mark
        start = mark.end


def read_token(text: str, token: regex.Match[str]) -> Mark:
    if token["name"]:
        return Mark(token.start(), *_read_element(text, token), token["name"].lower())
    if token["comment"]:
        return Mark(*token.span(), "point")
    if token["space"]:
        return Mark(*token.span(), shown=" ")
    return read_entity(token[0], token.span())


def read_entity(entity: str, span: Span) -> Mark:
    character = html.unescape(entity)
    if character.isspace():
        return Mark(*span, "space")
    if len(character) > 2 or character in ("", GAP):  # no entity that we know
        return Mark(*span, "word")
    return Mark(*span, shown=character)


def spellings(text: str, marks: list[Mark]) -> dict[str, str]:
    """Map each character to the first entity that the text uses for it."""
    return {
        mark.shown: text[mark.start : mark.end]
        for mark in interruptible(reversed(marks))
        if mark.shown and text[mark.start] == "&"
    }


def _read_element(text: str, tag: regex.Match[str]) -> tuple[int, Role | None]:
    """Return where a tag's protected span ends, and its role."""
    name, attributes = tag["name"].lower(), tag["attributes"]
    if name in VOID or (attributes.endswith("/") and name not in INLINE | RAW_TEXT):
        return tag.end(), "point" if name in POINTS | KEPT_POINTS else None
    if tag["closing"]:
        return tag.end(), "close" if name in INLINE else None
    if name in RAW_TEXT:
        return _end_of_raw_text(text, name, tag.end()), None
    if name in KEPT_WORDS | KEPT_POINTS | KEPT_BLOCKS or NOT_TO_TRANSLATE.search(attributes):
        end = _end_of_element(text, name, tag.end())
        if name in KEPT_POINTS:
            return end, "point"
        return end, "word" if name in KEPT_WORDS | INLINE else None
    return tag.end(), "open" if name in INLINE else None


def _end_of_raw_text(text: str, name: str, start: int) -> int:
    end = regex.compile(rf"(?i)</{name}\b[^>]*+>?").search(text, start)
    return end.end() if end else len(text)


def _end_of_element(text: str, name: str, start: int) -> int:
    """Find where the element open at `start` ends: at its end tag, or a tag that implies one."""
    inside = Counter[str]()
    ends_with_parent = name in _ENDED_BY or name in INLINE | KEPT_WORDS
    while token := TOKEN.search(text, start):
        stop_if_abandoned()
        start, other = token.end(), (token["name"] or "").lower()
        nested = any(inside[scope] for scope in _SCOPES)
        if not token["closing"]:
            if other in _ENDED_BY.get(name, ()) and not nested:
                return token.start()
            if other in RAW_TEXT:
                start = _end_of_raw_text(text, other, start)
            elif other and other not in VOID:
                inside[other] += 1
        elif other == name and (not nested if name in _ENDED_BY else not inside[name]):
            return start
        elif inside[other]:
            inside[other] -= 1
        elif ends_with_parent and other not in INLINE | VOID:
            return token.start()
    return len(text)
