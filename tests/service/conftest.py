import asyncio
import contextlib
import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from regard.runtime.decoding.engine import SentenceEngine
from regard.runtime.devices.device import find_device
from regard.service.core.counters import SharedCounters
from regard.service.core.manager import ModelManager
from regard.service.server.http_server import HttpServer
from regard.service.state import Service
from regard.settings import ServerSettings


@dataclass
class Nearby:
    """A real server on a thread of the test's process, so that faults can be planted in it."""

    client: httpx.Client
    service: Service
    reload: Callable[[], None] | None = None
    """Returns once the reload has ended."""

    def depth(self, model):
        return self.service.admission.depth(self.service.registry.named(model))

    @property
    def requests(self):
        return self.service.budget.requests + self.service.unproven_budget.requests


@pytest.fixture
def nearby(bundles, eventually):
    with contextlib.ExitStack() as stack:

        def start(*names, **options):
            settings = ServerSettings(models=[str(bundles / name) for name in names], **options)
            service = Service(settings, SharedCounters())
            listener = socket.create_server(("127.0.0.1", 0))
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            running = Nearby(httpx.Client(base_url=url, timeout=30), service)

            async def supply_models():
                if not names:
                    await asyncio.Future()  # with no models, it loads for ever
                manager = ModelManager(settings, find_device("cpu", 1))
                manager.serve_in(service.registry)
                loop, reload = asyncio.get_running_loop(), manager.repository.reload
                running.reload = lambda: asyncio.run_coroutine_threadsafe(reload(), loop).result(30)
                async with manager.running():
                    await asyncio.Future()

            server = HttpServer(service, supply_models)
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            stack.enter_context(running.client)
            eventually(lambda: service.registry.is_ready or not names)
            return running

        yield start


@pytest.fixture
def decoder_may_step(nearby, monkeypatch):
    """An event without which no decoder takes a step."""
    allowed, advance = threading.Event(), SentenceEngine.advance
    monkeypatch.setattr(SentenceEngine, "advance", lambda *x: allowed.wait(30) and advance(*x))
    yield allowed
    allowed.set()


@pytest.fixture
def background():
    pool = ThreadPoolExecutor(16)
    yield pool.submit
    pool.shutdown(wait=False)


@pytest.fixture
def connect():
    """Opens a bare socket to a client's server, and sends some bytes."""
    with contextlib.ExitStack() as stack:

        def send(client, data):
            address = client.base_url.host, client.base_url.port
            connection = stack.enter_context(socket.create_connection(address, timeout=20))
            connection.sendall(data)
            return connection

        yield send


@pytest.fixture(scope="session")
def metric():
    """The sum of a server's samples that have this name and these labels."""

    def read(client, name, **labels):
        families = text_string_to_metric_families(client.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            x.value for x in samples if x.name == name and labels.items() <= x.labels.items()
        )

    return read
