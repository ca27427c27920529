"""Times each job, small and large, over HTTP, from the command line and from Python."""

import argparse
import base64
import html
import io
import re
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import httpx
from PIL import Image

import regard
from benchmarks import data, load
from regard.catalog import DEFAULTS

REGARD = [sys.executable, "-m", "regard"]
MOST_RUNS, ENOUGH_S = 9, 2
BATCH, PAGE_SENTENCES = 256, 300


def milliseconds(call):
    """The median of several runs, or of fewer where one takes long."""
    times = []
    while len(times) < MOST_RUNS and sum(times) < ENOUGH_S:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return f"{1000 * statistics.median(times):,.0f}"


def row(job, *calls):
    print(f"| {job} | {' | '.join(milliseconds(x) if x else '' for x in calls)} |", flush=True)


def command(*arguments):
    return partial(subprocess.run, [*REGARD, *map(str, arguments)], check=True, capture_output=True)


def resized(photo, size, format="JPEG"):
    Image.open(io.BytesIO(photo)).convert("RGB").resize(size).save(file := io.BytesIO(), format)
    return file.getvalue()


def time_pictures(post, folder, scratch):
    photos, file = data.full_size_photos(folder), scratch / "picture"
    pictures = {
        "A 64x48 JPEG": resized(photos[-1], (64, 48)),
        "A usual photo": photos[-1],
        "A 48-megapixel JPEG": resized(photos[-1], (8000, 6000)),
        "A 12-megapixel PNG": resized(photos[-1], (4000, 3000), "PNG"),
        "A 12-megapixel HEIC": (folder / "formats/heif/arrow.heic").read_bytes(),
    }
    classify, batch = "/classify?model=swin", [photos[n % len(photos)] for n in range(BATCH)]
    with regard.load_classifier("swin") as swin:
        for job, picture in pictures.items():
            file.write_bytes(picture)
            from_shell = command("classify", file, "--model", "swin")
            row(job, post(classify, content=picture), from_shell, partial(swin.classify, picture))
        file.write_bytes(photo := photos[-1])
        encoded = base64.b64encode(photo).decode()
        tensor = {"name": "image", "datatype": "BYTES", "shape": [1], "data": [encoded]}
        row("A photo as multipart", post(classify, files={"file": photo}), None, None)
        row("A photo as base64", post(classify, json={"inputs": encoded}), None, None)
        row(
            "A photo as a tensor",
            post("/v2/models/swin/infer", json={"inputs": [tensor]}),
            None,
            None,
        )
        (many := scratch / "many").mkdir()
        for n, each in enumerate(batch):
            (many / f"{n}.jpg").write_bytes(each)
        row(
            f"{BATCH} photos",
            post("/classify/batch?model=swin", files=[("file", each) for each in batch]),
            command("classify", many, "--model", "swin"),
            partial(swin.classify_batch, batch),
        )
        row(
            "A photo's attention, as a PNG",
            post("/attention/image?model=swin&format=png", content=photo),
            command("attention", file, "--model", "swin", "-o", scratch / "map.png"),
            lambda: swin.overlay(photo, swin.attention(photo)),
        )


def time_texts(post, folder, scratch):
    lines, file = data.news(folder, "fr")[0][-PAGE_SENTENCES:], scratch / "text"
    words = [html.escape(line).partition(" ") for line in lines]
    page = "\n".join(f'<p><a href="/">{first}</a> {rest}</p>' for first, _, rest in words)
    texts = {
        "One word": ("Hello", {}),
        "A sentence": (lines[0], {}),
        "A sentence, 4 beams": (lines[0], {"beam_size": 4}),
        f"{PAGE_SENTENCES} sentences": ("\n".join(lines), {}),
        "The same as HTML, with a link in each": (page, {"format": "html"}),
    }
    with regard.load_translator("t5") as t5:
        for job, (text, options) in texts.items():
            file.write_text(text, encoding="utf-8")
            flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
            row(
                job,
                post("/translate", json={"q": text, "target": "de", **options}),
                command("translate", file, "--target", "de", *flags),
                partial(t5.translate_in_detail, [text], "de", **options),
            )
        file.write_text(lines[0], encoding="utf-8")
        row(
            "A sentence's attention",
            post("/attention/text", json={"q": lines[0], "target": "de"}),
            command("attention", file, "--target", "de"),
            partial(t5.attention, lines[0], "de"),
        )


def own_milliseconds(client, photo):
    """What the server spends on a lone photo, by its own account, beyond decoding and the model."""
    timing = client.post("/classify?model=swin", content=photo).headers["server-timing"]
    spent = {name: float(ms) for name, ms in re.findall(r"(\w+);dur=([\d.]+)", timing)}
    return spent["total"] - spent["prepare"] - spent["model"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    data.add_data_option(parser)
    folder = parser.parse_args().data
    print("| Job | HTTP ms | Command ms | Python ms |\n|---|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as scratch,
        load.serving([*REGARD, "serve", "swin", "t5"]) as server,
        httpx.Client(base_url=server.url, timeout=300) as client,
    ):

        def post(path, **request):
            return lambda: client.post(path, **request).raise_for_status()

        time_pictures(post, folder, Path(scratch))
        time_texts(post, folder, Path(scratch))
        own = [own_milliseconds(client, photo) for photo in data.full_size_photos(folder)]
        print(f"| A photo, beyond decoding and the model | {statistics.median(own):.2f} | | |")
        row("Help", None, command("--help"), None)
        for name, source in DEFAULTS.items():
            row(
                f"Export of {name}",
                None,
                command("export", source, "-o", f"{scratch}/{name}", "--force"),
                None,
            )


if __name__ == "__main__":
    main()
