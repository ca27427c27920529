"""Starts servers on loopback, and loads them with clients that each wait for their answer."""

import asyncio
import contextlib
import socket
import statistics
import subprocess
import tempfile
import threading
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import psutil

START_TIMEOUT_S = 600


@dataclass(frozen=True)
class Server:
    url: str
    process: psutil.Process
    ready_s: float
    log: Path

    def family(self):
        return [self.process, *self.process.children(recursive=True)]

    def megabytes(self):
        """Pages that its processes share are counted once."""
        return sum(each.memory_full_info().pss for each in self.family()) / 1e6


@dataclass(frozen=True)
class Run:
    answers: list
    latencies_s: list[float]
    duration_s: float

    @property
    def rate(self):
        return len(self.answers) / self.duration_s

    def percentile_ms(self, percent):
        cuts = statistics.quantiles(self.latencies_s, n=100, method="inclusive")
        return 1000 * cuts[percent - 1]


@contextlib.contextmanager
def serving(command, ready_path="/readyz", port=None, **options):
    """Run `command --port N` until the block ends."""
    port = port or free_port()
    url, started = f"http://127.0.0.1:{port}", time.perf_counter()
    with tempfile.NamedTemporaryFile("a+") as log:
        arguments = [*map(str, command), "--port", str(port)]
        process = psutil.Popen(arguments, stdout=log, stderr=subprocess.STDOUT, **options)
        try:
            while not _answers(url + ready_path):
                if process.poll() is not None or time.perf_counter() > started + START_TIMEOUT_S:
                    log.seek(0)
                    raise RuntimeError(f"{arguments} did not start:\n{log.read()}")
                time.sleep(0.05)
            yield Server(url, process, time.perf_counter() - started, Path(log.name))
        finally:
            _stop(process)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _answers(url):
    try:
        with urllib.request.urlopen(url, timeout=10):
            return True
    except OSError:
        return False


def _stop(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        family = [process, *process.children(recursive=True)]
        process.terminate()
        for survivor in psutil.wait_procs(family, timeout=5)[1]:
            survivor.kill()


@contextlib.contextmanager
def memory_samples(server, every_s=2):
    samples, done = [], threading.Event()

    def sample():
        while True:
            samples.append(server.megabytes())
            if done.wait(every_s):
                return

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()


def send_all(url, requests, clients):
    """POST each request once; a request is the keyword arguments of aiohttp's `post`."""
    answers, latencies = [None] * len(requests), []
    waiting = enumerate(requests)

    async def client(session):
        for index, request in waiting:
            sent = time.perf_counter()
            async with session.post(url, **request) as response:
                answers[index] = await response.json()
            latencies.append(time.perf_counter() - sent)

    async def run():
        connector = aiohttp.TCPConnector(limit=clients)
        async with aiohttp.ClientSession(connector=connector, raise_for_status=True) as session:
            started = time.perf_counter()
            await asyncio.gather(*(client(session) for _ in range(clients)))
            return Run(answers, latencies, time.perf_counter() - started)

    return asyncio.run(run())
