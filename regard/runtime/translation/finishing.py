"""Writes a sentence's outcome out: its text, its alternatives, its warnings and its attention."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import NDArray

from regard.runtime.text.traced import Span
from regard.runtime.translation.alignment import (
    Selection,
    SentenceAttention,
    Word,
    between_words,
    link,
)
from regard.runtime.translation.assembly import Finished
from regard.runtime.translation.checks import Fault
from regard.runtime.translation.codec import Codec
from regard.runtime.translation.decoder import Attention
from regard.runtime.translation.draft import Draft
from regard.runtime.translation.rendering import Linked, Rendered, render
from regard.runtime.translation.repair import Verified
from regard.settings import Fallback


@dataclass
class Outcome:
    draft: Draft
    versions: list[Draft]
    """These are the draft and its alternatives, or none if the sentence comes back as it was."""
    doubts: list[str]

    @classmethod
    def of(cls, verified: Verified, fallback: Fallback) -> Self:
        draft, faults = verified.draft, verified.faults
        worst = max(faults, key=lambda fault: fault.weight, default=None)
        if worst and worst.misleads and (fallback == "source" or worst is Fault.EMPTY):
            return cls(draft, [], [f"{worst.description}, and comes back as it was"])
        return cls(draft, [draft], [fault.description for fault in faults])


def finish(
    codec: Codec,
    attention: Mapping[Draft, Attention],
    selection: Selection | None,
    alternatives: int,
    outcome: Outcome,
) -> Finished:
    def linked(draft: Draft) -> Linked | None:
        if draft not in attention:
            return None
        source, target = codec.sides(draft)
        return Linked(source, target, link(source, target, attention[draft].aligning))

    draft, sentence = outcome.draft, outcome.draft.prompt.sentence
    links = linked(draft)
    if outcome.versions:
        best = render(draft, links)
    else:
        best = Rendered(sentence.document.kept(sentence.span), [])
    others = (render(each, linked(each)).text for each in outcome.versions[1:])
    different = [text for text in dict.fromkeys(others) if text != best.text]
    shown = None
    if selection and links:
        shown = _show(draft, best, links, attention[draft].selected, selection)
    return Finished(sentence, best.text, different[:alternatives], outcome.doubts, shown)


def _show(
    draft: Draft, rendered: Rendered, linked: Linked, weights: NDArray[Any], selection: Selection
) -> SentenceAttention:
    def words(text: str, spans: Sequence[Span]) -> list[Word]:
        return [Word(text[start:end], start, end) for start, end in spans]

    source = words(draft.prompt.sentence.document.text, linked.source.origins)
    target = words(rendered.text, rendered.words)
    shown = between_words(linked.source, linked.target, weights, selection.kind)
    if selection.kind != "encoder":  # a sentence that comes back as it was has no target words
        shown = shown[: len(target)]
    rows = enumerate(linked.links[: len(target)])
    alignment = [(int(row.argmax()), index) for index, row in rows if row.any()]
    return SentenceAttention(source, target, shown.round(5).tolist(), alignment)
