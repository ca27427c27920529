import os
import shutil
import subprocess

import httpx
import psutil
import pytest

from benchmarks.load import serving

LONG = {"q": "Rain.\n" * 150_000, "target": "de"}


def with_workers(command, *arguments):
    return serving([*command, "serve", *arguments, "--workers", 2])


def workers_of(server):
    return [each for each in server.process.children() if "spawn_main" in str(each.cmdline())]


@pytest.fixture(scope="module")
def several(bundles, command):
    with with_workers(command, bundles / "vit", bundles / "t5", "--max-queue", 8) as server:
        yield server


@pytest.fixture
def each_worker(several):
    """Clients that are each connected to another worker."""
    clients = []
    for paused in workers_of(several):
        paused.suspend()
        clients.append(httpx.Client(base_url=several.url, timeout=60))
        clients[-1].get("/healthz")
        paused.resume()
    assert len(clients) == 2
    yield clients
    for client in clients:
        client.close()


def test_workers_answer_as_one_process_does(each_worker, client, photo):
    text = {"q": "Good <b>morning</b>. The train.", "target": "de", "format": "html"}
    requests = [
        ("/classify", {"content": photo()}),
        ("/classify", {"content": photo(size=(2000, 1000))}),
        ("/classify", {"content": photo(size=(2000, 1000))[:-999]}),
        ("/attention/image?format=png", {"content": photo(size=(2000, 1000))}),
        ("/translate", {"json": text | {"alternatives": 2}}),
        ("/attention/text", {"json": text}),
    ]
    for worker in each_worker:
        for path, request in requests:
            assert worker.post(path, **request).content == client.post(path, **request).content


def test_workers_share_their_metrics(each_worker, metric, eventually):
    before = metric(each_worker[0], "regard_requests_total", route="/languages")
    for worker in each_worker:
        worker.get("/languages")
    for worker in each_worker:
        eventually(
            lambda x=worker: metric(x, "regard_requests_total", route="/languages") == before + 2
        )


def test_workers_share_a_queue_which_a_disconnect_leaves(
    each_worker, background, metric, eventually
):
    first, second = each_worker
    long = background(first.post, "/translate", json=LONG, timeout=4)
    eventually(lambda: metric(second, "regard_queue_depth", model="t5"))
    assert second.post("/translate?q=a&target=de").status_code == 429
    assert isinstance(long.exception(), httpx.ReadTimeout)
    eventually(lambda: second.post("/translate?q=a&target=de").is_success)


def test_sigterm_drains_every_worker(bundles, command, background, metric, eventually):
    with (
        with_workers(command, bundles / "t5") as server,
        httpx.Client(base_url=server.url) as client,
    ):
        text, workers = {"q": "Rain.\n" * 400, "target": "de"}, workers_of(server)
        long = background(client.post, "/translate", json=text, timeout=60)
        eventually(lambda: metric(client, "regard_queue_depth"))
        server.process.terminate()
        assert long.result().is_success
        assert server.process.wait(20) == 0
        assert not any(each.is_running() for each in workers)


def test_a_dead_worker_ends_the_server(bundles, command):
    with with_workers(command, bundles / "vit") as server:
        workers_of(server)[0].kill()
        assert server.process.wait(20) == 1
        assert "A worker process stopped" in server.log.read_text()


def test_workers_do_not_outlive_their_owner(bundles, command, eventually, tmp_path):
    arguments = [*command, "serve", bundles / "vit", "--workers", 2]
    with serving(arguments, env=os.environ | {"TMPDIR": str(tmp_path)}) as server:
        workers = workers_of(server)
        server.process.kill()
        eventually(
            lambda: not any(x.is_running() and x.status() != psutil.STATUS_ZOMBIE for x in workers)
        )


def test_a_model_that_fails_to_load_stops_the_workers(bundles, command, tmp_path):
    (shutil.copytree(bundles / "vit", tmp_path / "vit") / "golden.npz").unlink()
    arguments = [*command, "serve", tmp_path, "--port", "0", "--workers", "2"]
    ended = subprocess.run(arguments, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1
    [line] = ended.stderr.splitlines()
    assert "golden.npz is missing" in line
