"""What the runtime knows of the request that it works for, where a server has issued a ticket."""

import itertools
import os
from collections import defaultdict
from contextvars import ContextVar
from dataclasses import dataclass, field

# A sentence may come back for a second try, for alternatives, and to be aligned.
FOLLOW_UPS = 3


@dataclass(slots=True, eq=False)
class Ticket:
    caller: int = field(default_factory=itertools.count(os.getpid() << 40).__next__)
    """All of a caller's work shares one turn in a queue, which other processes may use too."""
    deadline: float | None = None
    """By `time.monotonic`, when its work must have begun."""
    follow_ups: int = FOLLOW_UPS
    stages_s: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Parts that run side by side each count in full."""

    def claim_follow_up(self) -> bool:
        """Whether its next order may skip the wait that it has had. A batch's would never end."""
        skips = "queue" in self.stages_s and self.follow_ups > 0
        self.follow_ups -= skips
        return skips

    def claim_deadline(self) -> float | None:
        """Only the first piece of work may be turned away: after it, the request is under way."""
        deadline, self.deadline = self.deadline, None
        return deadline


issued_ticket: ContextVar[Ticket] = ContextVar("ticket")


def current_ticket() -> Ticket:
    return issued_ticket.get(None) or Ticket()
