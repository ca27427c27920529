"""Replaces a served model again and again under load, and checks every answer."""

import itertools
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import httpx

from benchmarks.load import serving
from regard.bundle import Bundle

CLIENTS = 8
RELOAD_TIMEOUT_S = 120


@dataclass(frozen=True)
class Outcome:
    answered: int
    failed: int
    mismatched: int
    """Answers that are not those of the version in their header."""
    megabytes: tuple[float, float]
    """Before and after, each under load with the first version alone in memory."""


def replace_under_load(versions, requests, workers, times, settle_s=0):
    """Swap two bundles an even number of times. A request is a path and httpx's keywords."""
    serve = [sys.executable, "-m", "regard", "serve", "--drain-delay-s", 0, "--workers", workers]
    expected = _answers_of(versions, requests, serve)
    verdicts, done = Counter(), threading.Event()

    def keep_sending(client):
        for index, (path, request) in itertools.cycle(enumerate(requests)):
            if done.is_set():
                return
            response = client.post(path, **request)
            version = response.headers.get("Regard-Model", "").partition("@")[2]
            is_right = response.content == expected.get((version, index))
            verdicts[response.is_success, is_right] += 1

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(CLIENTS) as pool:
        served = shutil.copytree(versions[0], Path(folder, "model"))
        with serving([*serve, served]) as server, _client(server) as client:
            senders = [pool.submit(keep_sending, client) for _ in range(CLIENTS)]
            try:
                time.sleep(settle_s)
                before = server.megabytes()
                for turn in range(1, times + 1):
                    _replace(served, versions[turn % 2], server, client)
                time.sleep(settle_s)
                after = server.megabytes()
            finally:
                done.set()
            for sender in senders:
                sender.result()
    failed = verdicts[False, False]
    return Outcome(verdicts.total(), failed, verdicts[True, False], (before, after))


def _client(server):
    return httpx.Client(base_url=server.url, timeout=RELOAD_TIMEOUT_S)


def _answers_of(versions, requests, serve):
    """Ask a server that never reloads what each version answers to each request."""
    named = [f"{Bundle.open(each).version}={each}" for each in versions]
    with serving([*serve, *named]) as server, _client(server) as client:
        return {
            (version, index): client.post(f"{path}?model={version}", **request).content
            for version in (each.partition("=")[0] for each in named)
            for index, (path, request) in enumerate(requests)
        }


def _replace(served, bundle, server, client):
    shutil.rmtree(served)
    version = Bundle.open(shutil.copytree(bundle, served)).version
    server.process.send_signal(signal.SIGHUP)
    deadline = time.monotonic() + RELOAD_TIMEOUT_S
    while client.get("/models").json()[0]["version"] != version:
        if time.monotonic() > deadline:
            raise TimeoutError(
                f"Version {version} was not loaded:\n{server.log.read_text()[-999:]}"
            )
        time.sleep(0.02)
    client.get("/readyz").raise_for_status()
