"""Continuous batching: decides which beam takes which cache row. It holds no tensors.

A step runs the first rows of the cache, so the live beams are kept there without gaps. A beam
stays in its row where it can. Newcomers fill the rows that others left, and only what is then
still out of place, or has just branched off, is copied.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from regard.runtime.decoding.search import Beam, Search


class Move(NamedTuple):
    source_row: int
    target_row: int
    length: int


@dataclass
class Plan:
    """What to do before a step. No move reads a row that the plan writes."""

    beams: list[Beam]
    """By row."""
    past_moves: list[Move] = field(default_factory=list)
    memory_moves: list[Move] = field(default_factory=list)
    to_encode: dict[int, Search] = field(default_factory=dict)


class Scheduler:
    def __init__(self, rows: int) -> None:
        self.searches: list[Search] = []
        self._rows = rows
        self._memory_of: dict[int, Search] = {}

    @property
    def room(self) -> int:
        """Rows that are not reserved: a search may grow to its full width at any step."""
        return self._rows - sum(search.width for search in self.searches)

    def plan(self, joining: Sequence[Search]) -> Plan:
        self.searches += joining
        beams = [beam for search in self.searches for beam in search.beams]
        seated: dict[int, Beam] = {}
        displaced = []
        for beam in beams:
            if beam.row is None or beam.row >= len(beams) or beam.row in seated:
                displaced.append(beam)
            else:
                seated[beam.row] = beam

        plan = Plan([])
        free = [row for row in range(len(beams)) if row not in seated]
        for beam in displaced:
            # A row that a sibling left holds the sentence's memory already.
            row = next((row for row in free if self._memory_of.get(row) is beam.search), free[0])
            free.remove(row)
            self._seat(beam, row, plan)
            seated[row] = beam
        plan.beams = [seated[row] for row in range(len(beams))]
        return plan

    def retire(self) -> list[Search]:
        """Remove and return the searches that have finished."""
        finished = [search for search in self.searches if not search.beams]
        if finished:
            self.searches = [search for search in self.searches if search.beams]
        return finished

    def _seat(self, beam: Beam, row: int, plan: Plan) -> None:
        if beam.row is None:
            plan.to_encode[row] = beam.search
        else:
            plan.past_moves.append(Move(beam.row, row, len(beam.tokens) - 1))
            if self._memory_of.get(row) is not beam.search:
                plan.memory_moves.append(Move(beam.row, row, len(beam.search.source)))
        beam.row, self._memory_of[row] = row, beam.search
