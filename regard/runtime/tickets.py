"""What the runtime knows of the request that it works for, where a server has issued a ticket."""

import itertools
from collections import defaultdict
from contextvars import ContextVar
from dataclasses import dataclass, field


@dataclass(slots=True, eq=False)
class Ticket:
    caller: int = field(default_factory=itertools.count().__next__)
    """All of a caller's work shares one turn in a queue."""
    deadline: float | None = None
    """By `time.monotonic`, when its work must have begun."""
    stages_s: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Parts that run side by side each count in full."""

    def claim_deadline(self) -> float | None:
        """Only the first piece of work may be turned away: after it, the request is under way."""
        deadline, self.deadline = self.deadline, None
        return deadline


issued_ticket: ContextVar[Ticket] = ContextVar("ticket")


def current_ticket() -> Ticket:
    return issued_ticket.get(None) or Ticket()
