"""Offers other ways to put a sentence to the model when its first translation is faulty."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import regex

from regard.runtime.facts.conventions import conventions_of
from regard.runtime.facts.figures import Figure, Quantity, Time, find_figures
from regard.runtime.facts.writing import write_figure
from regard.runtime.text.protection import GAP, ProtectedSpan
from regard.runtime.text.traced import Edit
from regard.runtime.translation.checks import Fault
from regard.runtime.translation.codec import Codec
from regard.runtime.translation.draft import Draft
from regard.runtime.translation.prompt import AMOUNT, Prompt

BEAMS = 4
PART_TOKENS = 32
SHORTEST_DIVIDED_TOKENS = 12

_WORD = regex.compile(r"\p{L}{2,}")


@dataclass(frozen=True)
class Remedy:
    treats: set[Fault]
    prompts: Callable[[Codec, Draft], list[Prompt]]
    """It returns a prompt for each part of the sentence, or none if it does not apply."""
    beams: int = 1
    divides: bool = False


def _same(_: Codec, draft: Draft) -> list[Prompt]:
    """Retry the same prompt, unless a lone word was copied: the other beams would be worse."""
    words = _WORD.findall(draft.prompt.reads.text)
    copied = len(words) == 1 and words == _WORD.findall(draft.view.text)
    return [] if copied else [draft.prompt]


def _figures_protected(codec: Codec, draft: Draft) -> list[Prompt]:
    """Write missing figures in digits or 24-hour time, or else give them placeholders."""
    # A placeholder would take 4th for four.
    figures = [x for x in draft.facts.missing if not (isinstance(x, Quantity) and x.ending)]
    return _protect(codec, draft, figures, attempt=0) if figures else []


def _other_placeholders(codec: Codec, draft: Draft) -> list[Prompt]:
    """Retry with placeholders that look like names, for every figure too if one is missing."""
    language = conventions_of(draft.prompt.pair.source)
    figures = find_figures(draft.prompt.sentence.view.text, language)
    return _protect(codec, draft, figures if draft.facts.missing else [], attempt=1)


def _as_list_item(codec: Codec, draft: Draft) -> list[Prompt]:
    """Retry after a dash, where a model has seldom seen a short sentence that it memorized."""
    prompt = draft.prompt
    return codec.rewrite([prompt.sentence], prompt.pair, prompt.attempt, as_item=True)


def _in_parts(codec: Codec, draft: Draft) -> list[Prompt]:
    prompt = draft.prompt
    if prompt.length < SHORTEST_DIVIDED_TOKENS:
        return []
    parts = prompt.original.divide(max(2, math.ceil(prompt.length / PART_TOKENS)))
    return codec.rewrite(parts, prompt.pair, prompt.attempt)


_UNSOUND = {fault for fault in Fault if fault.misleads} | {Fault.FOREIGN, Fault.UNCHANGED}
# In the order in which they are tried.
REMEDIES = (
    Remedy({Fault.SHORT}, _in_parts, divides=True),
    Remedy({Fault.FIGURES}, _figures_protected),
    Remedy(_UNSOUND | {Fault.UNSURE}, _same, beams=BEAMS),
    Remedy(_UNSOUND | {Fault.UNSURE}, _as_list_item),
    Remedy({Fault.FIGURES, Fault.LOST}, _other_placeholders),
    Remedy(_UNSOUND | {Fault.LOST}, _in_parts, divides=True),
)


def _protect(codec: Codec, draft: Draft, figures: list[Figure], attempt: int) -> list[Prompt]:
    prompt, target = draft.prompt, conventions_of(draft.prompt.pair.target)
    view, protected_spans, edits = prompt.sentence.view, list(prompt.sentence.protected_spans), []
    for figure in figures:
        if not attempt and (digits := _in_digits(figure, view.text)):
            edits.append(digits)
        else:
            edits.append(Edit(*figure.span, GAP))
            origin, written = view.origin(figure.span), write_figure(figure, view.text, target)
            escaped = prompt.sentence.document.escaped(written, origin[0])
            protected_spans.append(ProtectedSpan(origin, "number", escaped, AMOUNT))
    sentence = replace(
        prompt.sentence, view=view.edit(edits), protected_spans=sorted(protected_spans)
    )
    prompts = codec.rewrite([sentence], prompt.pair, attempt, prompt.as_item)
    return [replace(each, original=prompt.original) for each in prompts]


def _in_digits(figure: Figure, text: str) -> Edit | None:
    if isinstance(figure, Quantity) and figure.spelled:
        return Edit(*figure.amount.number, str(figure.value))
    if isinstance(figure, Time):
        clock = f"{figure.hour:02}:{figure.minute:02}"
        return Edit(*figure.span, clock) if text[slice(*figure.span)] != clock else None
    return None
