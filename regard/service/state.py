"""The parts that one process's requests share."""

from regard.service.core import counters as names
from regard.service.core.admission import Admission
from regard.service.core.budgets import Budget
from regard.service.core.counters import SharedCounters
from regard.service.core.inference import Inference
from regard.service.core.keys import Keys
from regard.service.core.registry import Registry
from regard.service.core.selection import Precedence, Selector
from regard.service.monitoring.metrics import Metrics
from regard.service.monitoring.tracing import Tracer
from regard.settings import ServerSettings


class Service:
    def __init__(self, settings: ServerSettings, counters: SharedCounters) -> None:
        self.settings, self.counters = settings, counters
        self.draining = False
        self.keys = Keys(settings.api_key)
        self.budget = Budget(settings, counters, names.REQUESTS, names.BODY_BYTES)
        self.unproven_budget = Budget(
            settings, counters, names.UNPROVEN_REQUESTS, names.UNPROVEN_BODY_BYTES
        )
        """For bodies that may yet hold a key, so that strangers crowd out nobody who showed one."""
        precedence = Precedence()
        self.registry = registry = Registry(settings, counters, on_activate=precedence.add)
        self.admission = Admission(settings, counters, registry)
        self.inference = Inference(
            settings, registry, Selector(registry, precedence), self.admission
        )
        self.metrics = Metrics(shared=counters.workers > 1)
        self.tracer = Tracer(settings.otlp_endpoint) if settings.otlp_endpoint else None

    @property
    def body_bytes(self) -> int:
        return self.budget.body_bytes + self.unproven_budget.body_bytes
