"""The few things that NVIDIA's driver is asked directly, since ONNX Runtime does not offer them."""

import ctypes
import functools
import math
import sys
import weakref
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regard.errors import DeviceError

ADVICE = (
    "it needs regard's cuda extra, NVIDIA driver 580 or newer and a Turing or newer GPU "
    "(--device cpu runs without it)"
)

_OUT_OF_MEMORY = 2
# CUDA_ERROR_STUB_LIBRARY and CUDA_ERROR_NO_DEVICE.
_NO_GPU = (34, 100)


def find_gpu() -> str | None:
    """The first GPU's name. ONNX Runtime offers CUDA whether or not there is one."""
    try:
        driver = _driver()
    except OSError as error:
        if any(Path("/dev").glob("nvidia[0-9]*")):
            raise DeviceError(f"A GPU is present without its driver; {ADVICE}.") from error
        return None
    name = ctypes.create_string_buffer(256)
    status = driver.cuInit(0) or driver.cuDeviceGetName(name, len(name), 0)
    if status in _NO_GPU:
        return None
    _check(status)
    return name.value.decode()


def free_bytes() -> int:
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    _call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    return free.value


def pinned_bytes(shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """Host memory that the GPU reads directly, with no copy in between."""
    address, size = ctypes.c_void_p(), math.prod(shape)
    _call("cuMemAllocHost_v2", ctypes.byref(address), ctypes.c_size_t(size))
    memory = (ctypes.c_uint8 * size).from_address(address.value or 0)
    weakref.finalize(memory, _driver().cuMemFreeHost, address).atexit = False
    return np.asarray(memory).reshape(shape)


def copy_to_host(target: int, source: int, count: int) -> None:
    _call(
        "cuMemcpyDtoH_v2", ctypes.c_void_p(target), ctypes.c_uint64(source), ctypes.c_size_t(count)
    )


@functools.cache
def _driver() -> Any:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


@functools.cache
def _context() -> ctypes.c_void_p:
    """The one that ONNX Runtime uses too."""
    context = ctypes.c_void_p()
    _check(_driver().cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
    return context


def _call(function: str, *arguments: Any) -> None:
    _check(_driver().cuCtxSetCurrent(_context()) or getattr(_driver(), function)(*arguments))


def _check(status: int) -> None:
    if status == _OUT_OF_MEMORY:
        raise DeviceError("The GPU is out of memory; free some, or pass --device cpu.")
    if status:
        raise DeviceError(f"The GPU's driver failed with CUDA error {status}; {ADVICE}.")
