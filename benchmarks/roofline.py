"""Where a core's time goes, and how near each model comes to its best int8 matrix rate."""

import json
import math
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from regard import catalog
from regard.export.graphs.int8 import Int8Lowering
from regard.export.graphs.lowering import Hints
from regard.export.graphs.tracing import Input, trace
from regard.export.graphs.writing import write_graphs
from regard.runtime.decoding.sequences import SequenceGroup
from regard.runtime.devices import sessions
from regard.runtime.devices.device import Device
from regard.runtime.devices.graph_files import GraphFiles
from regard.runtime.devices.runner import Runner
from regard.runtime.engines import make_engine
from regard.runtime.vision.engine import ForwardPicture

ONE_CORE = Device("cpu", "one core", 1)
ROUNDS = 12
# Large enough to hide a call's cost, and small enough to stay in a core's own cache.
ROWS, WIDTH = 192, 384
SENTENCE_TOKENS = 40
KINDS = {
    "MatMulIntegerToFloat": "products",
    "DynamicQuantizeMatMul": "products",
    "Attention": "attention",
    "GroupQueryAttention": "attention",
}


def on_one_core(folder):
    return sessions.Sessions(GraphFiles.unchecked(folder, "int8"), ONE_CORE)


def profiled(folder, scratch):
    """Sessions that each write a profile into `scratch`, and a function that reads those."""
    opened, stock = on_one_core(folder), sessions.onnxruntime.SessionOptions

    def profiling():
        options = stock()
        options.enable_profiling = True
        options.profile_file_prefix = tempfile.mkdtemp(dir=scratch) + "/profile"
        return options

    with mock.patch.object(sessions.onnxruntime, "SessionOptions", profiling):
        graphs = [x.stem for x in (folder / "int8").glob("*.onnx") if x.stem != "explain"]
        each_session = [opened.get(name, multi_threaded=False, captured=True) for name in graphs]

    def nodes():
        profiles = (json.loads(Path(x.end_profiling()).read_text()) for x in each_session)
        return [x for events in profiles for x in events if x["name"].endswith("kernel_time")]

    return opened, nodes


def is_product(node):
    return KINDS.get(node["args"]["op_name"]) == "products"


def multiplications(node):
    [inputs], [outputs] = (node["args"][f"{x}_type_shape"][0].values() for x in ("input", "output"))
    return math.prod(inputs) * outputs[-1]


def best_rate(scratch):
    """Multiplications a second in the quickest of many products, with all else left out."""
    weight, shapes = torch.randn(2 * WIDTH, WIDTH), {"x": Input("float", (ROWS, WIDTH))}
    product = trace(lambda x: {"y": torch.nn.functional.linear(x["x"], weight, None)}, shapes)
    write_graphs({"product": product}, Hints(), Int8Lowering, scratch / "int8")
    opened, nodes = profiled(scratch, scratch)
    runner, feeds = Runner(opened), {"x": np.ones((ROWS, WIDTH), np.float32)}
    for _ in range(3000):
        runner.run_cached("product", None, feeds)
    return max(1e6 * multiplications(x) / x["dur"] for x in nodes() if is_product(x))


def busy_work(opened, spec):
    """Return a busy model instance's work, and the number of inputs that it answers."""
    engine = make_engine(Runner(opened), spec)
    if spec.task == "classification":
        shape = spec.preprocessing.height, spec.preprocessing.width, 3
        picture = ForwardPicture(
            np.random.default_rng(0).integers(256, size=shape, dtype="u1"), ["logits"]
        )
        return partial(engine.advance, [picture], multi_threaded=False), 1
    endless, rows = spec.generation.model_copy(update={"end_token": -1}), engine.capacity

    def translate():
        joining = [
            SequenceGroup([5] * SENTENCE_TOKENS, 1, SENTENCE_TOKENS, endless) for _ in range(rows)
        ]
        while not engine.advance(joining, multi_threaded=False):
            joining.clear()

    return translate, rows


def seconds(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def main():
    with tempfile.TemporaryDirectory() as scratch:
        best = best_rate(Path(scratch))
        print(f"One core's best int8 rate: {best / 1e9:.0f} billion multiplications a second\n")
        print("| Model | Billion multiplications | ms | Of the best rate | Products | Attention |")
        print("|---|---|---|---|---|---|")
        for entry in catalog.resolve([]):
            folder, spec = entry.bundle.folder, entry.bundle.manifest.spec
            work, inputs = busy_work(on_one_core(folder), spec)
            each_s = min(seconds(work) for _ in range(ROUNDS)) / inputs
            opened, nodes = profiled(folder, scratch)
            work, _ = busy_work(opened, spec)
            for _ in range(ROUNDS // 3):
                work()
            spent, count = Counter(), 0
            for node in nodes():
                spent[KINDS.get(node["args"]["op_name"])] += node["dur"]
                count += multiplications(node) / inputs / (ROUNDS // 3) if is_product(node) else 0
            shares = (f"{spent[kind] / spent.total():.0%}" for kind in ("products", "attention"))
            print(
                f"| {entry.name} | {count / 1e9:.1f} | {1000 * each_s:.1f} "
                f"| {count / each_s / best:.0%} | {' | '.join(shares)} |"
            )


if __name__ == "__main__":
    main()
