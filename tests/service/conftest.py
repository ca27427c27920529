import asyncio
import contextlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from regard import catalog
from regard.runtime.decoding.engine import SentenceEngine
from regard.runtime.devices.device import find_device
from regard.runtime.lanes import start_backend
from regard.service.context import Context
from regard.service.process.server import Plan, Server
from regard.settings import ServerSettings


@dataclass
class Nearby:
    """A real server on a thread of the test's process, so that faults can be planted in it."""

    client: httpx.Client
    context: Context

    def depth(self, model):
        return self.context.admission.depth(model)


@pytest.fixture
def nearby(bundles, eventually):
    with contextlib.ExitStack() as stack:

        def start(*names, **options):
            settings, device = ServerSettings(**options), find_device("cpu", 1)
            entries = catalog.resolve([str(bundles / name) for name in names]) if names else []
            backends = [start_backend(each.name, each.bundle, settings, device) for each in entries]
            listener = socket.create_server(("127.0.0.1", 0))
            for backend in backends:
                stack.callback(backend.close)

            async def connect():
                return backends or await asyncio.Future()  # with no models, it loads for ever

            server = Server(Plan.of(settings, entries, listener, workers=1), connect)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            eventually(lambda: server.context.registry.loaded or not names)
            client = stack.enter_context(httpx.Client(base_url=url, timeout=30))
            return Nearby(client, server.context)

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
