import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from fastapi.testclient import TestClient

from benchmarks.load import serving
from regard.service.app import create_app
from regard.service.registry import Registry
from regard.settings import ServerSettings

BEARER = {"Authorization": "Bearer secret"}


@pytest.fixture(scope="module")
def strict(bundles, command):
    options = ["--api-key", "secret", "--max-body-bytes", 50_000, "--max-queue", 1]
    with (
        serving([*command, "serve", bundles, *options]) as server,
        httpx.Client(base_url=server.url, timeout=60) as client,
    ):
        yield client


@pytest.mark.parametrize(
    "path", ["/classify", "/classify/batch", "/attention/image", "/translate", "/attention/text"]
)
def test_routes_that_run_a_model_need_the_key(strict, path):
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


def test_a_full_queue_answers_429(strict):
    together = threading.Barrier(4)

    def send(_):
        together.wait()
        return strict.post(
            "/translate", json={"q": "Rain.\n" * 400, "target": "de"}, headers=BEARER
        )

    with ThreadPoolExecutor(4) as pool:
        responses = list(pool.map(send, range(4)))
    assert {(r.status_code, r.headers.get("Retry-After")) for r in responses} == {
        (200, None),
        (429, "1"),
    }


def test_a_loading_server_is_alive_but_not_ready():
    client = TestClient(create_app(Registry(), ServerSettings()))
    assert client.get("/healthz").status_code == 200
    assert client.get("/readyz").status_code == 503
    assert client.post("/translate?q=a&target=de").status_code == 503


def test_a_fault_is_a_500_whose_id_leads_to_the_log(monkeypatch, caplog):
    monkeypatch.setattr(Registry, "models", lambda _: 1 / 0)
    response = TestClient(create_app(Registry(), ServerSettings())).get("/models")
    assert response.status_code == 500
    assert response.json()["error"].split()[-1].rstrip(".") in caplog.text
    assert "ZeroDivisionError" in caplog.text
