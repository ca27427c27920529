"""Verifies drafts, and tries a faulty one again in several ways until one is sound."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from regard.runtime.translation.checks import DOUBTFUL, Fault, faults_after_scoring, find_faults
from regard.runtime.translation.decoder import Decoder
from regard.runtime.translation.draft import Draft
from regard.runtime.translation.remedies import REMEDIES

# Drafts with equal faults are ranked by their likelihood, less this much of that with no source.
UNPROMPTED_WEIGHT = 0.5
TESTED_CANDIDATES = 2


@dataclass(frozen=True)
class Verified:
    draft: Draft
    faults: list[Fault]

    @property
    def merit(self) -> float:
        """Score a draft that has been tested for hallucination, to rank it among equals."""
        unprompted = self.draft.confidence - (self.draft.gain or 0)
        return self.draft.confidence - UNPROMPTED_WEIGHT * unprompted


def penalty(parts: Sequence[Verified]) -> int:
    return sum(fault.weight for fault in {fault for part in parts for fault in part.faults})


def unverified(draft: Draft) -> Verified:
    """Wrap the bare model's draft, whose only known fault is running to the length limit."""
    return Verified(draft, [Fault.LOOP] if draft.looped else [])


async def verify(decoder: Decoder, drafts: Sequence[Draft], all_doubtful: bool) -> list[Verified]:
    """Find each draft's faults. Only doubtful ones get the costly test for hallucination."""
    checked = await decoder.compute(partial(_check, drafts))
    return await _score_doubtful(decoder, checked, all_doubtful)


async def repair_all(
    decoder: Decoder, verified: Sequence[Verified], width: int, may_divide: bool = True
) -> list[Verified]:
    """Repair the faulty drafts, in order. A sentence repaired in parts gives one for each."""
    faulty = [each for each in verified if each.faults]
    repairs = [asyncio.create_task(_repair(decoder, x, width, may_divide)) for x in faulty]
    try:
        repaired = iter(await asyncio.gather(*repairs))
    finally:
        for task in repairs:
            task.cancel()
    return [part for each in verified for part in (next(repaired) if each.faults else [each])]


def _check(drafts: Sequence[Draft]) -> list[Verified]:
    return [Verified(draft, find_faults(draft)) for draft in drafts]


async def _score_doubtful(
    decoder: Decoder, checked: list[Verified], all_doubtful: bool
) -> list[Verified]:
    """Test doubtful drafts for hallucination, which runs the model again without their source."""
    drafts = (each.draft for each in checked)
    doubtful = [x for x in drafts if not x.looped and (all_doubtful or x.confidence < DOUBTFUL)]
    if not doubtful:
        return checked
    scored = dict(zip(doubtful, await decoder.with_gain(doubtful), strict=True))
    drafts = (scored.get(each.draft, each.draft) for each in checked)
    return [
        Verified(draft, faults_after_scoring(draft, each.faults))
        for draft, each in zip(drafts, checked, strict=True)
    ]


async def _repair(decoder: Decoder, best: Verified, width: int, may_divide: bool) -> list[Verified]:
    """Try the remedies in turn, each from the best draft so far so that its protection stays."""
    first = best
    for remedy in REMEDIES:
        if not remedy.treats.intersection(best.faults) or (remedy.divides and not may_divide):
            continue
        prompts = await decoder.compute(partial(remedy.prompts, decoder.codec, best.draft))
        if not prompts:
            continue
        beams = max(width, remedy.beams)
        drafts = await decoder.decode(prompts, beams, keep=remedy.beams)
        if len(prompts) == 1:
            best = await _better(decoder, best, drafts[0], suspect=first.draft.gain is not None)
            continue
        parts = await verify(decoder, [own for own, *_ in drafts], all_doubtful=False)
        parts = await repair_all(decoder, parts, width, may_divide=False)
        if penalty(parts) < penalty([best]):
            return parts
    return [best]


async def _better(decoder: Decoder, best: Verified, drafts: list[Draft], suspect: bool) -> Verified:
    """Pick the best of the old draft and the new ones.

    Beam search favours likely sentences, and a hallucination is one; so after a doubt, every
    candidate is tested.
    """
    new = [each for each in drafts if each.output != best.draft.output]
    checked = await decoder.compute(partial(_check, new))
    fewest = min(penalty([each]) for each in [*checked, best])
    hopeful = [each for each in checked if penalty([each]) <= fewest]
    tested = hopeful[: TESTED_CANDIDATES if suspect else 1]
    candidates = await _score_doubtful(decoder, tested, suspect)
    for each in candidates:
        comparable = each.draft.gain is not None and best.draft.gain is not None
        likelier = comparable and each.merit > best.merit and each.faults == best.faults
        if penalty([each]) < penalty([best]) or likelier:
            best = each
    return best
