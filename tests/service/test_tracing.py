import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.load import free_port, serving

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
TRACED = {"traceparent": f"00-{TRACE}-{CALLER}-01", "baggage": "user=private"}


class Receiver(BaseHTTPRequestHandler):
    """The receiving half of OTLP over HTTP."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.received.append((self.path, body))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.received, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def spans_in(collector):
    exports = [ExportTraceServiceRequest.FromString(body) for _, body in collector.received]
    scopes = [x for each in exports for spans in each.resource_spans for x in spans.scope_spans]
    return [span for scope in scopes for span in scope.spans]


@pytest.mark.parametrize("workers", [1, 2])
def test_spans_continue_the_callers_trace_and_hold_nothing_private(
    bundles, command, collector, photo, workers
):
    options = ["--otlp-endpoint", collector.url, "--api-key", "private", "--workers", workers]
    with serving([*command, "serve", bundles / "vit", bundles / "t5", *options]) as server:
        url = f"{server.url}/translate?q=private&target=de&api_key=private"
        assert httpx.post(url, headers=TRACED).is_success
        httpx.post(f"{server.url}/classify?api_key=private", files={"file": ("private", photo())})
        httpx.post(f"{server.url}/classify?api_key=private&model=private")
        httpx.post(f"{server.url}/private")
        httpx.post(url, headers={"traceparent": f"00-{'1' * 32}-{CALLER}-00"})  # not sampled
    assert {path for path, _ in collector.received} == {"/v1/traces"}
    assert not any(b"private" in body for _, body in collector.received)

    spans = spans_in(collector)
    requests = [each for each in spans if each.name.startswith("POST")]
    assert sorted(x.name for x in requests) == ["POST", *["POST /classify"] * 2, "POST /translate"]
    [request] = [each for each in requests if each.trace_id.hex() == TRACE]
    assert request.parent_span_id.hex() == CALLER
    assert {x.key: x.value.string_value for x in request.attributes}["regard.model"] == "t5"
    stages = [each for each in spans if each.parent_span_id == request.span_id]
    assert [each.name for each in stages] == ["read", "prepare", "queue", "model"]
    for each in stages:
        assert request.start_time_unix_nano <= each.start_time_unix_nano
        assert each.start_time_unix_nano <= each.end_time_unix_nano <= request.end_time_unix_nano


def test_nothing_is_sent_without_the_flag(bundles, command, collector, photo):
    named = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "FASTAPI_OTEL_AUTO_CONFIGURE": "true"}
    with serving([*command, "serve", bundles / "vit"], env=os.environ | named) as server:
        assert httpx.post(f"{server.url}/classify", content=photo(), headers=TRACED).is_success
    assert collector.received == []


def test_a_collector_that_is_down_harms_no_request_and_no_exit(bundles, command, photo):
    options = ["--otlp-endpoint", f"http://127.0.0.1:{free_port()}"]
    with serving([*command, "serve", bundles / "vit", *options]) as server:
        assert httpx.post(f"{server.url}/classify", content=photo()).is_success
        server.process.terminate()
        assert server.process.wait(20) == 0
