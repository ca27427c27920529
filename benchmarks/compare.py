"""Loads regard and its peers over HTTP, in turns within one run, and prints a table."""

import argparse
import contextlib
import io
import os
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp

from benchmarks import data, load
from regard.catalog import DEFAULTS

CLIENTS = 32
REQUESTS = {"vit": 128, "swin": 256, "t5": 300}
LONE_REQUESTS = 16
ACCURACY_PHOTOS = 200
CORES = len(os.sched_getaffinity(0))
# (engine, workers, batch size): the best under load of the settings in docs/performance.md.
PEERS = {
    "vit": [("openvino", CORES, 1), ("transformers", CORES, 4)],
    "swin": [("openvino", CORES, 1), ("transformers", CORES, 4)],
    "t5": [("ctranslate2", 1, 32), ("transformers", CORES, 16)],
}
REGARD = [sys.executable, "-m", "regard", "serve", "--device", "cpu"]


@dataclass
class Contender:
    name: str
    server: load.Server
    crowds: list[load.Run] = field(default_factory=list)
    alone: list[load.Run] = field(default_factory=list)
    megabytes: list[float] = field(default_factory=list)

    @property
    def rate(self):
        return statistics.median(run.rate for run in self.crowds)

    def pause(self):
        """So that a waiting server's polling takes nothing from the one being timed."""
        for process in self.server.family():
            process.suspend()

    def resume(self):
        for process in self.server.family():
            process.resume()

    @contextlib.contextmanager
    def turn(self):
        self.resume()
        yield self.server.url
        self.pause()


def uploads(photos):
    return [{"data": aiohttp.FormData({"request": io.BytesIO(photo)})} for photo in photos]


def requests_for(model, count, folder):
    if model == "t5":
        return [
            {"json": {"q": line, "source": "en", "target": "de"}}
            for line in data.news(folder)[0][::10][:count]
        ]
    photos = data.full_size_photos(folder)
    return uploads(photos[index % len(photos)] for index in range(count))


def path_of(model):
    return "/translate" if model == "t5" else "/classify"


def serving_peer(python, model, engine, workers, batch):
    script = Path(__file__).resolve().parent / "peers" / "server.py"
    command = [python, script, path_of(model), DEFAULTS[model], engine]
    command += ["--workers", workers, "--batch", batch]
    return load.serving(command, "/health", cwd=python.parents[1])


def quality(model, contender, folder):
    if model == "t5":
        translations = [answer["translatedText"] for answer in contender.crowds[0].answers]
        references = data.news(folder)[1][::10][: len(translations)]
        return f"BLEU {data.bleu(translations, references):.1f}"
    photos, labels = (each[:ACCURACY_PHOTOS] for each in data.labelled_photos(folder))
    with contender.turn() as url:
        answers = load.send_all(f"{url}/classify", uploads(photos), CLIENTS).answers
    return f"{data.share_equal([answer[0]['index'] for answer in answers], labels):.1f}%"


def compare(model, options):
    def send(url, count, clients):
        return load.send_all(
            url + path_of(model), requests_for(model, count, options.data), clients
        )

    servers = {"regard": load.serving([*REGARD, model])}
    for engine, *settings in PEERS[model]:
        servers[f"LitServe + {engine}"] = serving_peer(options.peers, model, engine, *settings)
    with contextlib.ExitStack() as stack:
        contenders = []
        for name, serving in servers.items():
            contenders.append(contender := Contender(name, stack.enter_context(serving)))
            stack.callback(contender.resume)
            with contender.turn() as url:
                send(url, LONE_REQUESTS, CLIENTS)  # warms it up
        for contender in contenders * options.rounds:
            with contender.turn() as url, load.memory_samples(contender.server) as megabytes:
                contender.crowds.append(send(url, REQUESTS[model], CLIENTS))
                contender.alone.append(send(url, LONE_REQUESTS, 1))
            contender.megabytes += megabytes
        for each in contenders:
            p50, p99, alone = (
                statistics.median(run.percentile_ms(percent) for run in runs)
                for runs, percent in ((each.crowds, 50), (each.crowds, 99), (each.alone, 50))
            )
            print(
                f"| {model} | {each.name} | {each.rate:.1f} "
                f"| {contenders[0].rate / each.rate:.2f}x "
                f"| {p50:.0f} | {p99:.0f} | {alone:.0f} | {max(each.megabytes):.0f} "
                f"| {quality(model, each, options.data)} |",
                flush=True,
            )


def all_three_at_once(folder):
    def send(model):
        url = f"{server.url}{path_of(model)}?model={model}"
        return load.send_all(url, requests_for(model, REQUESTS[model], folder), CLIENTS)

    with load.serving(REGARD) as server, load.memory_samples(server) as megabytes:
        with ThreadPoolExecutor(len(DEFAULTS)) as pool:
            list(pool.map(send, DEFAULTS))
        print(
            f"\nregard with all three: ready in {server.ready_s:.1f} s, "
            f"at most {max(megabytes):.0f} MB with {CLIENTS} clients on each"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    data.add_data_option(parser)
    parser.add_argument("models", nargs="*", default=list(DEFAULTS))
    parser.add_argument("--peers", type=lambda x: Path(x).absolute(), required=True, help="python")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    columns = ["Model", "Server", "Requests/s", "regard's lead", "p50 ms", "p99 ms", "Alone ms"]
    columns += ["Peak MB", "Quality"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for model in options.models:
        compare(model, options)
    all_three_at_once(options.data)


if __name__ == "__main__":
    main()
