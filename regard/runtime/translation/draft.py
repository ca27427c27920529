"""Reads back what the model wrote for a prompt."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import regex

from regard.runtime.facts.comparison import Comparison, compare
from regard.runtime.facts.conventions import conventions_of
from regard.runtime.text.protection import GAP, IN_VIEW, UNKNOWN, ProtectedSpan
from regard.runtime.text.spelling import Speller
from regard.runtime.text.traced import Edit, Traced
from regard.runtime.translation.prompt import AMOUNT, Placeholder, Prompt

# Over tokens written as characters: a phrase four times in a row.
_LOOP = regex.compile(r"(?s)(.{1,12}?)\1{3,}")
_LOOP_AT_END = regex.compile(r"(?s)(.{1,64}?)\1+(?=.{0,64}\Z)")
_PLACEHOLDER = regex.compile(r"(?i)( ?)([a-z\uff41-\uff5a]?\d+)( ?)")
_WORD = regex.compile(r"\p{L}++")


@dataclass(frozen=True, slots=True, eq=False)
class Draft:
    prompt: Prompt
    output: list[int]
    confidence: float
    """This is the mean log-probability of its tokens."""
    view: Traced
    """This is the decoded output, with a gap for each of `protected_spans`."""
    looped: bool
    protected_spans: list[ProtectedSpan] = field(default_factory=list)
    lost: list[Placeholder] = field(default_factory=list)
    unspelled: bool = False
    facts: Comparison = field(default_factory=Comparison)
    gain: float | None = None
    """Its confidence is this much lower with no source, where that has been measured."""

    @property
    def unplaced(self) -> list[ProtectedSpan]:
        """List the protected spans that the model did not carry over, in the source's order."""
        marks = [each for each in self.prompt.sentence.protected_spans if each.role not in IN_VIEW]
        return sorted([*marks, *(each.as_one_span() for each in self.lost)])

    @property
    def needs_links(self) -> bool:
        return bool(self.prompt.capitals.emphasized or self.unplaced)


def cut_loop(source: list[int], output: list[int], ended: bool) -> list[int] | None:
    """Cut an output at its first repetition, or return None if it does not loop."""
    before, after = ("".join(map(chr, tokens)) for tokens in (source, output))
    if ended:
        allowed = _most_repeats(before)
        if not allowed and len(output) <= len(source) + 4:
            return None
        if _most_repeats(after) <= allowed:
            return None
    loop = max((_LOOP if ended else _LOOP_AT_END).finditer(after), key=_length, default=None)
    return output[: loop.end(1)] + (output[loop.end() :] if ended else []) if loop else output


def read_back(draft: Draft, speller: Speller) -> Draft:
    """Find the placeholders in a decoded output, and mend its spelling and its figures."""
    prompt, view = draft.prompt, draft.view.edit(speller.restore(draft.view.text))
    if prompt.as_item and (dash := regex.match(r"\s*\p{Pd}", view.text)):
        view = view.edit([Edit(*dash.span(), "")])
    unspelled = UNKNOWN in view.text
    # A model's own line breaks or gaps would pass for the user's.
    strays = regex.finditer(rf"\A\s+|\s+\Z|[{GAP}{UNKNOWN}]|[\n\r\t]+", view.text)
    view = view.edit(Edit(*each.span(), " " if _is_inner_space(each) else "") for each in strays)
    if "…" in prompt.sentence.view.text:
        view = view.edit(Edit(*each.span(), "…") for each in regex.finditer(r"\.{3}", view.text))
    if prompt.accented:
        view = view.edit(_accents(view.text, prompt.accented))

    waiting = {each.name: each for each in prompt.placeholders}
    names, protected_spans, edits = set(waiting), [], []
    for found in _PLACEHOLDER.finditer(view.text) if names else ():
        (start, end), name = found.span(2), _in_ascii(found[2])
        if placeholder := waiting.pop(name, None):
            left, right = placeholder.touches
            start, end = found.start() if left else start, found.end() if right else end
            edits.append(Edit(start, end, placeholder.view))
            protected_spans += placeholder.protected_spans
        elif name in names:  # written twice; a protected span comes back once
            edits.append(Edit(found.start(), end, ""))
    view = view.edit(edits)

    gaps = (index for index, character in enumerate(view.text) if character == GAP)
    places = zip(protected_spans, gaps, strict=False)
    amounts = [index for protected, index in places if protected.name == AMOUNT]
    languages = conventions_of(prompt.pair.source), conventions_of(prompt.pair.target)
    facts = compare(prompt.sentence.view.text, view.text, *languages, amounts)
    lost = list(waiting.values())
    return replace(
        draft,
        view=view.edit(facts.edits),
        protected_spans=protected_spans,
        lost=lost,
        unspelled=unspelled,
        facts=facts,
    )


def _in_ascii(name: str) -> str:
    """Normalize a placeholder that the model wrote at full width or in other digits."""
    narrow = unicodedata.normalize("NFKC", name).upper()
    return "".join(str(unicodedata.digit(each)) if each.isdecimal() else each for each in narrow)


def _accents(text: str, accented: dict[str, str]) -> Iterator[Edit]:
    """Give the words that the model copied their accents back."""
    for word in _WORD.finditer(text):
        if original := accented.get(word[0].lower()):
            capital = original[0].upper() if word[0][0].isupper() else original[0]
            yield Edit(*word.span(), capital + original[1:])


def _is_inner_space(found: regex.Match[str]) -> bool:
    return found[0].isspace() and found.start() > 0 and found.end() < len(found.string)


def _most_repeats(tokens: str) -> int:
    return max((len(found[0]) // len(found[1]) for found in _LOOP.finditer(tokens)), default=0)


def _length(found: regex.Match[str]) -> int:
    return len(found[0])
