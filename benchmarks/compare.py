"""Loads regard and its peers over HTTP, in turns within one run, and prints tables."""

import argparse
import contextlib
import io
import itertools
import os
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp

from benchmarks import data, load
from benchmarks.plot import plot_latency
from benchmarks.whole_file import compare_on_a_file
from regard.catalog import DEFAULTS

PARTS = ("crowd", "alone", "file")
CLIENTS = 32
REQUESTS = {"vit": 192, "swin": 400, "t5": 600}
LONE_REQUESTS = 24
# For the plot, between one client and all.
SOME_CLIENTS = (2, 4, 8, 16)
BASELINE = "LitServe + transformers"
CORES = len(os.sched_getaffinity(0))
# (engine, workers, batch size): the best under load of the settings in docs/performance.md.
# The first of each is the best peer that keeps the fidelity bounds.
PEERS = {
    "vit": [("openvino", CORES, 1), ("openvino-int8", CORES, 1), ("transformers", CORES, 4)],
    "swin": [("openvino", CORES, 1), ("openvino-int8", CORES, 1), ("transformers", CORES, 4)],
    "t5": [("ctranslate2", CORES, 16), ("transformers", CORES, 16)],
}
REGARD = [sys.executable, "-m", "regard", "serve", "--device", "cpu"]


def typical(runs):
    return sorted(runs, key=lambda run: run.rate)[len(runs) // 2]


@dataclass
class Contender:
    name: str
    server: load.Server
    crowds: list[load.Run] = field(default_factory=list)
    alone: list[load.Run] = field(default_factory=list)
    megabytes: list[float] = field(default_factory=list)

    @property
    def rate(self):
        return typical(self.crowds).rate

    @property
    def alone_ms(self):
        return statistics.median(run.percentile_ms(50) for run in self.alone)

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
            for line in data.news(folder)[0][2::5][:count]
        ]
    photos = data.full_size_photos(folder)
    return uploads(photos[index % len(photos)] for index in range(count))


def path_of(model):
    return "/translate" if model == "t5" else "/classify"


def serving_peer(options, model, engine, workers, batch):
    script = Path(__file__).resolve().parent / "peers" / "server.py"
    python = options.peers
    command = [python, script, path_of(model), DEFAULTS[model], engine]
    command += ["--workers", workers, "--batch", batch]
    command += ["--calibration", options.data.resolve() / "photos"]
    return load.serving(command, "/health", cwd=python.parents[1])


def translation_quality(contenders, folder):
    """The baseline is left out, since it translates only a part of the lines."""
    references = data.news(folder)[1][2::5][: REQUESTS["t5"]]
    for each in contenders:
        translations = [answer["translatedText"] for answer in each.crowds[0].answers]
        yield "" if each.name == BASELINE else f"BLEU {data.bleu(translations, references):.1f}"


def picture_quality(contenders, folder):
    """Accuracy, and how often the top class is the baseline's."""
    (photos, labels), tops = data.labelled_photos(folder), {}
    for each in contenders:
        with each.turn() as url:
            answers = load.send_all(f"{url}/classify", uploads(photos), CLIENTS).answers
        tops[each.name] = [answer[0]["index"] for answer in answers]
    for top in tops.values():
        yield ", ".join(f"{data.share_equal(top, x):.1f}%" for x in (labels, tops[BASELINE]))


@contextlib.contextmanager
def contending(model, peers, options):
    """regard and these peers, warm and paused, and a function that gives one of them a turn."""

    def send(contender, count, clients):
        # The baseline is several times slower, so fewer requests take it as long.
        count //= 3 if contender.name == BASELINE else 1
        requests = requests_for(model, count, options.data)
        with contender.turn() as url:
            return load.send_all(url + path_of(model), requests, clients)

    servers = {"regard": load.serving([*REGARD, model])}
    for engine, *settings in peers:
        servers[f"LitServe + {engine}"] = serving_peer(options, model, engine, *settings)
    with contextlib.ExitStack() as stack:
        contenders = []
        for name, serving in servers.items():
            contenders.append(contender := Contender(name, stack.enter_context(serving)))
            stack.callback(contender.resume)
            send(contender, CLIENTS, CLIENTS)
        yield contenders, send


def compare_alone(model, options):
    """The best peer gets the settings that suit one request: all cores, and no batching."""
    with contending(model, [(PEERS[model][0][0], 1, 1)], options) as (contenders, send):
        for contender in contenders * options.rounds:
            contender.alone.append(send(contender, 2 * LONE_REQUESTS, 1))
    ours, theirs = (each.alone_ms for each in contenders)
    print(f"| {model} | {ours:.0f} | {theirs:.0f} | {theirs / ours:.2f}x |", flush=True)


def compare_in_a_crowd(model, options):
    """Print a row for each server, and return the best two's runs from one client to all."""
    with contending(model, PEERS[model], options) as (contenders, send):
        for contender in contenders * options.rounds:
            with load.memory_samples(contender.server) as megabytes:
                contender.crowds.append(send(contender, REQUESTS[model], CLIENTS))
            contender.megabytes += megabytes
            contender.alone.append(send(contender, LONE_REQUESTS, 1))
        judge = translation_quality if model == "t5" else picture_quality
        for each, quality in zip(contenders, judge(contenders, options.data), strict=True):
            p50, p99 = (typical(each.crowds).percentile_ms(percent) for percent in (50, 99))
            print(
                f"| {model} | {each.name} | {each.rate:.1f} "
                f"| {contenders[0].rate / each.rate:.2f}x "
                f"| {p50:.0f} | {p99:.0f} | {each.alone_ms:.0f} "
                f"| {max(each.megabytes):.0f} | {quality} |",
                flush=True,
            )
        curves = {each.name: [typical(each.alone)] for each in contenders[:2]}
        for clients, each in itertools.product(SOME_CLIENTS, contenders[:2]):
            curves[each.name].append(send(each, REQUESTS[model] * (clients + 4) // 48, clients))
        return {each.name: [*curves[each.name], typical(each.crowds)] for each in contenders[:2]}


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
    parser.add_argument("--plot", type=Path, help="draw latency against throughput into this PNG")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    options = parser.parse_args()
    if "crowd" in options.only:
        columns = ["Model", "Server", "Requests/s", "regard's lead", "p50 ms", "p99 ms", "Alone ms"]
        columns += ["Peak MB", "Quality"]
        print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
        curves = {model: compare_in_a_crowd(model, options) for model in options.models}
        if options.plot:
            plot_latency(curves, options.plot)
        all_three_at_once(options.data)
    if "alone" in options.only:
        print("\n| Model | regard ms | Best peer ms | regard's lead |\n|---|---|---|---|")
        for model in options.models:
            compare_alone(model, options)
    if "file" in options.only and "t5" in options.models:
        compare_on_a_file(options)


if __name__ == "__main__":
    main()
