"""Holds the default models' server to its promises under overload, big inputs and restarts.

`python -m benchmarks.stress --data DIR [TRIAL...]` exits with 1 if a bound is missed.
"""

import argparse
import asyncio
import contextlib
import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import aiohttp

from benchmarks import data, hostile, load
from benchmarks.largest import largest_pictures
from benchmarks.reloading import replace_under_load
from benchmarks.rollout import replace_replicas
from regard import catalog

SERVE = [sys.executable, "-m", "regard", "serve"]
CROWD, CROWD_S = 900, 30
SOAK, WARM_UP = 20_000, 3000


def judge(what, value, bound, at_least=False):
    passed = value >= bound if at_least else value <= bound
    print(f"{'ok  ' if passed else 'MISS'} {what}: {value:.4g} (bound {bound:g})", flush=True)
    return passed


def text(q, **fields):
    return "/translate", {"json": {"q": q, "source": "en", "target": "de", **fields}}


def session_for(server):
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=1200)
    return aiohttp.ClientSession(server.url, connector=connector, timeout=timeout)


async def post(session, request):
    """The response, and the seconds that it took."""
    sent = time.perf_counter()
    async with session.post(request[0], **request[1]) as response:
        await response.read()
    return response, time.perf_counter() - sent


@contextlib.asynccontextmanager
async def probing(server):
    """Collects the seconds that a probe takes on a new connection, as curl times it."""
    curl = ["curl", "-fso", os.devnull, "-w", "%{time_total}", f"{server.url}/readyz"]
    times = []

    async def probe():
        while True:
            times.append(float(await asyncio.to_thread(subprocess.check_output, curl)))
            await asyncio.sleep(0.2)

    async with asyncio.TaskGroup() as group:
        prober = group.create_task(probe())
        yield times
        prober.cancel()


async def keep_sending(session, requests, clients, duration_s):
    """Honours Retry-After. Gives the statuses, the slowest answer and the rate of 200s."""
    statuses, times, in_time = Counter(), [], []
    endless, end = itertools.cycle(requests), time.perf_counter() + duration_s

    async def client():
        while time.perf_counter() < end:
            response, seconds = await post(session, next(endless))
            statuses[response.status] += 1
            times.append(seconds)
            in_time.append(response.ok and time.perf_counter() < end)
            await asyncio.sleep(int(response.headers.get("Retry-After", 0)))

    await asyncio.gather(*(client() for _ in range(clients)))
    return statuses, max(times), sum(in_time) / duration_s


async def overload(server, session, photos, lines):
    works = {
        model: [(f"/classify?model={model}", {"data": each}) for each in photos]
        for model in ("vit", "swin")
    } | {"t5": list(map(text, lines))}
    works["all three"] = [each for turn in zip(*works.values(), strict=False) for each in turn]
    for name, requests in works.items():
        _, _, calm = await keep_sending(session, requests, 32, CROWD_S / 2)
        before = server.megabytes()
        with load.memory_samples(server) as memory:
            async with probing(server) as probes:
                statuses, slowest, rate = await keep_sending(session, requests, CROWD, CROWD_S)
        print(f"{name}: {dict(statuses)}, {rate:.1f}/s against a calm {calm:.1f}/s")
        yield judge("other statuses", statuses.total() - statuses[200] - statuses[429], 0)
        yield judge("slowest answer, s", slowest, 15)
        yield judge("share of the calm rate", rate / calm, 0.7, at_least=True)
        yield judge("slowest probe, s", max(probes), 1)
        yield judge("memory growth, MB", max(memory) - before, 400)


async def fairness(server, session, photos, lines):
    batch = aiohttp.FormData(
        [("file", each) for each in (photos * 3)[:256]], default_to_multipart=True
    )
    pairs = {
        "text behind 1,500 sentences": (text(" ".join(lines[:1500])), text("Good morning to you.")),
        "picture behind 256": (
            ("/classify/batch", {"data": batch}),
            ("/classify", {"data": photos[0]}),
        ),
    }
    for name, (long, short) in pairs.items():
        running, times = asyncio.create_task(post(session, long)), []
        while not running.done():
            await asyncio.sleep(0.05)
            times.append((await post(session, short))[1])
        running.result()[0].raise_for_status()
        yield judge(f"{name}, slowest of {len(times)}, s", max(times), 1)


async def soak(server, session, photos, lines):
    chance = random.Random(0)

    def request():
        photo, line = chance.choice(photos), chance.choice(lines)
        kinds = {
            ("/classify?model=vit", "photo"): 2,
            ("/classify?model=swin", "photo"): 8,
            ("/attention/image?model=swin&format=png", "photo"): 0.3,
            ("/classify", "cut off"): 15,
            ("/classify", "noise"): 15,
            (f"/classify?model={chance.random()}", "photo"): 5,
            ("/translate", "line"): 8,
            ("/translate", "words"): 20,
            ("/translate?target=de&stream=true", "words"): 5,
            ("/attention/text", "line"): 0.3,
            ("/translate", "noise"): 10,
            ("/detect", "line"): 10,
        }
        [(path, body)] = chance.choices(list(kinds), kinds.values())
        return path, {
            "photo": {"data": photo},
            "cut off": {"data": photo[: len(photo) // 2]},
            "noise": {"data": chance.randbytes(5000)},
            "line": text(line)[1],
            "words": text(" ".join(line.split()[:3]))[1],
        }[body]

    async def client(turns):
        for _ in turns:
            patience_s = chance.uniform(0.001, 0.05) if chance.random() < 0.1 else None
            try:
                response, _ = await asyncio.wait_for(post(session, request()), patience_s)
                statuses[response.status] += 1
            except TimeoutError:
                statuses[499] += 1

    statuses, megabytes = Counter(), []
    for count in (WARM_UP, SOAK):
        turns = iter(range(count))
        await asyncio.gather(*(client(turns) for _ in range(16)))
        megabytes.append(server.megabytes())
    print(f"{dict(statuses)}, {megabytes[0]:.0f} MB after warming up")
    yield judge("server errors", sum(n for status, n in statuses.items() if status >= 500), 0)
    yield judge(f"memory growth over {SOAK} requests, MB", megabytes[1] - megabytes[0], 50)


async def load_attention_graphs(session, photo):
    maps = [(f"/attention/image?model={model}", {"data": photo}) for model in ("vit", "swin")]
    for request in (*maps, ("/attention/text", text("Good morning.")[1])):
        (await post(session, request))[0].raise_for_status()


async def pictures(server, session, photos, lines):
    await load_attention_graphs(session, photos[0])
    for kind, file in largest_pictures():
        await post(session, text(" ".join(lines[:100])))  # so that the decoder's cache counts too
        with load.memory_samples(server, every_s=0.05) as memory:
            request = "/classify", {"data": file}
            answers = await asyncio.gather(*(post(session, request) for _ in range(8)))
        statuses = Counter(response.status for response, _ in answers)
        print(f"{kind}: {dict(statuses)} in {max(seconds for _, seconds in answers):.1f} s")
        yield judge("other statuses", 8 - statuses[200] - statuses[429], 0)
        yield judge("peak memory, MB", max(memory), 2000)


async def texts(server, session, photos, lines):
    whole, times = " ".join(lines * 3), []
    with load.memory_samples(server) as memory:
        async with probing(server) as probes:
            for characters in (100_000, 1_000_000):
                response, seconds = await post(session, text(whole[:characters]))
                response.raise_for_status()
                times.append(seconds)
    yield judge(
        f"ten times the text, {times[1]:.0f} s against {times[0]:.0f}", times[1] / times[0], 12
    )
    yield judge("slowest probe, s", max(probes), 1)
    yield judge("peak memory, MB", max(memory), 2000)


async def small_but_costly(server, session, photos, lines):
    requests = {name: ("/classify", {"data": make()}) for name, make in hostile.PICTURES.items()}
    for name, (path, fields) in hostile.TEXTS.items():
        requests[name] = path, text(**fields)[1]
    for name, request in requests.items():
        before = server.megabytes()
        with load.memory_samples(server, every_s=0.05) as memory:
            async with probing(server) as probes:
                response, seconds = await post(session, request)
                await asyncio.sleep(0.1)
        print(f"{name}: {response.status}")
        yield judge("  server errors", int(response.status >= 500), 0)
        yield judge("  answer, s", seconds, 3)
        yield judge("  slowest probe, s", max(probes), 1)
        yield judge("  memory growth, MB", max(memory) - before, 500)


def rollout(photos, lines):
    requests = [
        each
        for photo, line in zip(photos, lines, strict=False)
        for each in (("/classify?model=swin", {"data": photo}), text(line))
    ]
    statuses = replace_replicas(SERVE, requests, clients=16)
    return [judge(f"failed of {statuses.total()}", statuses.total() - statuses[200], 0)]


def reload(photos, lines):
    """ViT-B and Swin-T take turns under one name, and so do two exports of T5-small."""
    vit, swin, t5 = (entry.bundle.folder for entry in catalog.resolve([]))
    with tempfile.TemporaryDirectory() as folder:
        other_t5 = Path(folder, "t5")
        export = [*SERVE[:-1], "export", catalog.DEFAULTS["t5"], "-o", other_t5, "--beam-size", "2"]
        subprocess.run([*export, "--precision", "int8"], check=True, capture_output=True)
        cases = {
            "classifier": ([vit, swin], [("/classify", {"content": each}) for each in photos[:8]]),
            "translator": ([t5, other_t5], list(map(text, lines[:8]))),
        }
        for (name, case), workers in itertools.product(cases.items(), (1, 2)):
            outcome = replace_under_load(*case, workers, times=20, settle_s=5)
            before, after = outcome.megabytes
            print(f"{name}, --workers {workers}: {outcome.answered} answers, {before:.0f} MB")
            yield judge("  failed", outcome.failed, 0)
            yield judge("  not of the version in their header", outcome.mismatched, 0)
            yield judge("  memory growth over 20 reloads, MB", after - before, 50)


def on_a_server(trial):
    async def run(server, inputs):
        async with session_for(server) as session:
            return [verdict async for verdict in trial(server, session, *inputs)]

    def start(*inputs):
        with load.serving(SERVE) as server:
            return asyncio.run(run(server, inputs))

    return start


TRIALS = {
    each.__name__: on_a_server(each)
    for each in (overload, fairness, soak, pictures, texts, small_but_costly)
} | {"rollout": rollout, "reload": reload}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    data.add_data_option(parser)
    parser.add_argument("trials", nargs="*", help=f"by default all: {', '.join(TRIALS)}")
    options = parser.parse_args()
    inputs, verdicts = (data.full_size_photos(options.data), data.news(options.data)[0]), []
    for name in options.trials or TRIALS:
        print(f"\n{name}")
        verdicts += TRIALS[name](*inputs)
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
