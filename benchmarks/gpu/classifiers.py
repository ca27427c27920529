"""A classifier's engine against PyTorch: its logits at every bucket, and its speed."""

import io
import warnings
from functools import partial

import numpy as np
import onnxruntime
import torch
import transformers

from benchmarks.gpu.subject import LIMITS
from regard.runtime.devices.traits import BUCKETS, CUDA
from regard.runtime.golden import distance

MAX_BATCH = CUDA.batching.max_batch_size


class Reference(torch.nn.Module):
    """transformers' model, given bytes as regard is, so that both copy as little to the device."""

    def __init__(self, subject):
        super().__init__()
        self.model = subject.oracle(transformers.AutoModelForImageClassification)
        preprocessing, self.kind = subject.bundle.manifest.spec.preprocessing, subject.device.kind
        self.mean = torch.nn.Buffer(torch.tensor(preprocessing.mean, device=self.kind))
        self.std = torch.nn.Buffer(torch.tensor(preprocessing.std, device=self.kind))

    def forward(self, pixels):
        x = (pixels.to(self.mean.dtype) / 255 - self.mean) / self.std
        return self.model(x.permute(0, 3, 1, 2)).logits

    def logits(self, pixels, forward=None):
        with torch.no_grad():
            forward = self if forward is None else forward
            return forward(torch.from_numpy(pixels).to(self.kind)).cpu().float().numpy()


def pictures(subject, random, count):
    """Blocks of colour, since pure noise looks the same to a model every time."""
    preprocessing = subject.bundle.manifest.spec.preprocessing
    blocks = random.integers(0, 256, (count, 2, 2, 3), np.uint8)
    return blocks.repeat(preprocessing.height // 2, 1).repeat(preprocessing.width // 2, 2)


def check_classifier(subject, random):
    reference = Reference(subject)
    sizes = [size for bucket in BUCKETS if bucket <= MAX_BATCH for size in (bucket, bucket + 1)]
    batches = [pictures(subject, random, size) for size in sizes]
    cases = [(pixels, reference.logits(pixels)) for pixels in batches]
    for precision in LIMITS:
        engine = subject.engine(precision)
        errors = [distance(engine.score({"pixels": pixels}), logits) for pixels, logits in cases]
        yield subject.judge(precision, "worst logit distance over all batch sizes", np.max(errors))


def time_classifier(subject, random):
    engine, reference = subject.engine("fp16"), Reference(subject).eval()
    reference.to(torch.float16 if subject.device.kind == "cuda" else torch.float32)
    # With CUDA graphs. A toy run only traces, since compiling needs minutes and a C++ compiler.
    options = {"backend": "eager"} if subject.toy else {"mode": "reduce-overhead"}
    compiled = torch.compile(reference, dynamic=False, **options)
    for count in (1, MAX_BATCH):
        batch = pictures(subject, random, count)
        contenders = {
            "regard": partial(engine.score, {"pixels": batch}),
            "eager": partial(reference.logits, batch),
            "compiled": partial(reference.logits, batch, compiled),
            "stock ONNX": _stock_export(subject, reference, batch),
        }
        subject.compare_speed(f"batch of {count}, pictures", count, contenders, repeats=30)


def _stock_export(subject, reference, batch):
    """For this one batch size, which the stock export of Swin needs."""
    example, file = torch.from_numpy(batch).to(reference.kind), io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(reference, example, file, input_names=["pixels"], dynamo=False)
    provider = f"{subject.device.kind.upper()}ExecutionProvider"
    session = onnxruntime.InferenceSession(file.getvalue(), providers=[provider])
    return partial(session.run, None, {"pixels": batch})
