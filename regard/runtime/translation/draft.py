"""What the model wrote for a prompt, read back and judged."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

import regex

from regard.runtime.text.detection import is_clearly_english
from regard.runtime.text.holds import GAP, IN_VIEW, UNKNOWN, Hold
from regard.runtime.text.spelling import Speller
from regard.runtime.text.traced import Edit, Traced
from regard.runtime.translation.prompt import Prompt, StandIn

# From this many tokens on, T5 may stop in mid-sentence.
LONG_TOKENS = 48
# The detector alone takes one translation in 500 for English.
_ENGLISH = {"the", "and", "were", "very", "with", "this", "that"}

# Over tokens written as characters: a phrase four times in a row.
_LOOP = regex.compile(r"(?s)(.{1,12}?)\1{3,}")
_LOOP_AT_END = regex.compile(r"(?s)(.{1,64}?)\1+(?=.{0,64}\Z)")
_FINISHED = regex.compile(r"""[\p{STerm}\p{Pf}\p{Pi}\p{Pe}"':;]\s*\Z""")
_WORD = regex.compile(r"\p{L}++")
_CONTENT = regex.compile(rf"[\p{{L}}\p{{N}}{GAP}]")


class Fault(Enum):
    LOOP = "made the model loop, and its translation was cut there"
    EMPTY = "got no translation, and comes back as it was"
    LOST = "lost a protected span, which was put back at its likeliest place"
    SHORT = "may be translated only in part"
    UNSPELLED = "has a character in its translation that the model cannot write"


@dataclass(frozen=True, slots=True, eq=False)
class Draft:
    prompt: Prompt
    output: list[int]
    view: Traced
    """From the decoded output, with a gap for each of `holds`."""
    holds: list[Hold]
    lost: list[StandIn]
    faults: list[Fault]

    @property
    def unplaced(self) -> list[Hold]:
        """The holds that the model did not carry over, in the source's order."""
        marks = [hold for hold in self.prompt.sentence.holds if hold.role not in IN_VIEW]
        return sorted([*marks, *(each.as_one_hold() for each in self.lost)])

    @property
    def needs_links(self) -> bool:
        return Fault.EMPTY not in self.faults and bool(
            self.prompt.capitals.stressed or self.unplaced
        )


def cut_loop(source: list[int], output: list[int], ended: bool) -> list[int] | None:
    """The output up to its first repetition if it loops, else None."""
    if ended and len(output) <= len(source) + 4:
        return None
    before, after = ("".join(map(chr, tokens)) for tokens in (source, output))
    if ended and (_LOOP.search(before) or not _LOOP.search(after)):
        return None
    loop = max((_LOOP if ended else _LOOP_AT_END).finditer(after), key=_length, default=None)
    return output[: loop.end(1)] + (output[loop.end() :] if ended else []) if loop else output


def read_back(
    prompt: Prompt, output: list[int], decoded: str, speller: Speller, faults: list[Fault]
) -> Draft:
    """Find the stand-ins in the decoded output, and mend its spelling."""
    view = Traced.of(decoded).edit(speller.restore(decoded))
    if prompt.nudged and (dash := regex.match(r"\s*\p{Pd}", view.text)):
        view = view.edit([Edit(*dash.span(), "")])
    faults = faults + [Fault.UNSPELLED] * (UNKNOWN in view.text)
    # A model's own line breaks or gaps would pass for the user's.
    strays = regex.finditer(rf"\A\s+|\s+\Z|[{GAP}{UNKNOWN}]|[\n\r\t]+", view.text)
    view = view.edit(Edit(*each.span(), " " * _is_inner_space(each)) for each in strays)
    if "…" in prompt.sentence.view.text:
        view = view.edit(Edit(*each.span(), "…") for each in regex.finditer(r"\.{3}", view.text))
    if prompt.accented:
        view = view.edit(_accents(view.text, prompt.accented))

    waiting = {each.name: each for each in prompt.stand_ins}
    names, holds, edits = set(waiting), [], []
    for found in regex.finditer(r"(?i)( ?)([a-z]?\d+)( ?)", view.text) if names else ():
        start, end = found.span(2)
        if stand_in := waiting.pop(found[2].upper(), None):
            left, right = stand_in.touches
            start, end = found.start() if left else start, found.end() if right else end
            edits.append(Edit(start, end, stand_in.view))
            holds += stand_in.holds
        elif found[2].upper() in names:  # written twice; a hold comes back once
            edits.append(Edit(found.start(), end, ""))
    view = view.edit(edits)
    faults += [Fault.LOST] * bool(waiting) + [Fault.EMPTY] * _is_no_translation(prompt, view.text)
    return Draft(prompt, output, view, holds, list(waiting.values()), faults)


def stops_short(source_tokens: int, output_tokens: int, text: str) -> bool:
    """Whether the model seems to have left out a part of the sentence."""
    if source_tokens >= LONG_TOKENS and not _FINISHED.search(text):
        return True
    return source_tokens >= LONG_TOKENS // 3 and output_tokens < 0.4 * source_tokens


def _is_no_translation(prompt: Prompt, text: str) -> bool:
    """Nothing at all, or a sentence that the model made up in English."""
    if not _CONTENT.search(text):
        return True
    if prompt.pair.source != "en" or prompt.pair.target == "en":
        return False
    written, read = (_WORD.findall(each.casefold()) for each in (text, prompt.reads.text))
    if written == read:  # right for a name, but not for a sentence that went wrong before
        return prompt.nudged
    invented = 2 * len({*written} & {*read}) <= len({*written})
    return invented and sum(word in _ENGLISH for word in written) >= 2 and is_clearly_english(text)


def _accents(text: str, accented: dict[str, str]) -> Iterator[Edit]:
    """A word that the model copied gets its accents back."""
    for word in _WORD.finditer(text):
        if original := accented.get(word[0].lower()):
            capital = original[0].upper() if word[0][0].isupper() else original[0]
            yield Edit(*word.span(), capital + original[1:])


def _is_inner_space(found: regex.Match[str]) -> bool:
    return found[0].isspace() and found.start() > 0 and found.end() < len(found.string)


def _length(found: regex.Match[str]) -> int:
    return len(found[0])
