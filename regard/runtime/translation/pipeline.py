"""A few sentences, from their prompts to their finished text."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

from regard.runtime.decoding.sequences import MAX_BEAM_SIZE
from regard.runtime.scheduling.cancellation import interruptible
from regard.runtime.translation.alignment import Selection
from regard.runtime.translation.assembly import Finished
from regard.runtime.translation.checks import Fault
from regard.runtime.translation.decoder import Decoder
from regard.runtime.translation.draft import Draft
from regard.runtime.translation.finishing import Outcome, finish
from regard.runtime.translation.job import Job
from regard.runtime.translation.prompt import Prompt
from regard.runtime.translation.repair import repair_all, unverified, verify
from regard.settings import Fallback


async def translate(
    decoder: Decoder, job: Job, prompts: Sequence[Prompt], fallback: Fallback
) -> list[Finished]:
    """`Job` has read the format, split it and protected its literals, and will write it again."""
    # Decode.
    drafts = [best for [best] in await decoder.decode(prompts, job.width, keep=1, first_try=True)]

    # Verify, and retry.
    if decoder.codec.verifies:
        verified = await verify(decoder, drafts, all_doubtful=False)
        verified = await repair_all(decoder, verified, job.width)
    else:
        verified = list(map(unverified, drafts))
    outcomes = [
        Outcome.of(each, fallback if decoder.codec.verifies else "draft") for each in verified
    ]

    # Find alternatives.
    if wanted := job.options.alternatives:
        usable = [each for each in outcomes if each.versions]
        found = await _sound_beams(decoder, [each.versions[0].prompt for each in usable], wanted)
        for outcome, others in zip(usable, found, strict=True):
            outcome.versions += others

    # Align, where attention was asked for or places a tag.
    shown = [each.draft for each in outcomes if job.selection]
    placed = [x for each in outcomes for x in each.versions if x.needs_links]
    unlinked = list(dict.fromkeys(shown + placed))
    explained = await decoder.explain(unlinked, job.selection or Selection())
    attention = dict(zip(unlinked, explained, strict=True))

    # Restore.
    restore = partial(finish, decoder.codec, attention, job.selection, wanted)
    return await decoder.compute(lambda: list(map(restore, interruptible(outcomes))))


async def _sound_beams(decoder: Decoder, prompts: list[Prompt], wanted: int) -> list[list[Draft]]:
    width = min(wanted + 2, MAX_BEAM_SIZE)
    found = await decoder.decode(prompts, width, keep=width)
    if not decoder.codec.verifies:
        return [[each for each in drafts if not each.looped] for drafts in found]
    verified = iter(await verify(decoder, [x for own in found for x in own], all_doubtful=False))
    own = [list(islice(verified, len(drafts))) for drafts in found]
    # Any runner-up is less sure than the best.
    return [[x.draft for x in each if set(x.faults) <= {Fault.UNSURE}] for each in own]
