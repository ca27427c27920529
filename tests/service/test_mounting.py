"""The application inside another one, and behind a proxy's prefix."""

import threading
from typing import Annotated

import httpx
import pytest
import uvicorn
from fastapi import Depends, FastAPI, Header, HTTPException

from benchmarks.load import free_port
from regard.service import create_app


async def staff_only(x_role: Annotated[str, Header()] = ""):
    if x_role != "staff":
        raise HTTPException(403, "Staff only.")


@pytest.fixture
def host(bundles, eventually):
    """Runs a program of a user's own, with plain uvicorn."""
    threads_before = set(threading.enumerate())
    ml = create_app(bundles / "vit", bundles / "t5", dependencies=[Depends(staff_only)])
    app = FastAPI(lifespan=ml.router.lifespan_context)
    app.mount("/ml", ml)
    server = uvicorn.Server(uvicorn.Config(app, port=(port := free_port()), log_config=None))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        eventually(lambda: server.started)
        with httpx.Client(base_url=f"http://127.0.0.1:{port}/ml", timeout=30) as client:
            yield client
    finally:
        server.should_exit = True
        thread.join()
    assert not [x for x in set(threading.enumerate()) - threads_before if "t5" in x.name]


def test_a_mounted_application_serves_those_whom_its_dependency_lets_in(
    host, client, photo, connect, metric, eventually
):
    text = {"q": "Good morning. The train.", "target": "de"}
    requests = [
        ("/classify", {"content": photo()}),
        ("/translate", {"json": text}),
        ("/translate", {"json": text | {"stream": True}}),
    ]
    for path, request in requests:
        assert host.post(path, **request).json() == {"error": "Staff only."}
    unsent = b"POST /ml/classify HTTP/1.1\r\nHost: x\r\nContent-Length: 9999\r\n\r\n"
    assert connect(host, unsent).recv(4096).startswith(b"HTTP/1.1 403")

    host.headers["X-Role"] = "staff"
    for path, request in requests:
        assert host.post(path, **request).content == client.post(path, **request).content
    assert host.get("/openapi.json").json()["servers"] == [{"url": "/ml"}]

    with pytest.raises(httpx.ReadTimeout):
        host.post("/translate", json=text | {"q": "Rain.\n" * 150_000}, timeout=1)
    eventually(lambda: metric(host, "regard_requests_total", status="499") == 1)
    assert metric(host, "regard_queue_depth") == 0


def test_a_root_path_works_whether_or_not_the_proxy_strips_it(nearby, photo, metric):
    client = nearby("vit", root_path="ml/").client
    for prefix in ("", "/ml"):
        assert client.post(f"{prefix}/classify", content=photo()).is_success
        assert client.get(f"{prefix}/openapi.json").json()["servers"] == [{"url": "/ml"}]
        assert client.get(f"{prefix}/v2/models/vit").is_success
    assert metric(client, "regard_requests_total", route="/classify") == 2
    assert metric(client, "regard_requests_total", route="/v2/models/{name}") == 2
