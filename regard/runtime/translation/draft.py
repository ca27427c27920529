"""What the model wrote for a prompt, read back."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import regex

from regard.runtime.facts.comparison import Comparison, compare
from regard.runtime.facts.conventions import conventions_of
from regard.runtime.text.holds import GAP, IN_VIEW, UNKNOWN, Hold
from regard.runtime.text.spelling import Speller
from regard.runtime.text.traced import Edit, Traced
from regard.runtime.translation.prompt import AMOUNT, Prompt, StandIn

# Over tokens written as characters: a phrase four times in a row.
_LOOP = regex.compile(r"(?s)(.{1,12}?)\1{3,}")
_LOOP_AT_END = regex.compile(r"(?s)(.{1,64}?)\1+(?=.{0,64}\Z)")
_STAND_IN = regex.compile(r"(?i)( ?)([a-z\uff41-\uff5a]?\d+)( ?)")
_WORD = regex.compile(r"\p{L}++")


@dataclass(frozen=True, slots=True, eq=False)
class Draft:
    prompt: Prompt
    output: list[int]
    confidence: float
    """The mean log-probability of its tokens."""
    view: Traced
    """From the decoded output, with a gap for each of `holds`."""
    looped: bool
    holds: list[Hold] = field(default_factory=list)
    lost: list[StandIn] = field(default_factory=list)
    unspelled: bool = False
    facts: Comparison = field(default_factory=Comparison)
    gain: float | None = None
    """How much lower its confidence is with no source, where that has been measured."""

    @property
    def unplaced(self) -> list[Hold]:
        """The holds that the model did not carry over, in the source's order."""
        marks = [hold for hold in self.prompt.sentence.holds if hold.role not in IN_VIEW]
        return sorted([*marks, *(each.as_one_hold() for each in self.lost)])

    @property
    def needs_links(self) -> bool:
        return bool(self.prompt.capitals.stressed or self.unplaced)


def cut_loop(source: list[int], output: list[int], ended: bool) -> list[int] | None:
    """The output up to its first repetition if it loops, else None."""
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
    """Find the stand-ins in a decoded output, and mend its spelling and its figures."""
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

    waiting = {each.name: each for each in prompt.stand_ins}
    names, holds, edits = set(waiting), [], []
    for found in _STAND_IN.finditer(view.text) if names else ():
        (start, end), name = found.span(2), _in_ascii(found[2])
        if stand_in := waiting.pop(name, None):
            left, right = stand_in.touches
            start, end = found.start() if left else start, found.end() if right else end
            edits.append(Edit(start, end, stand_in.view))
            holds += stand_in.holds
        elif name in names:  # written twice; a hold comes back once
            edits.append(Edit(found.start(), end, ""))
    view = view.edit(edits)

    gaps = (index for index, character in enumerate(view.text) if character == GAP)
    amounts = [index for hold, index in zip(holds, gaps, strict=False) if hold.name == AMOUNT]
    languages = conventions_of(prompt.pair.source), conventions_of(prompt.pair.target)
    facts = compare(prompt.sentence.view.text, view.text, *languages, amounts)
    lost = list(waiting.values())
    return replace(
        draft, view=view.edit(facts.edits), holds=holds, lost=lost, unspelled=unspelled, facts=facts
    )


def _in_ascii(name: str) -> str:
    """A model may write a stand-in at full width, or in its language's own digits."""
    narrow = unicodedata.normalize("NFKC", name).upper()
    return "".join(str(unicodedata.digit(each)) if each.isdecimal() else each for each in narrow)


def _accents(text: str, accented: dict[str, str]) -> Iterator[Edit]:
    """A word that the model copied gets its accents back."""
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
