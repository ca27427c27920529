"""Memory that stays on the device from one run to the next."""

import math
import mmap
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnxruntime import OrtValue

from regard.runtime.devices.device import Device


@dataclass(frozen=True)
class View:
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    address: int


class Buffer:
    def __init__(self, device: Device, dtype: np.dtype[Any], size: int) -> None:
        # Mapped pages are zero and cost nothing until written. NumPy's own allocator asks for
        # huge pages, which would make a sparsely used cache resident as a whole.
        pages = mmap.mmap(-1, size * dtype.itemsize, access=mmap.ACCESS_COPY)
        self._value = OrtValue.ortvalue_from_numpy(np.frombuffer(pages, dtype), device.kind, 0)
        self._dtype, self._size = dtype, size
        self._traits = traits = device.traits
        self._pages = pages if traits.runs_on_host and hasattr(mmap, "MADV_DONTNEED") else None

    def view(self, shape: tuple[int, ...], offset: int = 0) -> View:
        if offset + math.prod(shape) > self._size:
            raise IndexError(f"{shape} at {offset} lies outside a buffer of {self._size}")
        return View(self._dtype, shape, self._value.data_ptr() + offset * self._dtype.itemsize)

    def release(self, starts: NDArray[Any], ends: NDArray[Any]) -> None:
        """Give the whole pages within these spans back to the system. A GPU's memory stays."""
        if self._pages is not None:
            per_page = mmap.PAGESIZE // self._dtype.itemsize
            for first, end in zip(
                (-(-starts // per_page)).flat, (ends // per_page).flat, strict=True
            ):
                if first < end:
                    span = first * mmap.PAGESIZE, (end - first) * mmap.PAGESIZE
                    self._pages.madvise(mmap.MADV_DONTNEED, *span)

    def scrub(self) -> None:
        """Zero what is not finite. Attention weighs stale entries by 0, and 0 times NaN is NaN."""
        array = self._value.numpy()  # on a CPU, the buffer itself
        np.copyto(array, 0, where=~np.isfinite(array))
        if not self._traits.runs_on_host:
            self._value.update_inplace(array)

    def read(self, shape: tuple[int, ...], offset: int = 0) -> NDArray[Any]:
        """Copy a part of the buffer to the host."""
        array = np.empty(shape, self._dtype)
        self._traits.copy_to_host(array.ctypes.data, self.view(shape, offset).address, array.nbytes)
        return array
