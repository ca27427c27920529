"""A few sentences from prompts to finished text: translate, retry, align, write out."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from numpy.typing import NDArray

from regard.runtime.decoding.engine import SentenceEngine
from regard.runtime.decoding.search import MAX_BEAM_SIZE
from regard.runtime.scheduling.cancellation import interruptible
from regard.runtime.scheduling.lane import Errand
from regard.runtime.text.traced import Span
from regard.runtime.translation.alignment import (
    Selection,
    SentenceAttention,
    Word,
    aligning_attention,
    between_words,
    link,
)
from regard.runtime.translation.assembly import Finished
from regard.runtime.translation.draft import Draft, Fault
from regard.runtime.translation.job import Job
from regard.runtime.translation.prompt import Prompt
from regard.runtime.translation.rendering import Linked, Rendered, render

Weights = tuple[NDArray[Any], NDArray[Any]]
"""The attention that was asked for, and that which aligns."""


@dataclass(frozen=True)
class ChunkTranslator:
    job: Job
    run: Callable[[Sequence[Any], int], Awaitable[list[Any]]]
    compute: Callable[[Callable[[], Any]], Awaitable[Any]]
    """Calls a function, on a helper thread if the job is long."""

    async def translate(self, prompts: Sequence[Prompt]) -> list[Finished]:
        drafts = [best for best, *_ in await self._draft(prompts, self.job.width)]
        if any(draft.faults for draft in drafts):
            drafts = await self._retry(drafts)
        versions = [[draft] for draft in drafts]
        if wanted := self.job.options.alternatives:
            width = min(wanted + 2, MAX_BEAM_SIZE)
            others = await self._draft([each.prompt for each in drafts], width, keep=width)
            for own, found in zip(versions, others, strict=True):
                own += [each for each in found if not each.faults]
        unlinked = [
            each for own in versions for each in own if self.job.selection or each.needs_links
        ]
        # Errands run one after another, so each asks for many rows to let steps in between.
        selection = self.job.selection or Selection()
        errands = [
            Errand(partial(_explain, x.prompt.tokens, x.output, selection)) for x in unlinked
        ]
        explained = await self.run(errands, MAX_BEAM_SIZE) if errands else []
        weights = dict(zip(unlinked, explained, strict=True))

        def finish() -> list[Finished]:
            return [self._finish(own, weights) for own in interruptible(versions)]

        return list(await self.compute(finish))

    async def _draft(
        self, prompts: Sequence[Prompt], width: int, keep: int = 1
    ) -> list[list[Draft]]:
        searches = [self.job.codec.search(each, width) for each in prompts]
        results = await self.run(searches, width)

        def read() -> list[list[Draft]]:
            return [
                [self.job.codec.read(prompt, output) for output in outputs[:keep]]
                for prompt, outputs in zip(prompts, results, strict=True)
            ]

        return list(await self.compute(read))

    async def _retry(self, drafts: Sequence[Draft]) -> list[Draft]:
        """A second try takes a draft's place if it has fewer kinds of fault."""
        tries = await self.compute(lambda: list(map(self.job.codec.second_try, drafts)))
        prompts = [each for own in tries for each in own]
        results = (best for best, *_ in await self._draft(prompts, self.job.width))
        chosen = []
        for draft, own in zip(drafts, tries, strict=True):
            parts = list(islice(results, len(own)))
            faults = {fault for part in parts for fault in part.faults}
            chosen += parts if parts and len(faults) < len(draft.faults) else [draft]
        return chosen

    def _finish(self, versions: Sequence[Draft], weights: dict[Draft, Weights]) -> Finished:
        linked = [self._link(each, weights[each]) if each in weights else None for each in versions]
        best, *others = map(_render, versions, linked)
        different = dict.fromkeys(each.text for each in others if each.text != best.text)
        attention = None
        if self.job.selection and linked[0]:
            attention = _show(
                versions[0], best, linked[0], weights[versions[0]][0], self.job.selection
            )
        alternatives = list(different)[: self.job.options.alternatives]
        faults = versions[0].faults
        doubts = [each.value for each in ([Fault.EMPTY] if Fault.EMPTY in faults else faults)]
        return Finished(versions[0].prompt.sentence, best.text, alternatives, doubts, attention)

    def _link(self, draft: Draft, weights: Weights) -> Linked:
        source, target = self.job.codec.sides(draft)
        return Linked(source, target, link(source, target, weights[1]))


def _render(draft: Draft, linked: Linked | None) -> Rendered:
    if Fault.EMPTY in draft.faults:
        sentence = draft.prompt.sentence
        return Rendered(sentence.document.kept(sentence.span), [])
    return render(draft, linked)


def _explain(
    source: list[int], target: list[int], selection: Selection, engine: SentenceEngine
) -> Weights:
    outputs = engine.explain(source, target)
    return selection.pick(outputs), aligning_attention(outputs)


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
