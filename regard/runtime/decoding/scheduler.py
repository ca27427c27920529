"""Continuous batching: decides which beam takes which cache row. It holds no tensors.

A step runs the first rows of the cache, so the live beams are kept there without gaps. A beam
stays in its row where it can. Newcomers fill the rows that others left, and only what is then
still out of place, or has just branched off, is copied.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from regard.runtime.decoding.sequences import Beam, SequenceGroup


class Move(NamedTuple):
    source_row: int
    target_row: int
    length: int


@dataclass
class Plan:
    """What to do before a step. No move reads a row that the plan writes."""

    beams: list[Beam]
    """By row."""
    self_attention_moves: list[Move] = field(default_factory=list)
    cross_attention_moves: list[Move] = field(default_factory=list)
    to_encode: dict[int, SequenceGroup] = field(default_factory=dict)


class Scheduler:
    def __init__(self, rows: int) -> None:
        self.groups: list[SequenceGroup] = []
        self._rows = rows
        self._source_in: dict[int, SequenceGroup] = {}

    @property
    def free_slots(self) -> int:
        """Count the rows that are not reserved: a group may grow to its full width at any step."""
        return self._rows - sum(group.width for group in self.groups)

    def plan(self, joining: Sequence[SequenceGroup]) -> Plan:
        self.groups += joining
        beams = [beam for group in self.groups for beam in group.beams]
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
            # A row that a sibling left holds the sentence's cross-attention cache already.
            row = next((row for row in free if self._source_in.get(row) is beam.group), free[0])
            free.remove(row)
            self._seat(beam, row, plan)
            seated[row] = beam
        plan.beams = [seated[row] for row in range(len(beams))]
        return plan

    def retire(self) -> list[SequenceGroup]:
        """Remove and return the groups that have finished."""
        finished = [group for group in self.groups if not group.beams]
        if finished:
            self.groups = [group for group in self.groups if group.beams]
        return finished

    def _seat(self, beam: Beam, row: int, plan: Plan) -> None:
        if beam.row is None:
            plan.to_encode[row] = beam.group
        else:
            plan.self_attention_moves.append(Move(beam.row, row, len(beam.tokens) - 1))
            if self._source_in.get(row) is not beam.group:
                plan.cross_attention_moves.append(Move(beam.row, row, len(beam.group.source)))
        beam.row, self._source_in[row] = row, beam.group
