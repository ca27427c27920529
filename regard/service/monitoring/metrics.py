"""Prometheus metrics. No label holds a client's text, so their number is bounded."""

import functools
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from regard.runtime.backend import BackendStatus
from regard.runtime.scheduling.context import RequestContext
from regard.service.core.admission import Admission
from regard.service.core.messages import ReloadCounts
from regard.service.core.registry import ServedModel

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256)


class Metrics:
    def __init__(self, shared: bool) -> None:
        """With `shared`, each worker counts in files, and reports the sum of all workers."""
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

    def count(self, route: str, status: int, seconds: float, context: RequestContext) -> None:
        model = context.model_name
        self._requests(route, model, status).inc()
        self._seconds(route, model, status).observe(seconds)
        for name, stage in context.stages.items():
            self._stages(name, model, status).observe(stage.seconds)
        if context.warnings:
            self._warnings.labels(model).inc(context.warnings)

    def render(self, snapshot: "Snapshot") -> bytes:
        return generate_latest(self._registry) + generate_latest(snapshot)


@dataclass(frozen=True)
class Snapshot:
    """The metrics that are read from the server's state, and not counted as requests end."""

    admission: Admission
    statuses: Mapping[ServedModel, BackendStatus]
    reloads: ReloadCounts
    body_bytes: int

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
        for served, status in self.statuses.items():
            model = served.model
            depth.add_metric([model.name], self.admission.depth(served))
            limit.add_metric([model.name], self.admission.limit(served))
            about.add_metric([model.name, model.version, model.device.kind, model.precision], 1)
            steps = status.batch_sizes
            buckets = [
                (str(float(bound)), sum(count for size, count in steps.items() if size <= bound))
                for bound in BATCH_SIZES
            ]
            inputs = sum(size * count for size, count in steps.items())
            batches.add_metric([model.name], [*buckets, ("+Inf", steps.total())], inputs)
        reloads = CounterMetricFamily(
            "regard_reloads", "What reloading has done to a model.", labels=["model", "result"]
        )
        for labels, count in self.reloads.items():
            reloads.add_metric(labels, count)
        yield from (depth, limit, about, batches, reloads)
        yield GaugeMetricFamily("regard_held_bytes", "Bytes of admitted bodies.", self.body_bytes)
