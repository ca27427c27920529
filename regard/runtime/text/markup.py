"""Reads HTML as a view of its text, and holds the rest.

A parser would hand back a tree, and writing that out again changes the markup. Here every
character outside the translated sentences stays as it was.
"""

import html
from collections.abc import Iterator
from dataclasses import dataclass, field

import regex

from regard.runtime.scheduling.cancellation import interruptible, stop_if_abandoned
from regard.runtime.text.holds import GAP, Hold, Role
from regard.runtime.text.traced import Edit

# fmt: off
# A sentence runs on across these; any other element ends it.
INLINE = {
    "a", "abbr", "b", "bdi", "bdo", "big", "cite", "data", "del", "dfn", "em", "font", "i", "ins",
    "label", "mark", "nobr", "q", "s", "small", "span", "strike", "strong", "time", "u",
}
# fmt: on
POINTS = {"img", "input", "wbr"}
VOID = {*POINTS, "area", "base", "br", "col", "embed", "hr", "link", "meta", "source", "track"}
KEPT_WORDS = {"code", "kbd", "math", "samp", "sub", "sup", "tt", "var"}
KEPT_POINTS = {"svg"}
KEPT_BLOCKS = {"pre"}
RAW_TEXT = {"script", "style", "textarea"}

# As in a browser, a comment or a tag that is never closed runs to the end.
_TOKEN = regex.compile(
    r"""
    (?P<comment> <!--.*?(?:-->|\Z) | <!\[CDATA\[.*?(?:\]\]>|\Z) | <[!?][^>]*+>? )
    | <(?P<closing>/)?(?P<name>[a-zA-Z][^\s/>]*+)
      (?P<attributes>(?:=\s*+"[^"]*+"|=\s*+'[^']*+'|[^>])*+)>?
    | (?P<entity> &\#?\w{1,32}; )
    | (?P<space> [ \t\r\n\f]{2,} | [\t\r\n\f] )
    """,
    regex.VERBOSE | regex.DOTALL,
)
_NOT_TO_TRANSLATE = regex.compile(r"""(?i)\stranslate\s*=\s*["']?no\b|\bnotranslate\b""")
_NEXT_IN_MENU = regex.compile(r"(?i)</(a|label)>[\s|·•/]*+<\1\b")


@dataclass
class Markup:
    edits: list[Edit] = field(default_factory=list)
    """From the HTML to its view."""
    holds: list[Hold] = field(default_factory=list)
    spellings: dict[str, str] = field(default_factory=dict)
    """How the translation writes a character: as the source's entity, or escaped."""

    def hold(self, text: str, start: int, end: int, role: Role | None, name: str = "") -> None:
        """With no role the span ends a sentence, and so needs no putting back."""
        self.edits.append(Edit(start, end, {None: "\n", "word": GAP, "space": " "}.get(role, "")))
        if role:
            self.holds.append(Hold((start, end), role, text[start:end], name))


def read_html(text: str) -> Markup:
    markup, position = Markup(), 0
    while token := _TOKEN.search(text, position):
        stop_if_abandoned()
        start, position = token.span()
        if token["name"]:
            position, role = _read_element(text, token)
            markup.hold(text, start, position, role, token["name"].lower())
        elif token["comment"]:
            markup.hold(text, start, position, "point")
        elif token["space"]:
            markup.edits.append(Edit(start, position, " "))
        elif (character := html.unescape(token[0])).isspace():
            markup.hold(text, start, position, "space")
        elif len(character) > 2 or character in ("", GAP):  # no entity that we know
            markup.hold(text, start, position, "word")
        else:
            markup.edits.append(Edit(start, position, character))
            markup.spellings.setdefault(character, token[0])
    return markup


def _read_element(text: str, tag: regex.Match[str]) -> tuple[int, Role | None]:
    """Where the held span ends, and its role."""
    name, attributes = tag["name"].lower(), tag["attributes"]
    if name in VOID or (attributes.endswith("/") and name not in INLINE | RAW_TEXT):
        return tag.end(), "point" if name in POINTS | KEPT_POINTS else None
    if tag["closing"]:
        runs_on = name in INLINE and not _NEXT_IN_MENU.match(text, tag.start())
        return tag.end(), "close" if runs_on else None
    if name in RAW_TEXT:
        end = regex.compile(rf"(?i)</{name}\b[^>]*+>?").search(text, tag.end())
        return end.end() if end else len(text), None
    if name in KEPT_WORDS | KEPT_POINTS | KEPT_BLOCKS or _NOT_TO_TRANSLATE.search(attributes):
        end_of_element = next(_ends(text, name, tag.end()), len(text))
        if name in KEPT_POINTS:
            return end_of_element, "point"
        return end_of_element, "word" if name in KEPT_WORDS | INLINE else None
    return tag.end(), "open" if name in INLINE else None


def _ends(text: str, name: str, start: int) -> Iterator[int]:
    """The end of the element that is open at `start`, past any of the same name inside it."""
    depth = 1
    for token in interruptible(_TOKEN.finditer(text, start)):
        if (token["name"] or "").lower() == name:
            depth += -1 if token["closing"] else 1
            if not depth:
                yield token.end()
