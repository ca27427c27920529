"""Shows how ViT's and Swin's cost grow with a picture's area. The weights are random."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import transformers

import regard
from benchmarks.random_models import REAL, save_random_model
from regard.export import export_bundle
from regard.export.probes import built_in_pictures
from regard.runtime.devices.device import find_device

REPEATS = 7


def median_ms(bundle):
    picture, times = built_in_pictures()[0], []
    with regard.load_classifier(bundle.folder) as classifier:
        for _ in range(REPEATS):
            started = time.perf_counter()
            classifier.classify(picture)
            times.append(time.perf_counter() - started)
        return 1000 * statistics.median(times), classifier.precision


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[224, 448, 672, 896])
    sizes = parser.parse_args().sizes
    transformers.logging.disable_progress_bar()
    fastest = "int8" if find_device("auto").kind == "cpu" else "fp16"
    print("| Model | Side | Area | ms | Cost | Precision |\n|---|---|---|---|---|---|")
    for name in ("vit", "swin"):
        with tempfile.TemporaryDirectory() as folder:
            checkpoint, first = save_random_model(Path(folder, name), name, **REAL[name]), None
            for size in sizes:
                options = {"image_size": size, "force": True, "precisions": [fastest]}
                ms, precision = median_ms(export_bundle(checkpoint, Path(folder, "out"), **options))
                first, area = first or ms, (size / sizes[0]) ** 2
                cells = name, size, f"{area:.0f}x", f"{ms:.0f}", f"{ms / first:.1f}x", precision
                print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
