"""Finds the spans that are kept from the model and put back into its translation.

In a text's *view*, a protected span that acts as a word is the one character `GAP`, and the model
gets a placeholder to copy. Any other is absent from the view, and goes back where attention points.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import regex

from regard.runtime.text.traced import Span
from regard.runtime.text.writing_systems import AFFIXING, DIRECTION_MARK, UNSPACED

GAP = "\ufffc"
UNKNOWN = "\ufffd"
"""This marks, in a model's output, what its vocabulary could not spell."""
# `\X` alone counts back through a whole run of flags to tell where one ends.
GRAPHEME = r"(?:\p{Regional_Indicator}{1,2}+[\p{M}\u200d]*+|\X)"

Role = Literal["word", "number", "symbol", "open", "close", "point", "space"]
IN_VIEW: tuple[Role, ...] = ("word", "number", "symbol")


class ProtectedSpan(NamedTuple):
    span: Span
    """The offsets are in the user's text."""
    role: Role
    text: str
    """This is put back into the translation."""
    name: str = ""
    """An element's name pairs its opening and closing tags."""


class Found(NamedTuple):
    """Names a span of a view to protect. With no `replacement` it comes back as typed."""

    span: Span
    role: Role
    replacement: str | None = None


_BRACES = r"\{(?:[^{}\n]++|\{(?:[^{}\n]++|\{[^{}\n]*+\})*+\})*+\}"
_PRINTF = r"%(?:\d+\$|\(\w+\))?[-+#0]?\d{0,3}(?:\.\d+)?l{0,2}"
_EMOJI = r"(?=[\p{Extended_Pictographic}\p{Regional_Indicator}]|[\d\#*]\ufe0f?\u20e3)" + GRAPHEME
_COUNT = r"(?:n|\w{0,30}(?i:count|total))"

# Letters that may touch a literal without being a part of it, and the word characters that are.
_PROSE = rf"[{UNSPACED}{AFFIXING}]"
_W = rf"[\w--{_PROSE}]"
# Punctuation that ends an address with no space after it: full-width, Arabic and the like.
_STOP = (
    r"[[[\p{Terminal_Punctuation}\p{Ps}\p{Pe}\p{Pi}]--\p{ASCII}]"
    rf"”»…\u200b\u301c\uff5c\uff5e{DIRECTION_MARK}]"
)
_APART = rf"(?<![^\s{_PROSE}{_STOP}])"
# A stop or a hyphen after such a letter belongs to the sentence.
_START = rf"(?:(?<![{_W}.+\-])(?!(?<={_PROSE})[.+\-])|(?<={_PROSE}[.+\-]))"
_FILE_START = rf"(?:(?<![{_W}./~\-])(?!(?<={_PROSE})[.\-](?!\.?/))|(?<={_PROSE}[.\-]))"
_EXTENSIONS = rf"(?:\.[a-z][a-z0-9]{{1,4}}(?!{_W}))+"
_DOMAIN = rf"[{_W}\-]++(?:\.[{_W}\-]++)+"
# A name in those letters counts only where a space, a bracket or its shortness shows its start.
_PROSE_NAME = rf"""
    (?: (?<=[\ "'\p{{Ps}}\p{{Pi}}])[\w\-]{{0,15}} | ^[\w\-]{{0,3}} | ^{AFFIXING}{{4,30}} )
    {_PROSE}(?:[_\-][{_W}\-]{{0,30}}+)?
"""
# Within an address they count where more of it follows, or where a space will end them.
_RUN = rf"{_PROSE}[{_PROSE}\d_\-・]{{0,100}}+"
_SEGMENT = rf"(?<=[/\\_.\-]){_RUN}(?=[/\\]|[.?&\#]{_W})|(?<=[/\\_])(?={AFFIXING}){_RUN}"

_SCHEME = rf"(?:[a-zA-Z][{_W}+.\-]{{1,15}}://|www\.|mailto:)"
_IN_URL = rf'[^\s<>"(){GAP}{_PROSE}{_STOP}]'
_URL_PART = rf"""
    {_IN_URL} | \({_IN_URL}*+\) | (?<=_)\([\w\-]++\) | {_SEGMENT}
    | (?<=[=\#]|/wiki/|://){_RUN}(?:\.{_RUN})?
"""
# Words after a last slash are the sentence's, unless its writer sets addresses off with spaces.
_URL = rf"""
    (?: (?<=[\ (<"']){_SCHEME}(?:{_URL_PART}|(?<=/){_RUN})+
      | ^{_SCHEME}(?:{_URL_PART}|(?<=/){_RUN}(?!\S))+
      | {_START}{_SCHEME}(?:{_URL_PART})+
    ) (?<![.,;:!?'*\]\p{{Pf}}\u2014])
"""
_PATH = rf"""
    {_APART}(?:[~.]{{0,2}}/|[A-Z]:\\)(?:(?={_W})|(?<=[~.]/|\\)|(?<!\S/))(?=\w)
    (?:[{_W}./\\\-]|{_SEGMENT}){{2,}}(?<=[\w/])
"""
# Each pattern either starts where a word does or is bounded, so the search takes linear time.
_LITERALS = regex.compile(
    rf"""
    (?<![a-zA-Z])[a-zA-Z]++,?\ (*SKIP)(*FAIL)                                  # a plain word
    | (?P<number> {_PRINTF}[diuf](?![a-z]) | [$%]?\{{{_COUNT}\}} | \{{\{{\ ?{_COUNT}\ ?\}}\}} )
    | (?P<word>
        ^[ \t]*+```(?s:.*?)^[ \t]*+``` | `[^`\n]{{1,300}}`                       # code
        | (?=[a-zA-Z]){_URL}
        | (?:{_START}[{_W}.+\-]++|{_PROSE_NAME}|(?<={_PROSE}))@{_DOMAIN}          # e-mail
        | {_FILE_START}(?:[~.]{{0,2}}/)?                                          # file, domain
          (?:[{_W}\-]++/)*+[{_W}\-]{{2,}}+{_EXTENSIONS}(?:/[{_W}./\-]*[{_W}/])?
        | (?:{_PROSE_NAME}|(?<={_PROSE})){_EXTENSIONS}(?![@:.]\p{{ASCII}}(?<=[\w/]))
        | (?=[~./A-Z]){_PATH}
        | [$%#]?{_BRACES} | {_PRINTF}[sxX@](?![a-z])                              # template
        | %{_W}{{1,40}}% | (?<!\d)%[0-9](?!{_W})
        | \[\[[^\]\n]{{1,80}}\]\] | <%[^>\n]{{1,200}}%> | \\[nrt] | &\#?{_W}{{1,32}};
        | (?<!{_W})[$@\#][a-zA-Z_]{_W}++ | (?<![^\s(]):[a-z_]{_W}++:?             # variable, handle
        | (?=:){_APART}:[a-z_]{_W}++(?![.:@+/\-][{_W}/])
        | (?<!{_W})_*+[a-zA-Z0-9]++(?:_++(?:[a-zA-Z0-9]++|(?=\{{)))++_*+          # snake_case
        | (?=-){_APART}--[a-z][{_W}\-]*+                                          # flag
        | </?(?:{_W}[{_W}:.\-]*+|{_PROSE}++)                                      # tag, marker
          (?:\s[\w:\-]++=[^<>\n]{{0,500}})?\s?/?>
    )
    | (?P<symbol> (?:{_EMOJI}){{32,1024}}+ | {_EMOJI} | {UNKNOWN} )     # a long run is one span
    """,
    regex.VERBOSE | regex.MULTILINE | regex.V1,
)


def find_literals(view: str) -> Iterator[Found]:
    """Find the addresses, template variables, code and emoji in a view."""
    for found in _LITERALS.finditer(view):
        yield Found(found.span(), next(role for role in IN_VIEW if found[role]))
