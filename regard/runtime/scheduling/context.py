"""The request context: all that is known of one request, from its arrival to its answer."""

import itertools
import os
import time
from contextlib import ExitStack
from dataclasses import dataclass, field

_numbers = itertools.count()


def unique_number() -> int:
    """Return a number that no other call returns, in this process or in another worker."""
    return (os.getpid() << 40) + next(_numbers)


@dataclass(slots=True)
class Stage:
    """The time that a request spent on one kind of work, by `time.monotonic`."""

    started_at: float
    ended_at: float
    seconds: float = 0
    """The sum of its parts. Those that ran side by side each count in full."""


@dataclass(slots=True, eq=False)
class RequestContext:
    """Cancelling the task that awaits a model withdraws the request's work, wherever it is."""

    id: str = ""
    started_at: float = field(default_factory=time.monotonic)
    deadline: float | None = None
    """The time by which its work must have begun."""
    caller: int = field(default_factory=unique_number)
    """All work with the same number shares one turn in a queue."""
    stages: dict[str, Stage] = field(default_factory=dict)
    model_name: str = ""
    model_version: str = ""
    """This is set once the model has admitted the request."""
    warnings: int = 0
    error: Exception | None = None
    """The error that ended an answer after a part of it had been sent."""
    resources: ExitStack = field(default_factory=ExitStack)
    """What it holds until it has been answered, such as its place in a queue."""

    def record(self, name: str, started_at: float, ended_at: float) -> None:
        if not (stage := self.stages.get(name)):
            stage = self.stages[name] = Stage(started_at, ended_at)
        stage.started_at = min(stage.started_at, started_at)
        stage.ended_at = max(stage.ended_at, ended_at)
        stage.seconds += ended_at - started_at

    def claim_deadline(self) -> float | None:
        """Return the deadline once: after its first piece of work, a request is under way."""
        deadline, self.deadline = self.deadline, None
        return deadline
