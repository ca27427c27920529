"""Finds the device, and says how work is shaped for it."""

import contextlib
import io
from bisect import bisect_left
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from regard.errors import DeviceError
from regard.runtime.devices import cuda
from regard.runtime.devices.cores import usable_cores
from regard.settings import DeviceChoice

CUDA_PROVIDER = "CUDAExecutionProvider"
BUCKETS = (1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
MAX_BATCH = 64


@dataclass(frozen=True)
class Device:
    kind: Literal["cpu", "cuda"]
    name: str
    threads: int
    batched: bool = False
    """Whether inputs share runs, padded to a few fixed shapes. A CPU gains nothing from that:
    it runs one input per core, which also keeps each answer exactly the same under any load."""
    captures: bool = False
    """Whether those runs are replays of CUDA graphs."""

    @property
    def max_batch(self) -> int:
        return MAX_BATCH if self.batched else 1

    @property
    def lanes(self) -> int:
        """How many threads feed a model. CUDA graphs belong to the thread that captured them."""
        return 1 if self.batched else self.threads

    def bucket(self, size: int) -> int:
        return BUCKETS[bisect_left(BUCKETS, size)] if self.batched else size

    def pad_rows(self, array: NDArray[Any]) -> NDArray[Any]:
        """Repeat the last row up to the bucket's size: padding is then always valid input."""
        rows, size = len(array), self.bucket(len(array))
        return array if size == rows else array[np.minimum(np.arange(size), rows - 1)]

    def staging(self, shape: tuple[int, ...]) -> NDArray[np.uint8]:
        """Host memory in which to gather a run's input."""
        return cuda.pinned_bytes(shape) if self.kind == "cuda" else np.zeros(shape, np.uint8)

    def free_bytes(self) -> int | None:
        return cuda.free_bytes() if self.kind == "cuda" else None

    def captured_sizes(self, largest: int) -> list[int]:
        """The buckets to run before serving: they take their memory then, and a capture fails
        if other threads use the GPU. Largest first, so that the others reuse its scratch memory.
        """
        return [size for size in reversed(BUCKETS) if size <= largest and self.kind == "cuda"]


def find_device(choice: DeviceChoice, threads: int | None = None) -> Device:
    threads = threads or usable_cores()
    if choice != "cpu" and (gpu := cuda.find_gpu()):
        if CUDA_PROVIDER not in onnxruntime.get_available_providers():
            raise DeviceError(
                f"This ONNX Runtime build cannot use the {gpu}; "
                "install onnxruntime-gpu in its place, or pass --device cpu."
            )
        # It prints what it misses; opening a session then fails with a proper error.
        with contextlib.redirect_stdout(io.StringIO()):
            onnxruntime.preload_dlls()
        return Device("cuda", gpu, threads, batched=True, captures=True)
    if choice == "cuda":
        raise DeviceError("No NVIDIA GPU is visible to this process; pass --device cpu or auto.")
    return Device("cpu", f"{threads} thread{'s' * (threads > 1)}", threads)
