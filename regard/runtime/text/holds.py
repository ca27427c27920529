"""Protection: a span is held out of what the model reads, and put back into what it wrote.

In a text's *view*, a hold that acts as a word is the one character `GAP`, and the model gets a
stand-in to copy. Any other hold is absent from the view, and goes back where attention points.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import regex

from regard.runtime.text.traced import Span

GAP = "\ufffc"
UNKNOWN = "\ufffd"
"""In a model's output, what its vocabulary could not spell."""
# `\X` alone counts back through a whole run of flags to tell where one ends.
GRAPHEME = r"(?:\p{Regional_Indicator}{1,2}+[\p{M}\u200d]*+|\X)"

Role = Literal["word", "number", "symbol", "open", "close", "point", "space"]
IN_VIEW: tuple[Role, ...] = ("word", "number", "symbol")


class Hold(NamedTuple):
    span: Span
    """In the user's text."""
    role: Role
    text: str
    """What is put back."""
    name: str = ""
    """Of an element, to pair its tags."""


class Found(NamedTuple):
    """A span of a view that is to be held. With no `replacement` it comes back as typed."""

    span: Span
    role: Role
    replacement: str | None = None


_BRACES = r"\{(?:[^{}\n]++|\{(?:[^{}\n]++|\{[^{}\n]*+\})*+\})*+\}"
_PRINTF = r"%(?:\d+\$|\(\w+\))?[-+#0]?\d{0,3}(?:\.\d+)?l{0,2}"
_EMOJI = r"(?=[\p{Extended_Pictographic}\p{Regional_Indicator}]|[\d\#*]\ufe0f?\u20e3)" + GRAPHEME
_COUNT = r"(?:n|\w{0,30}(?i:count|total))"
# Each pattern either starts where a word does or is bounded, so the search takes linear time.
_LITERALS = regex.compile(
    rf"""
    (?P<number> {_PRINTF}[diuf](?![a-z]) | [$%]?\{{{_COUNT}\}} | \{{\{{\ ?{_COUNT}\ ?\}}\}} )
    | (?P<word>
        ^[ \t]*+```(?s:.*?)^[ \t]*+``` | `[^`\n]{{1,300}}`                       # code
        | (?<![\w.+-])(?:[a-zA-Z][\w+.-]{{1,15}}://|www\.|mailto:)                # URL
          (?:[^\s<>"(){GAP}]|\([^\s<>"(){GAP}]*+\))+(?<![.,;:!?'*\]\p{{Pf}}])
        | (?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)+                             # e-mail
        | (?<![\w./~-])(?:[~.]{{0,2}}/)?(?:[\w-]++/)*+[\w-]{{2,}}+                # file, domain
          (?:\.[a-z][a-z\d]{{1,4}}\b)+(?:/[\w./-]*[\w/])?
        | (?<!\S)(?:[~.]{{0,2}}/|[A-Z]:\\)\w[\w./\\-]*[\w/]                       # path
        | [$%#]?{_BRACES} | {_PRINTF}[sxX@](?![a-z]) | %\w{{1,40}}% | (?<!\d)%\d\b  # placeholder
        | \[\[[^\]\n]{{1,80}}\]\] | <%[^>\n]{{1,200}}%> | \\[nrt] | &\#?\w{{1,32}};
        | (?<!\w)[$@\#][a-zA-Z_]\w++ | (?<![^\s(]):[a-z_]\w++:?                   # variable, handle
        | (?<!\w)_*+[a-zA-Z\d]++(?:_++(?:[a-zA-Z\d]++|(?=\{{)))++_*+              # snake_case
        | (?<!\S)--[a-z][\w-]*+                                                   # flag
        | </?\w[\w:.-]*+(?:\s[\w:-]++=[^<>\n]{{0,500}})?\s?/?>                    # tag, marker
    )
    | (?P<symbol> (?:{_EMOJI}){{32,1024}}+ | {_EMOJI} | {UNKNOWN} )     # a long run is one hold
    """,
    regex.VERBOSE | regex.MULTILINE,
)


def find_literals(view: str) -> Iterator[Found]:
    """Addresses, placeholders, code and emoji."""
    for found in _LITERALS.finditer(view):
        yield Found(found.span(), next(role for role in IN_VIEW if found[role]))
