"""Replaces two replicas behind HAProxy, one after the other, while clients keep sending."""

import asyncio
import contextlib
import itertools
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import aiohttp

from benchmarks import load

# With no retries, any request that a replica loses or refuses shows.
HAPROXY = """
defaults
  mode http
  retries 0
  timeout connect 5s
  timeout client 60s
  timeout server 60s
listen regard
  bind 127.0.0.1:{port}
  balance roundrobin
  option httpchk GET /readyz
  timeout check 5s
  default-server check inter 250ms fall 1 rise 1
  server first 127.0.0.1:{first}
  server second 127.0.0.1:{second}
"""
SETTLE_S = 2.5


def replace_replicas(command, requests, clients):
    """Count the statuses. A request is a path and the keyword arguments of aiohttp's `post`."""
    with contextlib.ExitStack() as stack:
        replicas = [stack.enter_context(load.serving(command)) for _ in range(2)]
        ports = [int(each.url.rpartition(":")[2]) for each in replicas]
        url = stack.enter_context(_proxy(*ports))

        def replace_each():
            for replica, port in zip(replicas, ports, strict=True):
                time.sleep(SETTLE_S)
                replica.process.terminate()
                replica.process.wait(60)
                stack.enter_context(load.serving(command, port=port))
            time.sleep(SETTLE_S)

        return asyncio.run(_send_during(replace_each, url, requests, clients))


@contextlib.contextmanager
def _proxy(first, second):
    port = load.free_port()
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "haproxy.cfg")
        config.write_text(HAPROXY.format(first=first, second=second, port=port))
        with subprocess.Popen(["haproxy", "-q", "-db", "-f", config]) as proxy:
            try:
                time.sleep(1)
                yield f"http://127.0.0.1:{port}"
            finally:
                proxy.terminate()


async def _send_during(action, url, requests, clients):
    statuses, endless = Counter(), itertools.cycle(requests)
    acting = asyncio.create_task(asyncio.to_thread(action))

    async def client(session):
        while not acting.done():
            path, request = next(endless)
            async with session.post(url + path, **request) as response:
                await response.read()
                statuses[response.status] += 1

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(acting, *(client(session) for _ in range(clients)))
    return statuses
