"""Exports random-weight models, compares a device's answers with PyTorch's, and times both.

It needs no network and no data: `python -m benchmarks.gpu_check`. It exits with 1 on a mismatch.
"""

import argparse
import importlib.util
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import transformers

from benchmarks.gpu.classifiers import check_classifier, time_classifier
from benchmarks.gpu.serving import time_over_http
from benchmarks.gpu.subject import Subject
from benchmarks.gpu.translator import check_translator, time_translator
from benchmarks.random_models import REAL, TOY, save_random_model
from regard.errors import RegardError
from regard.export import export_bundle
from regard.export.probes import built_in_pictures
from regard.runtime.devices.device import find_device
from regard.runtime.loading import load_model
from regard.settings import ModelSettings

PARTS = ("answers", "engines", "http")


def check_attention(subject):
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


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--toy", action="store_true", help="tiny models and few repeats")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    options = parser.parse_args(arguments)
    # On a CPU too, inputs are batched and padded as they are for a GPU.
    device = replace(find_device(options.device), batched=True)
    print(f"{device.kind} ({device.name}), torch {torch.__version__}")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.backends.cudnn.allow_tf32 = False
    random, verdicts = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder:
        subjects = []
        for name, settings in (TOY if options.toy else REAL).items():
            checkpoint = save_random_model(Path(folder, name), name, **settings)
            bundle = export_bundle(checkpoint, Path(folder, "bundles", name), precisions=["fp16"])
            subjects.append(Subject(name, checkpoint, bundle, device, options.toy))
        for subject in subjects if "answers" in options.only else []:
            check = check_translator if subject.name == "t5" else check_classifier
            verdicts += [*check(subject, random), *check_attention(subject)]
        if "http" in options.only and importlib.util.find_spec("fastapi"):
            time_over_http(subjects, random)
        for subject in subjects if "engines" in options.only else []:
            (time_translator if subject.name == "t5" else time_classifier)(subject, random)
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except RegardError as error:
        sys.exit(f"Error: {error}")
