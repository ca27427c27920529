"""One request's way to the model: decoding, scoring and attention, each on a list of inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, TypeVar

from numpy.typing import NDArray

from regard.runtime.decoding.engine import SentenceEngine
from regard.runtime.decoding.sequences import MAX_BEAM_SIZE, Hypothesis
from regard.runtime.scheduling.cancellation import interruptible
from regard.runtime.scheduling.instance import UnbatchedTask
from regard.runtime.translation.alignment import Selection, aligning_attention
from regard.runtime.translation.codec import Codec
from regard.runtime.translation.draft import Draft
from regard.runtime.translation.prompt import Prompt

Result = TypeVar("Result")


class Run(Protocol):
    async def __call__(self, items: Sequence[Any], slots_each: int, follows_up: bool) -> list[Any]:
        """Queue these for the model, and give their results in order.

        A sentence waits for its turn only once, however many tries it takes.
        """


class Compute(Protocol):
    async def __call__(self, function: Callable[[], Result], /) -> Result:
        """Call a function, on a helper thread unless the request is brief."""


class Attention(NamedTuple):
    selected: NDArray[Any]
    aligning: NDArray[Any]


@dataclass(frozen=True)
class Decoder:
    codec: Codec
    run: Run
    compute: Compute

    async def decode(
        self, prompts: Sequence[Prompt], width: int, keep: int, first_try: bool = False
    ) -> list[list[Draft]]:
        """Find each prompt's `keep` best drafts, best first."""
        found: list[list[Hypothesis]] = await self.run(
            [self.codec.sequence_group(each, width) for each in prompts],
            width,
            follows_up=not first_try,
        )
        return await self.compute(
            lambda: [
                [self.codec.read(prompt, each) for each in hypotheses[:keep]]
                for prompt, hypotheses in interruptible(zip(prompts, found, strict=True))
            ]
        )

    async def with_gain(self, drafts: Sequence[Draft]) -> list[Draft]:
        """Add to each draft how much less likely its tokens are when the source is left out."""
        scored: list[list[Hypothesis]] = await self.run(
            list(map(self.codec.scoring_group, drafts)), 1, follows_up=True
        )
        return [
            replace(draft, gain=draft.confidence - unprompted.confidence)
            for draft, [unprompted] in zip(drafts, scored, strict=True)
        ]

    async def explain(self, drafts: Sequence[Draft], selection: Selection) -> list[Attention]:
        tasks = [ExplainSentence(each.prompt.tokens, each.output, selection) for each in drafts]
        # Such tasks run one after another, so each asks for many slots to let steps in between.
        return await self.run(tasks, MAX_BEAM_SIZE, follows_up=True) if tasks else []


@dataclass(frozen=True, eq=False)
class ExplainSentence(UnbatchedTask):
    source: list[int]
    target: list[int]
    selection: Selection

    def run(self, engine: SentenceEngine) -> Attention:
        outputs = engine.explain(self.source, self.target)
        return Attention(self.selection.pick(outputs), aligning_attention(outputs))
