"""OpenTelemetry spans for a request and its stages.

They are made from the request's context once it has ended, and so hold nothing that a client
sent but the trace's and the request's ids.
"""

import threading
import time
from collections.abc import Mapping
from importlib.metadata import version
from urllib.parse import urlsplit

from opentelemetry.context import Context
from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from regard.runtime.scheduling.context import RequestContext

TRACES_PATH = "/v1/traces"
FLUSH_S = 2
# A request has five spans.
MAX_QUEUED_SPANS = 20_000


class Tracer:
    def __init__(self, endpoint: str) -> None:
        # These take a fifth of a second to import, which a server with no tracing is spared.
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        if not urlsplit(endpoint).path.endswith(TRACES_PATH):
            endpoint = endpoint.rstrip("/") + TRACES_PATH
        own = Resource.create({"service.name": "regard", "service.version": version("regard")})
        resource = own.merge(OTELResourceDetector().detect())  # OTEL_SERVICE_NAME comes first
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        exporter = OTLPSpanExporter(endpoint)
        self._provider.add_span_processor(BatchSpanProcessor(exporter, MAX_QUEUED_SPANS))
        self._tracer = self._provider.get_tracer("regard")

    def record(
        self,
        context: RequestContext,
        method: str,
        route: str,
        status: int,
        headers: Mapping[str, str],
    ) -> None:
        now_ns, now = time.time_ns(), time.monotonic()

        def in_nanoseconds(moment: float) -> int:
            return now_ns - int(1e9 * (now - moment))

        attributes: dict[str, str | int] = {
            "http.request.method": method,
            "http.route": route,
            "http.response.status_code": status,
            "regard.request_id": context.id,
            "regard.model": context.model_name,
            "regard.model_version": context.model_version,
        }
        span = self._tracer.start_span(
            f"{method} {route}".strip(),
            TraceContextTextMapPropagator().extract(headers, Context()),
            SpanKind.SERVER,
            {name: value for name, value in attributes.items() if value},
            start_time=in_nanoseconds(context.started_at),
        )
        if status >= 500:
            span.set_status(StatusCode.ERROR)
        parent = set_span_in_context(span, Context())
        for name, stage in context.stages.items():
            busy = {"regard.busy_ms": 1000 * stage.seconds}
            started_ns = in_nanoseconds(stage.started_at)
            child = self._tracer.start_span(name, parent, attributes=busy, start_time=started_ns)
            child.end(in_nanoseconds(stage.ended_at))
        span.end(now_ns)

    def close(self) -> None:
        """Send what is left. A collector that does not answer must not hold up the exit."""
        closing = threading.Thread(target=self._provider.shutdown, daemon=True)
        closing.start()
        closing.join(FLUSH_S)
