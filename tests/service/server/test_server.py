import json
import shutil

import httpx
import pytest

from benchmarks.load import serving
from benchmarks.rollout import replace_replicas

TEXT = {"q": "Good morning to you. The train. A book of the town. Read it.", "target": "de"}
BEARER = {"Authorization": "Bearer secret"}
ORIGIN = {"Origin": "https://shop.example"}


@pytest.fixture(scope="module")
def strict_server(bundles, command):
    options = ["--api-key", "secret", "--max-body-bytes", 50_000]
    options += ["--cors-origins", "https://shop.example/"]
    with serving([*command, "serve", bundles, *options]) as server:
        yield server


@pytest.fixture(scope="module")
def strict(strict_server):
    with httpx.Client(base_url=strict_server.url, timeout=60) as client:
        yield client


def test_every_route_that_takes_a_body_needs_the_key(strict):
    version = strict.get("/v2/models/vit").json()["versions"][0]
    paths = [
        path
        for path, verbs in strict.get("/openapi.json").json()["paths"].items()
        if "post" in verbs and "requestBody" in verbs["post"]
    ]
    assert len(paths) == 10
    for path in (each.format(name="vit", version=version) for each in paths):
        assert strict.post(path).status_code == 401
        assert strict.post(path, headers={"Authorization": "Bearer guess"}).status_code == 403
        assert strict.post(path, headers=BEARER).status_code == 400


def test_the_key_may_be_a_field(strict):
    assert strict.post(
        "/translate", data={"q": "a", "target": "de", "api_key": "secret"}
    ).is_success


def test_bundles_from_one_folder_have_no_order(strict, photo):
    response = strict.post("/classify", content=photo(), headers=BEARER)
    assert "set model to one of swin, vit" in response.json()["error"]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_past_the_limit_is_refused(strict, chunked):
    content = iter([bytes(10_000)] * 6) if chunked else bytes(60_000)
    response = strict.post("/classify", content=content, headers=BEARER)
    assert (response.status_code, "50000 bytes" in response.json()["error"]) == (413, True)


def test_only_the_given_origins_may_call_from_a_page(client, strict):
    allowed = "Access-Control-Allow-Origin"
    assert allowed not in client.get("/models", headers=ORIGIN).headers
    assert allowed not in strict.get("/models", headers={"Origin": "https://x.example"}).headers
    assert strict.post("/translate", headers=ORIGIN).headers[allowed] == ORIGIN["Origin"]
    asked = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    assert strict.options("/translate", headers=ORIGIN | asked).is_success


def test_the_log_is_json_and_holds_no_key_text_or_path(strict, strict_server, eventually):
    broken = b'--x\r\nContent-Disposition: form-data; name="q"\r\nprivate\r\n\r\n--x--'
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    strict.post("/translate?q=private&target=de&api_key=secret&model=private")
    strict.post("/private", headers={"X-Request-Id": 'private"'})
    strict.post("/translate", content=broken, headers=BEARER | form)
    strict.post("/translate?q=private&target=de", headers=BEARER | {"X-Request-Id": "from-proxy"})
    eventually(lambda: "from-proxy" in strict_server.log.read_text())
    log = strict_server.log.read_text()
    assert "private" not in log
    assert "secret" not in log
    *_, last = map(json.loads, log.splitlines())
    expected = {"request_id": "from-proxy", "route": "/translate", "model": "t5", "status": 200}
    assert expected.items() <= last.items()


def test_metrics_count_requests_stages_batches_and_warnings(nearby, photo, metric, eventually):
    client = nearby("vit", "t5").client
    response = client.post("/classify", content=photo())
    stages = [each.partition(";dur=")[0] for each in response.headers["Server-Timing"].split(", ")]
    assert stages == ["read", "prepare", "queue", "model", "total"]
    warnings = client.post("/translate", json=TEXT).json()["warnings"]
    for n in range(3):
        client.post(f"/classify?model=unknown{n}")
        client.get(f"/unknown{n}")
    assert "unknown" not in client.get("/metrics").text
    served = {"model": "vit", "status": "200"}
    assert metric(client, "regard_requests_total", route="/classify", **served) == 1
    assert metric(client, "regard_requests_total", status="404") == 6
    assert metric(client, "regard_request_seconds_count", **served) == 1
    assert metric(client, "regard_stage_seconds_count", **served) == 4
    assert metric(client, "regard_batch_size_bucket", model="vit", le="1.0") == 1
    assert metric(client, "regard_translation_warnings_total") == len(warnings)


def test_sigterm_fails_readiness_finishes_the_work_and_exits(
    bundles, command, background, eventually, metric
):
    with (
        serving([*command, "serve", bundles / "t5", "--drain-delay-s", 1]) as server,
        httpx.Client(base_url=server.url, timeout=60) as client,
    ):
        long = background(client.post, "/translate", json={"q": "Rain.\n" * 600, "target": "de"})
        eventually(lambda: metric(client, "regard_queue_depth"))
        server.process.terminate()
        eventually(lambda: client.get("/readyz").status_code == 503)
        assert client.get("/healthz").is_success
        assert long.result().json()["translatedText"].count("\n") == 600
        assert server.process.wait(20) == 0


def test_work_that_outlasts_the_drain_gets_503(bundles, command, background, eventually, metric):
    with (
        serving([*command, "serve", bundles / "t5", "--drain-timeout-s", 0]) as server,
        httpx.Client(base_url=server.url, timeout=60) as client,
    ):
        long = background(
            client.post, "/translate", json={"q": "Rain.\n" * 150_000, "target": "de"}
        )
        eventually(lambda: metric(client, "regard_queue_depth"))
        server.process.terminate()
        assert long.result().status_code == 503
        assert server.process.wait(20) == 0


@pytest.mark.skipif(not shutil.which("haproxy"), reason="haproxy is not installed")
def test_replicas_behind_a_proxy_are_replaced_with_no_failed_request(bundles, command, photo):
    requests = [("/classify", {"data": photo()}), ("/translate?q=Rain.&target=de", {})]
    replica = [*command, "serve", bundles / "vit", bundles / "t5", "--drain-delay-s", 1]
    statuses = replace_replicas(replica, requests, clients=8)
    assert list(statuses) == [200]
    assert statuses[200] > 100
