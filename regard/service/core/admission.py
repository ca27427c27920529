"""Bounds each model's queue."""

import math
import random
import time

from regard.errors import QueueFullError
from regard.manifest import Task
from regard.runtime.scheduling.context import RequestContext
from regard.runtime.scheduling.work_queue import ITEMS_PER_TURN
from regard.service.core.counters import SharedCounters
from regard.service.core.registry import Registry, ServedModel
from regard.settings import ServerSettings

# Unless --max-queue says otherwise, a queue holds what its model answers in this time.
QUEUE_S = 6
SHORTEST_QUEUE, LONGEST_QUEUE = 32, 1024
CHARACTERS_PER_PLACE = 200


class Admission:
    def __init__(
        self, settings: ServerSettings, counters: SharedCounters, registry: Registry
    ) -> None:
        self._settings, self._counters, self._registry = settings, counters, registry

    def admit(self, served: ServedModel, characters: int, context: RequestContext) -> None:
        """Give the request its places in the model's queue, until it has been answered."""
        context.model_name = served.model.name
        if self._is_full(served):
            raise self._refusal(served)
        # One place for each input that it gets in one turn.
        places = min(1 + characters // CHARACTERS_PER_PLACE, ITEMS_PER_TURN)
        counter = served.deployment.depth_counter
        context.resources.enter_context(served)
        self._counters.add(counter, places)
        context.resources.callback(self._counters.add, counter, -places)
        context.model_version = served.model.version
        context.deadline = time.monotonic() + self._settings.max_wait_s

    def refuse_early(self, task: Task, name: str | None, context: RequestContext) -> None:
        """Spare reading a body if every model that the body could name has a full queue."""
        possible = [
            each
            for each in self._registry.active()
            if each.model.manifest.spec.task == task and name in (None, each.model.name)
        ]
        if len(possible) == 1:
            context.model_name = possible[0].model.name
        if possible and all(map(self._is_full, possible)):
            raise self._refusal(possible[0])

    def depth(self, served: ServedModel) -> int:
        return self._counters[served.deployment.depth_counter]

    def limit(self, served: ServedModel) -> int:
        if self._settings.max_queue:
            return self._settings.max_queue
        return min(max(int(QUEUE_S * self._rate(served)), SHORTEST_QUEUE), LONGEST_QUEUE)

    def _rate(self, served: ServedModel) -> float:
        """Estimate its inputs a second, given that busy models share the device."""
        others = [each for each in self._registry.active() if each.model.name != served.model.name]
        busy = [each for each in others if self.depth(each)]
        return served.deployment.info.inputs_per_s / (1 + len(busy))

    def _is_full(self, served: ServedModel) -> bool:
        depth = self.depth(served)
        if depth < (self._settings.max_queue or SHORTEST_QUEUE):  # spares a look at every model
            return False
        return depth >= self.limit(served)

    def _refusal(self, served: ServedModel) -> QueueFullError:
        """Ask clients to come back before the queue has drained, and not all at once."""
        draining_s = min(self.depth(served) / self._rate(served), QUEUE_S)
        retry_s = math.ceil(draining_s * random.uniform(0.4, 1))
        message = f"The queue of {served.model.name} is full; try again shortly."
        return QueueFullError(message, retry_s)
