"""Protection: a span is held out of what the model reads, and put back into what it wrote.

In a text's *view*, a hold that acts as a word is the one character `GAP`, and the model gets a
stand-in to copy. Any other hold is absent from the view, and goes back where attention points.
"""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import regex

from regard.errors import InputError, LimitError
from regard.runtime.text.traced import Span

GAP = "\ufffc"
UNKNOWN = "\ufffd"
"""In a model's output, what its vocabulary could not spell."""
MAX_GLOSSARY_TERMS = 1000
MAX_TERM_CHARACTERS = 200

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
    | (?P<symbol>
        (?=[\p{{Extended_Pictographic}}\p{{Regional_Indicator}}]|[\d\#*]\ufe0f?\u20e3)\X
        | {UNKNOWN}
    )
    """,
    regex.VERBOSE | regex.MULTILINE,
)
# Scripts that put spaces between words; in the others a term may start anywhere.
_IN_WORD = r"[\p{Cased}\p{Arabic}\p{Hebrew}\p{Devanagari}\p{M}\d]"


def find_literals(view: str) -> Iterator[Found]:
    """Addresses, placeholders, code and emoji."""
    for found in _LITERALS.finditer(view):
        yield Found(found.span(), next(role for role in IN_VIEW if found[role]))


class Glossary:
    """Terms match as whole words in any case, the longest first."""

    def __init__(self, translations: Mapping[str, str]) -> None:
        if len(translations) > MAX_GLOSSARY_TERMS:
            raise LimitError(f"The glossary is past the limit of {MAX_GLOSSARY_TERMS} terms.")
        if any(len(each) > MAX_TERM_CHARACTERS for pair in translations.items() for each in pair):
            raise LimitError(f"A term is past the limit of {MAX_TERM_CHARACTERS} characters.")
        self._exact = {" ".join(term.split()): text for term, text in translations.items()}
        if "" in self._exact:
            raise InputError("The glossary has an empty term.")
        self._folded = {term.casefold(): text for term, text in reversed(self._exact.items())}
        # Only a term's own cased ends need a word boundary beside them.
        edge = rf"(?:(?<!{_IN_WORD})|(?!{_IN_WORD}))"
        self._pattern = self._exact and regex.compile(
            rf"(?fi){edge}\L<terms>{edge}", terms=list(self._exact), cache_pattern=False
        )

    def find(self, view: str) -> Iterator[Found]:
        for found in self._pattern.finditer(view, concurrent=True) if self._pattern else ():
            text = self._exact.get(found[0], self._folded.get(found[0].casefold()))
            yield Found(found.span(), "word", text)
