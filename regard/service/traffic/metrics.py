"""Prometheus metrics. No label holds a client's text, so their number is bounded."""

import functools
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import prometheus_client
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from regard.runtime.backend import Status
from regard.runtime.model import Model
from regard.service.traffic.admission import Admission
from regard.service.traffic.visit import Visit

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256)

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]


class Metrics:
    def __init__(self, shared: bool) -> None:
        """Workers that share their metrics count in files, and each reports the sum of all."""
        self._registry = registry = CollectorRegistry()
        if shared:
            self._registry = CollectorRegistry()
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
        ProcessCollector(pid=os.getppid if shared else os.getpid, registry=self._registry)
        request, stage = ("route", "model", "status"), ("stage", "model", "status")
        histogram = functools.partial(Histogram, buckets=SECONDS, registry=registry)
        counter = functools.partial(Counter, registry=registry)
        requests = counter("regard_requests", "Requests that have ended.", request)
        seconds = histogram("regard_request_seconds", "From headers to answer.", request)
        stages = histogram("regard_stage_seconds", "A request's time in each stage.", stage)
        self._warnings = counter("regard_translation_warnings", "Doubted sentences.", ["model"])
        # Finding a metric by its labels takes longer than counting in it.
        self._requests = functools.cache(requests.labels)
        self._seconds = functools.cache(seconds.labels)
        self._stages = functools.cache(stages.labels)

    def count(self, route: str, model: str, status: int, seconds: float, visit: Visit) -> None:
        self._requests(route, model, status).inc()
        self._seconds(route, model, status).observe(seconds)
        for stage, spent_s in visit.ticket.stages_s.items():
            self._stages(stage, model, status).observe(spent_s)
        if visit.warnings:
            self._warnings.labels(model).inc(visit.warnings)

    def render(self, admission: Admission, statuses: Mapping[Model, Status]) -> bytes:
        return generate_latest(self._registry) + generate_latest(_Snapshot(admission, statuses))


@dataclass(frozen=True)
class _Snapshot:
    admission: Admission
    statuses: Mapping[Model, Status]

    def collect(self) -> Iterator[Metric]:
        gauge = functools.partial(GaugeMetricFamily, labels=["model"])
        depth = gauge("regard_queue_depth", "Places held by requests not yet answered.")
        limit = gauge("regard_queue_limit", "The depth at which requests are refused.")
        about = GaugeMetricFamily(
            "regard_model_info",
            "What is served.",
            labels=["model", "version", "device", "precision"],
        )
        batches = HistogramMetricFamily("regard_batch_size", "Inputs in a step.", labels=["model"])
        for model, status in self.statuses.items():
            depth.add_metric([model.name], self.admission.depth(model.name))
            limit.add_metric([model.name], self.admission.limit(model))
            about.add_metric([model.name, model.version, model.device.kind, model.precision], 1)
            steps = status.batch_sizes
            buckets = [
                (str(float(bound)), sum(count for size, count in steps.items() if size <= bound))
                for bound in BATCH_SIZES
            ]
            inputs = sum(size * count for size, count in steps.items())
            batches.add_metric([model.name], [*buckets, ("+Inf", steps.total())], inputs)
        yield from (depth, limit, about, batches)
        yield GaugeMetricFamily(
            "regard_held_bytes", "Bytes of the admitted bodies.", self.admission.held_bytes
        )
