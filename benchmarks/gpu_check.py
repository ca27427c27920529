"""Exports random-weight models, compares a device's answers with PyTorch's, and times both.

It needs no network and no data: `python -m benchmarks.gpu_check`. It exits with 1 on a mismatch.
"""

import argparse
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
import transformers

from benchmarks import load
from benchmarks.random_models import REAL, TASKS, TOY, random_sentences, save_random_model
from regard.errors import RegardError
from regard.export import export_bundle
from regard.export.probes import built_in_pictures
from regard.manifest import Bundle
from regard.runtime.decoding.engine import SentenceEngine
from regard.runtime.decoding.search import Search
from regard.runtime.device import BUCKETS, MAX_BATCH, Device, find_device
from regard.runtime.golden import distance
from regard.runtime.loading import load_model
from regard.runtime.runner import Runner
from regard.runtime.sessions import Sessions
from regard.runtime.vision.engine import PictureEngine
from regard.settings import ModelSettings

LIMITS = {"fp32": 1e-3, "fp16": 2e-2}
PREFIX = TASKS["translation_en_to_de"]["prefix"]
STEPS = 32


@dataclass(frozen=True)
class Subject:
    name: str
    checkpoint: Path
    bundle: Bundle
    device: Device
    repeats: int

    def runner(self, precision):
        return Runner(Sessions(self.bundle.folder, precision, self.device))

    def oracle(self, loader):
        return loader.from_pretrained(self.checkpoint).to(self.device.kind).requires_grad_(False)

    def judge(self, precision, what, error):
        passed = error <= LIMITS[precision]
        print(f"{'ok  ' if passed else 'FAIL'} {self.name} {precision}: {what} {error:.1e}")
        return passed

    def compare_speed(self, what, count, ours, theirs):
        """Both sides start from the host's memory and end there."""
        times = [self._median_s(function) for function in (ours, theirs)]
        sides = [f"{1000 * each:.2f} ms ({count / each:,.0f}/s)" for each in times]
        print(f"time {self.name} {what}: regard {sides[0]}, transformers {sides[1]}")

    def _median_s(self, function):
        times = []
        for _ in range(1 + self.repeats):
            started = time.perf_counter()
            function()
            times.append(time.perf_counter() - started)
        return statistics.median(times[1:])


def check_classifier(subject, random):
    preprocessing, kind = subject.bundle.manifest.spec.preprocessing, subject.device.kind
    oracle = subject.oracle(transformers.AutoModelForImageClassification)
    mean, std = (torch.tensor(x, device=kind) for x in (preprocessing.mean, preprocessing.std))

    def expected(pixels):
        x = (torch.from_numpy(pixels).to(kind) / 255 - mean) / std
        return oracle(x.permute(0, 3, 1, 2).to(oracle.dtype)).logits.float().cpu().numpy()

    def pictures(count):
        # Blocks of colour, since pure noise looks the same to a model every time.
        blocks = random.integers(0, 256, (count, 2, 2, 3), np.uint8)
        return blocks.repeat(preprocessing.height // 2, 1).repeat(preprocessing.width // 2, 2)

    sizes = [size for bucket in BUCKETS if bucket <= MAX_BATCH for size in (bucket, bucket + 1)]
    cases = [(pixels, expected(pixels)) for pixels in map(pictures, sizes)]
    for precision in LIMITS:
        engine = PictureEngine(subject.runner(precision), preprocessing)
        engine.warm_up()
        errors = [distance(engine.score({"pixels": pixels}), logits) for pixels, logits in cases]
        yield subject.judge(precision, "worst logit distance over all batch sizes", np.max(errors))

    oracle.to(torch.float16 if kind == "cuda" else torch.float32)
    for batch in map(pictures, (1, MAX_BATCH)):
        subject.compare_speed(
            f"batch of {len(batch)}, pictures",
            len(batch),
            lambda batch=batch: engine.score({"pixels": batch}),
            lambda batch=batch: expected(batch),
        )


def decode_all(engine, sources, width, generation, joining_per_step):
    waiting = [Search(source, width, STEPS, generation) for source in sources]
    searches, finished = list(waiting), {}
    while len(finished) < len(searches):
        count = min(engine.room // width, joining_per_step)
        finished.update(engine.advance(waiting[:count], alone=True))
        waiting = waiting[count:]
    return [finished[search][0] for search in searches]


def check_translator(subject, random):
    spec, kind = subject.bundle.manifest.spec, subject.device.kind
    oracle = subject.oracle(transformers.AutoModelForSeq2SeqLM)
    tokenizer = transformers.AutoTokenizer.from_pretrained(subject.checkpoint)

    def sentences(count, *lengths):
        return tokenizer([PREFIX + s for s in random_sentences(count, random, *lengths)]).input_ids

    def padded(sources):
        return tokenizer.pad({"input_ids": sources}, return_tensors="pt").to(kind)

    def generate(sources, width):
        return oracle.generate(**padded(sources), num_beams=width, max_new_tokens=STEPS)[
            :, 1:
        ].cpu()

    def log_probabilities(sources, outputs):
        """Of each chosen token, and of the best one in its place; zero after a sentence's end."""
        labels = torch.tensor([each + [-100] * (STEPS - len(each)) for each in outputs]).to(kind)
        scores = oracle(**padded(sources), labels=labels).logits.log_softmax(-1)
        chosen = scores.gather(2, labels.clamp(min=0)[..., None])[..., 0]
        return chosen * (labels >= 0), scores.amax(-1) * (labels >= 0)

    def mean_score(sources, outputs):
        lengths = torch.tensor(list(map(len, outputs)))
        return float((log_probabilities(sources, outputs)[0].sum(1).cpu() / lengths).mean())

    end = spec.generation.end_token
    sources = sentences(280, 1, 20) + sentences(20, 30, 200)
    beam_sources = sources[:64]
    their_beams = [
        row[: row.index(end) + 1] if end in row else row
        for row in generate(beam_sources, 4).tolist()
    ]
    for precision in LIMITS:
        engine = SentenceEngine(subject.runner(precision), spec)
        engine.warm_up()
        greedy = decode_all(engine, sources, 1, spec.generation, joining_per_step=9)
        chosen, best = log_probabilities(sources, greedy)
        yield subject.judge(precision, "greedy, worst token's shortfall", (best - chosen).max())
        beams = decode_all(engine, beam_sources, 4, spec.generation, joining_per_step=3)
        equal = sum(ours == theirs for ours, theirs in zip(beams, their_beams, strict=True))
        gap = abs(mean_score(beam_sources, their_beams) - mean_score(beam_sources, beams))
        yield subject.judge(precision, f"beam 4, {equal} of {len(beams)} equal, score gap", gap)

    oracle.to(torch.bfloat16 if kind == "cuda" else torch.float32)  # it overflows in fp16
    for count, width in ((1, 1), (32, 1), (256, 1), (64, 4)):
        batch = sentences(count, 20, 20)
        replace(subject, repeats=1 + subject.repeats // 10).compare_speed(
            f"batch of {count}, beam {width}, sentences of up to {STEPS} tokens",
            count,
            lambda b=batch, w=width: decode_all(engine, b, w, spec.generation, len(b)),
            lambda b=batch, w=width: generate(b, w),
        )


def check_attention(subject, _):
    """Through the objects that a server uses, against the same bundle on the CPU in fp32."""
    maps = []
    for device, precision in ((subject.device, "fp16"), (find_device("cpu"), "fp32")):
        settings = ModelSettings(precision=precision)
        with load_model(subject.name, subject.bundle, settings, device) as model:
            if subject.name == "t5":
                [found] = model.attention("good morning to you", "de", kind="encoder").sentences
                maps.append(np.array(found.attention))
            else:
                maps.append(np.array(model.attention(built_in_pictures()[0], label=0).map))
    yield subject.judge("fp16", "attention map, largest error", np.abs(maps[0] - maps[1]).max())


def time_over_http(bundles, kind, requests, random):
    pictures = [{"data": built_in_pictures()[0]}] * requests
    texts = [{"json": {"q": q, "target": "de"}} for q in random_sentences(requests, random, 2, 4)]
    paths = {"/classify?model=vit": pictures, "/classify?model=swin": pictures, "/translate": texts}
    command = [sys.executable, "-m", "regard", "serve", bundles, "--device", kind]
    with load.serving(command) as server:
        print(f"time server: ready in {server.ready_s:.1f} s")
        for path, bodies in paths.items():
            alone = load.send_all(server.url + path, bodies[: requests // 16], 1)
            crowd = load.send_all(server.url + path, bodies, 32)
            print(
                f"time {path}: alone {alone.percentile_ms(50):.1f} ms, 32 clients "
                f"{crowd.rate:,.0f}/s (p99 {crowd.percentile_ms(99):.0f} ms)"
            )


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--toy", action="store_true", help="tiny models and few repeats")
    options = parser.parse_args(arguments)
    # On a CPU too, inputs are batched and padded as they are for a GPU.
    device = replace(find_device(options.device), batched=True)
    print(f"{device.kind} ({device.name}), torch {torch.__version__}")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.backends.cudnn.allow_tf32 = False
    random, verdicts = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder:
        bundles = Path(folder, "bundles")
        for name, settings in (TOY if options.toy else REAL).items():
            checkpoint = save_random_model(Path(folder, name), name, **settings)
            bundle = export_bundle(checkpoint, bundles / name, precisions=["fp16"])
            subject = Subject(name, checkpoint, bundle, device, 1 if options.toy else 30)
            for check in (check_translator if name == "t5" else check_classifier, check_attention):
                verdicts += check(subject, random)
        time_over_http(bundles, device.kind, 32 if options.toy else 2000, random)
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except RegardError as error:
        sys.exit(f"Error: {error}")
