"""Stopping at a bad moment: with work under way, or during the first export."""

import os
import signal
import subprocess

import httpx
import psutil
import pytest

from benchmarks.load import serving

LONG = {"q": "Rain.\n" * 150_000, "target": "de"}


def is_running(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("twice", [False, True], ids=["drain times out", "second Ctrl-C"])
def test_unfinished_work_gets_its_error_and_the_exit_is_clean(
    bundles, command, background, eventually, metric, workers, twice
):
    options = ["--workers", workers, "--drain-timeout-s", 300 if twice else 0]
    with (
        serving([*command, "serve", bundles / "t5", *options]) as server,
        httpx.Client(base_url=server.url, timeout=60) as client,
    ):
        whole = background(client.post, "/translate", json=LONG)
        with client.stream("POST", "/translate", json=LONG | {"stream": True}) as stream:
            lines = background(list, stream.iter_lines())
            eventually(lambda: metric(client, "regard_queue_depth") == 16)
            server.process.send_signal(signal.SIGINT)
            if twice:
                eventually(lambda: not any(map(is_listening, server.family())))
                server.process.send_signal(signal.SIGINT)
            *_, kind, data, _ = lines.result()
        assert (kind, "shut down" in data) == ("event: error", True)
        assert whole.result().status_code == 503
        assert server.process.wait(20) == 0
        assert "traceback" not in server.log.read_text().lower()


def is_listening(process):
    return any(each.status == psutil.CONN_LISTEN for each in process.net_connections())


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 0), (signal.SIGKILL, -9)])
def test_the_first_export_stops_with_its_server_and_the_next_start_works(
    checkpoints, command, eventually, tmp_path, number, status
):
    arguments = [*command, "serve", checkpoints / "swin"]
    environment = os.environ | {"REGARD_CACHE_DIR": str(tmp_path)}
    first = psutil.Popen([*arguments, "--port", "0"], env=environment, stderr=subprocess.DEVNULL)
    try:
        eventually(lambda: any(tmp_path.glob(".*.new")), timeout_s=60)
        [export] = first.children()
        first.send_signal(number)
        assert first.wait(20) == status
    finally:
        if first.poll() is None:
            first.kill()
    eventually(lambda: not is_running(export))
    assert not any(tmp_path.glob("*/manifest.json"))
    with serving(arguments, env=environment) as server:
        assert httpx.get(f"{server.url}/models").json()[0]["name"] == "swin"
    assert not any(tmp_path.glob(".*.new"))
