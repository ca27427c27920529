"""A sequence group: the beams of one sentence. Its search follows transformers' `generate`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Literal, NamedTuple, TypeVar

from numpy.typing import NDArray

from regard.manifest import Generation
from regard.runtime.decoding import rules

MAX_BEAM_SIZE = 8
# Even if every beam's best token ends it, this many candidates keep all beams alive.
CANDIDATES = 2 * MAX_BEAM_SIZE

Entry = TypeVar("Entry")
ByRow = Sequence[list[Entry]] | Mapping[int, list[Entry]]


class Hypothesis(NamedTuple):
    tokens: list[int]
    """Without the start token."""
    confidence: float
    """The mean log-probability of its tokens."""


@dataclass(slots=True, eq=False)
class Beam:
    group: "SequenceGroup"
    tokens: list[int]
    """So far, from the start token on."""
    score: float = 0.0
    row: int | None = None
    """The cache row that holds all its tokens but the last; None before the first step."""


class SequenceGroup:
    def __init__(
        self,
        source: list[int],
        width: int,
        limit: int,
        generation: Generation,
        scored: bool = False,
    ) -> None:
        """Find at most `limit` tokens. A `width` of 1 is greedy search.

        Greedy search finds its confidence only if it is `scored`, since that costs time.
        """
        self.source, self.width, self.scored = source, width, scored
        self._limit, self._generation = limit, generation
        self.restart()
        self.needs: Literal["best", "ranks", "logits"] = "best" if width == 1 else "ranks"
        """What it must know of each step."""
        if rules.depend_on_history(generation):
            self.needs = "logits"

    def __reduce__(self) -> tuple[Any, ...]:
        """It goes to another process only before it has begun."""
        return SequenceGroup, (self.source, self.width, self._limit, self._generation, self.scored)

    def restart(self) -> None:
        self.beams = [Beam(self, [self._generation.start_token])]
        self._finished: list[tuple[float, Hypothesis]] = []

    @property
    def results(self) -> list[Hypothesis]:
        """The translations, best first, once no beam is left."""
        return [hypothesis for _, hypothesis in self._finished]

    @property
    def forced(self) -> int | None:
        """The token that must come next, such as the target language's."""
        return self._generation.first_token if len(self.beams[0].tokens) == 1 else None

    def choose(self, logits: Mapping[int, NDArray[Any]]) -> None:
        """Take a step from each cache row's logits, under rules that read the tokens so far."""
        tokens, scores = {}, {}
        for beam in self.beams:
            assert beam.row is not None
            tokens[beam.row], scores[beam.row] = rules.rank(
                logits[beam.row], beam.tokens, self._generation, self.width
            )
        if self.width == 1:
            [(row, [token, *_])] = tokens.items()
            self.extend(token, rules.log_probability(logits[row], token))
        else:
            self.branch(tokens, scores)

    def extend(self, token: int, log_probability: float = 0.0) -> None:
        """Take a greedy or a forced step."""
        beam = self.beams[0]
        beam.tokens.append(token)
        beam.score += log_probability
        if token == self._generation.end_token or len(beam.tokens) > self._limit:
            found = Hypothesis(beam.tokens[1:], beam.score / (len(beam.tokens) - 1))
            self._finished, self.beams = [(0.0, found)], []

    def branch(self, tokens: ByRow[int], scores: ByRow[float]) -> None:
        """Take a beam step, given each cache row's likeliest tokens and their log-probabilities."""
        kept, length = 2 * self.width, len(self.beams[0].tokens)
        candidates = [
            (beam.score + score, beam, token)
            for beam in self.beams
            if beam.row is not None
            for token, score in zip(tokens[beam.row][:kept], scores[beam.row], strict=False)
        ]
        best = _best(candidates, kept)
        self.beams = []
        for rank, (score, beam, token) in enumerate(best):
            if token == self._generation.end_token or length == self._limit:
                if rank < self.width:
                    found = Hypothesis([*beam.tokens[1:], token], score / length)
                    self._finished.append((self._per_token(score, length), found))
            elif len(self.beams) < self.width:
                self.beams.append(Beam(self, [*beam.tokens, token], score, beam.row))
        self._finished = _best(self._finished, self.width)
        if self.beams and not self._can_improve(length):
            self.beams = []

    def _can_improve(self, length: int) -> bool:
        if len(self._finished) < self.width:
            return True
        if self._generation.early_stopping is True:
            return False
        if self._generation.early_stopping == "never" and self._generation.length_penalty > 0:
            length = self._limit
        return self._per_token(self.beams[0].score, length) > self._finished[-1][0]

    def _per_token(self, score: float, length: int) -> float:
        return float(score / length**self._generation.length_penalty)


class ScoringGroup(SequenceGroup):
    """Follows given tokens, to find how likely the model holds them for another source."""

    def __init__(self, source: list[int], target: list[int], generation: Generation) -> None:
        super().__init__(source, 1, len(target), generation)
        self._target, self.needs = target, "logits"

    def __reduce__(self) -> tuple[Any, ...]:
        return ScoringGroup, (self.source, self._target, self._generation)

    def choose(self, logits: Mapping[int, NDArray[Any]]) -> None:
        [row] = logits.values()
        token = self._target[len(self.beams[0].tokens) - 1]
        self.extend(token, rules.log_probability(row, token))


def _best(scored: list[Any], count: int) -> list[Any]:
    return sorted(scored, key=itemgetter(0), reverse=True)[:count]
