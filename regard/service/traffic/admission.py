"""Decides which requests get in: by their number, their bytes, and their model's queue."""

import math
import random
import time
from collections.abc import Sequence

from regard.errors import LimitError, QueueFullError
from regard.runtime.model import Model
from regard.runtime.scheduling.work_queue import ITEMS_PER_TURN
from regard.service.traffic.tally import Tally
from regard.service.traffic.visit import Budget, Visit
from regard.settings import ServerSettings

# Unless --max-queue says otherwise, a queue holds what its model answers in this time.
QUEUE_S = 6
SHORTEST_QUEUE, LONGEST_QUEUE = 32, 1024
CHARACTERS_PER_PLACE = 200

AUTHORIZED = Budget("/requests", "/bytes")
# For a request whose body may yet hold a key. With bounds of their own, strangers crowd out nobody
# who showed a key at once.
UNPROVEN = Budget("/unproven/requests", "/unproven/bytes")


class Admission:
    COUNTS = (*AUTHORIZED, *UNPROVEN)
    """In the tally. Under a model's name are the places held in its queue."""

    def __init__(self, settings: ServerSettings, tally: Tally, names: Sequence[str]) -> None:
        self._settings, self._tally, self._names = settings, tally, names

    @property
    def requests(self) -> int:
        return self._tally[AUTHORIZED.requests] + self._tally[UNPROVEN.requests]

    @property
    def held_bytes(self) -> int:
        return self._tally[AUTHORIZED.held_bytes] + self._tally[UNPROVEN.held_bytes]

    def depth(self, name: str) -> int:
        return self._tally[name]

    def enter(
        self, visit: Visit, budget: Budget, declared_bytes: int, candidates: Sequence[Model]
    ) -> None:
        """Before the body is read. It may yet name any of the `candidates`."""
        visit.model = candidates[0] if len(candidates) == 1 else None
        self._check_room(budget, declared_bytes)
        if candidates and all(map(self._is_full, candidates)):
            raise self._refusal(candidates[0])
        self._move(visit, budget)

    def hold(self, visit: Visit, count: int) -> None:
        """Bytes count as they arrive, so a client that only announces them blocks nobody."""
        assert visit.budget
        others = self._tally[visit.budget.held_bytes] - visit.held_bytes
        self._check_bytes(visit.held_bytes + count, others)
        visit.held_bytes += count
        self._tally.add(visit.budget.held_bytes, count)

    def authorize(self, visit: Visit) -> None:
        """Once its body has shown a right key, a request joins the others that have one."""
        self._check_room(AUTHORIZED, visit.held_bytes)
        self._move(visit, AUTHORIZED)

    def queue(self, visit: Visit, model: Model, characters: int) -> None:
        """A request takes a place for each input that it gets in one turn."""
        visit.model = model
        if self._is_full(model):
            raise self._refusal(model)
        visit.places = min(1 + characters // CHARACTERS_PER_PLACE, ITEMS_PER_TURN)
        self._tally.add(model.name, visit.places)
        visit.ticket.deadline = time.monotonic() + self._settings.max_wait_s

    def leave(self, visit: Visit) -> None:
        self._move(visit, None)
        if visit.model:
            self._tally.add(visit.model.name, -visit.places)

    def limit(self, model: Model) -> int:
        if self._settings.max_queue:
            return self._settings.max_queue
        return min(max(int(QUEUE_S * self._rate(model)), SHORTEST_QUEUE), LONGEST_QUEUE)

    def _rate(self, model: Model) -> float:
        """Busy models share the device."""
        others = sum(self.depth(name) > 0 for name in self._names if name != model.name)
        return model.backend.facts.inputs_per_s / (1 + others)

    def _is_full(self, model: Model) -> bool:
        return self.depth(model.name) >= self.limit(model)

    def _refusal(self, model: Model) -> QueueFullError:
        """Clients come back before the queue has drained, and not all at once."""
        draining_s = min(self.depth(model.name) / self._rate(model), QUEUE_S)
        retry_s = math.ceil(draining_s * random.uniform(0.4, 1))
        return QueueFullError(f"The queue of {model.name} is full; try again shortly.", retry_s)

    def _move(self, visit: Visit, budget: Budget | None) -> None:
        for each, sign in ((visit.budget, -1), (budget, 1)):
            if each:
                self._tally.add(each.requests, sign)
                self._tally.add(each.held_bytes, sign * visit.held_bytes)
        visit.budget = budget

    def _check_room(self, budget: Budget, size: int) -> None:
        self._check_bytes(size, self._tally[budget.held_bytes])
        if self._tally[budget.requests] >= self._settings.max_requests:
            raise QueueFullError("The server has too many requests; try again shortly.")

    def _check_bytes(self, own: int, others: int) -> None:
        if own > (limit := self._settings.max_body_bytes):
            raise LimitError(f"The body is past the limit of {limit} bytes.")
        # A body leaves as much room as it takes, so large ones never shut out small ones.
        if others and others + 2 * own > self._settings.max_held_bytes:
            raise QueueFullError("The server holds too many bytes; try again shortly.", 2)
