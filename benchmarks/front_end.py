"""The ceiling of HTTP handling and picture decoding, with a model that costs next to nothing.

With `--against COMMIT` it compares a photo's CPU time with that commit's, in alternating rounds.
"""

import argparse
import contextlib
import io
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import flood, load
from benchmarks.gpu.serving import photos
from benchmarks.random_models import save_random_model
from regard.export import export_bundle

CLIENTS, ROUNDS, ROUND_S = 32, 9, 1
COMPARED_ROUNDS, COMPARED_ROUND_S = 15, 2
NEAR_FREE = {"num_hidden_layers": 1, "hidden_size": 8, "num_attention_heads": 1}
NEAR_FREE |= {"intermediate_size": 8, "num_labels": 10}


def near_free_bundle(folder, side):
    name = f"side-{side}"
    save_random_model(folder / name, "vit", image_size=side, patch_size=side // 2, **NEAR_FREE)
    return export_bundle(folder / name, folder / "bundles" / name, precisions=[]).folder


def serving_on(bundle, cores, workers=1, **options):
    """The server gets the first cores, and the client shares one only where there is no other."""
    command = ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))]
    command += [sys.executable, "-m", "regard", "serve", bundle, "--device", "cpu"]
    return load.serving([*command, "--workers", workers, "--drain-delay-s", 0], **options)


def rates(files, *servings):
    """Each server's median, from rounds that take turns."""
    requests = [flood.raw("/classify", file) for file in files]
    with contextlib.ExitStack() as stack:
        urls = [stack.enter_context(each).url for each in servings]
        runs = [flood.flood(url, requests, CLIENTS, ROUND_S) for url in urls * ROUNDS]
    return [statistics.median(x.rate for x in runs[n :: len(urls)]) for n in range(len(urls))]


def cpu_ms(server, requests):
    """The server's CPU time for each request, over one round."""
    before = sum(server.process.cpu_times()[:2])
    run = flood.flood(server.url, requests, CLIENTS, COMPARED_ROUND_S)
    return 1000 * (sum(server.process.cpu_times()[:2]) - before) / len(run.answers)


def compare_with(commit, files, folder):
    """Each side exports the same checkpoint itself, since an older one may not read the bundle."""
    archive = subprocess.check_output(["git", "archive", commit, "regard"])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    ours, theirs = near_free_bundle(folder, 224), folder / "theirs"
    export = [sys.executable, "-m", "regard", "export", folder / "side-224", "-o", theirs]
    subprocess.run([*export, "--precision", "fp32"], cwd=folder, check=True, capture_output=True)
    requests = [flood.raw("/classify", file) for file in files]
    with serving_on(ours, 1) as now, serving_on(theirs, 1, cwd=folder) as then:
        rounds = [(cpu_ms(now, requests), cpu_ms(then, requests)) for _ in range(COMPARED_ROUNDS)]
    now_ms, then_ms = map(statistics.median, zip(*rounds, strict=True))
    low, ratio, high = statistics.quantiles(a / b for a, b in rounds)
    print(f"CPU time of a 500x375 JPEG: {now_ms:.2f} ms, and {then_ms:.2f} ms at {commit}")
    print(f"  median of the rounds' ratios: {ratio:.3f} (quartiles {low:.3f} and {high:.3f})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="COMMIT")
    files = list(photos(np.random.default_rng(0)))
    if commit := parser.parse_args().against:
        with tempfile.TemporaryDirectory() as folder:
            compare_with(commit, files, Path(folder))
        return
    Image.open(io.BytesIO(files[0])).resize((16, 16)).save(thumbnail := io.BytesIO(), "PNG")
    with tempfile.TemporaryDirectory() as folder:
        small, usual = (near_free_bundle(Path(folder), side) for side in (16, 224))
        [rate] = rates([thumbnail.getvalue()], serving_on(small, 1))
        print(f"16x16 PNGs, one core: {rate:,.0f}/s")
        alone, *others = rates(files, *(serving_on(usual, *x) for x in ((1, 1), (2, 1), (2, 2))))
        print(f"500x375 JPEGs, one core: {alone:,.0f}/s")
        for workers, both in enumerate(others, 1):
            print(f"  two cores, --workers {workers}: {both:,.0f}/s, {both / alone:.2f}x")


if __name__ == "__main__":
    main()
