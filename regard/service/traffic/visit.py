"""One request, from its first header to its line in the log."""

import random
import re
import time
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote

from starlette.types import Scope

from regard.runtime.model import Model
from regard.runtime.scheduling.tickets import Ticket

ID_HEADER = b"x-request-id"

_PLAIN_ID = re.compile(rb"[\w.:=-]{1,64}")


class Budget(NamedTuple):
    """The names under which a group of requests is counted."""

    requests: str
    held_bytes: str


@dataclass(slots=True, eq=False)
class Visit:
    id: str
    ticket: Ticket = field(default_factory=Ticket)
    started_at: float = field(default_factory=time.monotonic)
    budget: Budget | None = None
    """What it counts against, once it has been admitted."""
    held_bytes: int = 0
    model: Model | None = None
    """The model that it asked for."""
    places: int = 0
    """In that model's queue."""
    status: int = 0
    warnings: int = 0

    @classmethod
    def of(cls, scope: Scope) -> "Visit":
        """It keeps the id that a proxy gave it, if that is plain enough for a log."""
        for name, value in scope["headers"]:
            if name == ID_HEADER and _PLAIN_ID.fullmatch(value):
                return cls(value.decode())
        return cls(random.randbytes(8).hex())

    def headers(self) -> list[tuple[bytes, bytes]]:
        stages = *self.ticket.stages_s.items(), ("total", time.monotonic() - self.started_at)
        timing = ", ".join([f"{stage};dur={1000 * seconds:.2f}" for stage, seconds in stages])
        headers = [(ID_HEADER, self.id.encode()), (b"server-timing", timing.encode())]
        if self.model and self.places:
            named = f"{quote(self.model.name)}@{self.model.version}"
            headers.append((b"regard-model", named.encode()))
        return headers
