"""A load generator that costs far less than the server: it sends ready-made bytes."""

import asyncio
import itertools
import json
import re
import time
from urllib.parse import urlsplit

import uvloop

from benchmarks.load import Run

_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


def raw(path, body, media_type="application/octet-stream"):
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {media_type}\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def upload(path, file):
    part = b'--part\r\nContent-Disposition: form-data; name="request"; filename="a.jpg"\r\n\r\n'
    return raw(path, part + file + b"\r\n--part--\r\n", "multipart/form-data; boundary=part")


def in_json(path, fields):
    return raw(path, json.dumps(fields).encode(), "application/json")


def flood(url, requests, clients, duration_s):
    """Each client sends again as soon as it has its answer, which must be a 200."""
    address, endless, latencies = urlsplit(url), itertools.cycle(requests), []

    async def client(end):
        reader, writer = await asyncio.open_connection(address.hostname, address.port)
        while (sent := time.perf_counter()) < end:
            writer.write(next(endless))
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(_LENGTH.search(head)[1]))
            if not head.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(f"{head[:12]} {body}")
            latencies.append(time.perf_counter() - sent)
        writer.close()

    async def run():
        started = time.perf_counter()
        await asyncio.gather(*(client(started + duration_s) for _ in range(clients)))
        return Run([None] * len(latencies), latencies, time.perf_counter() - started)

    return uvloop.run(run())
