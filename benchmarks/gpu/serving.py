"""The whole server over HTTP, beside LitServe around transformers where that is installed."""

import importlib.util
import io
import json
import sys
import urllib.request
from pathlib import Path

from PIL import Image

from benchmarks import flood, load
from benchmarks.random_models import random_sentences

PEER = Path(__file__).parents[1] / "peers" / "server.py"
CLIENTS = (1, 32, 256)
# Workers, batch size and HTTP processes, for 16 cores. They are a first guess, not tuned.
PEER_SETTINGS = {"vit": (10, 16, 3), "swin": (10, 16, 3), "t5": (4, 64, 2)}


def photos(random, count=16):
    """JPEGs of an ImageNet photo's usual size, in pixels and in bytes."""
    for _ in range(count):
        grain = Image.fromarray(random.integers(0, 256, (120, 160, 3), "uint8"))
        grain.resize((500, 375)).save(file := io.BytesIO(), "JPEG", quality=88)
        yield file.getvalue()


def time_over_http(subjects, random):
    kind, toy = subjects[0].device.kind, subjects[0].toy
    files, sentences = list(photos(random)), random_sentences(512, random, 2, 4)

    def requests(name):
        if name == "t5":
            fields = ({"q": q, "source": "en", "target": "de"} for q in sentences)
            return [flood.in_json("/translate", each) for each in fields]
        return [flood.upload(f"/classify?model={name}", each) for each in files]

    def report(name, contender, server):
        flood.flood(server.url, requests(name), max(CLIENTS), 0.1 if toy else 2)  # warms it up
        runs = [flood.flood(server.url, requests(name), n, 0.3 if toy else 3) for n in CLIENTS]
        crowds = (
            f"{clients} clients {run.rate:,.0f}/s (p99 {run.percentile_ms(99):.0f} ms)"
            for clients, run in zip(CLIENTS[1:], runs[1:], strict=True)
        )
        print(f"time {name} {contender}: alone {runs[0].percentile_ms(50):.1f} ms,", *crowds)

    bundles = [each.bundle.folder for each in subjects]
    with load.serving(
        [sys.executable, "-m", "regard", "serve", *bundles, "--device", kind]
    ) as server:
        with urllib.request.urlopen(f"{server.url}/models") as models:
            held = {each["name"]: each["device_bytes"] for each in json.load(models)}
        print(f"time server: ready in {server.ready_s:.1f} s, {server.megabytes():.0f} MB")
        print(f"bytes on the device: {held}")
        for subject in subjects:
            report(subject.name, "over HTTP", server)
        if "without CUDA graphs" in server.log.read_text():
            raise RuntimeError("The server fell back to plain runs.")
    for subject in subjects if importlib.util.find_spec("litserve") else []:
        workers, batch, fronts = PEER_SETTINGS[subject.name]
        path = "/translate" if subject.name == "t5" else "/classify"
        command = [sys.executable, PEER, path, subject.checkpoint, "transformers", "--device", kind]
        command += ["--workers", workers, "--batch", batch, "--fronts", fronts]
        with load.serving(command, "/health") as server:
            report(subject.name, "LitServe + transformers", server)
