"""Finds the device, and shapes work for it by its traits."""

import contextlib
import io
from bisect import bisect_left
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from regard.errors import DeviceError
from regard.runtime.devices import cuda
from regard.runtime.devices.capture_lock import capture_lock
from regard.runtime.devices.cores import usable_cores
from regard.runtime.devices.traits import CPU, CUDA, TRAITS, Batching, DeviceKind, Traits
from regard.settings import DeviceChoice


@dataclass(frozen=True)
class Device:
    kind: DeviceKind
    name: str
    threads: int
    batched: bool = False
    """Whether it batches as a GPU does. A CPU does so only to check the graphs that a GPU runs."""
    captures: bool = False
    """Whether its cached runs are replays of CUDA graphs."""

    @property
    def traits(self) -> Traits:
        return TRAITS[self.kind]

    @property
    def batching(self) -> Batching:
        return CUDA.batching if self.batched else CPU.batching

    def bucket(self, size: int) -> int:
        buckets = self.batching.buckets
        return buckets[bisect_left(buckets, size)] if buckets else size

    def pad_rows(self, array: NDArray[Any]) -> NDArray[Any]:
        """Repeat the last row up to the bucket's size: padding is then always valid input."""
        rows, size = len(array), self.bucket(len(array))
        return array if size == rows else array[np.minimum(np.arange(size), rows - 1)]

    def warm_up_sizes(self, largest: int) -> list[int]:
        """List the buckets to run before serving, which are captured and take their memory then.

        The largest comes first, so that the others reuse its scratch memory.
        """
        if not self.traits.preallocates:
            return []
        return [size for size in reversed(self.batching.buckets) if size <= largest]

    def in_use(self) -> AbstractContextManager[None]:
        """Use the device, once no other thread captures."""
        return capture_lock().shared() if self.batched else nullcontext()

    def capturing(self) -> AbstractContextManager[None]:
        """Have the device alone, while other models pause between two steps."""
        return capture_lock().exclusive() if self.batched else nullcontext()


def find_device(choice: DeviceChoice, threads: int | None = None) -> Device:
    threads = threads or usable_cores()
    if choice != "cpu" and (gpu := cuda.find_gpu()):
        if CUDA.provider not in onnxruntime.get_available_providers():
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
    return Device("cpu", "1 thread" if threads == 1 else f"{threads} threads", threads)
