"""Gives the system back the memory that glibc keeps for reuse. Other allocators do so unasked."""

import contextlib
import ctypes
import platform
from collections.abc import Iterator

from regard.runtime.devices.cores import usable_cores

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
# Above most decoded photos, so that they do not pay for fresh pages.
LARGEST_KEPT_BYTES = 4 * 2**20
LARGEST_KEPT_WHILE_LOADING = 2**19

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_is_limited = False


def return_free_memory() -> None:
    if _glibc:
        _glibc.malloc_trim(0)


def limit_kept_memory() -> None:
    """Stop glibc from keeping up to 64 MB for each thread that once freed a large block."""
    global _is_limited
    if _glibc:
        _glibc.mallopt(_M_MMAP_THRESHOLD, LARGEST_KEPT_BYTES)
        _glibc.mallopt(_M_TRIM_THRESHOLD, 2 * LARGEST_KEPT_BYTES)
        _glibc.mallopt(_M_ARENA_MAX, usable_cores())  # by default eight for each of the host's
        _is_limited = True


@contextlib.contextmanager
def loading_weights() -> Iterator[None]:
    """Give weights pages of their own, or each reload would leave other holes in the heap."""
    if not (_glibc and _is_limited):  # the allocator's settings are the program's to choose
        yield
        return
    _glibc.mallopt(_M_MMAP_THRESHOLD, LARGEST_KEPT_WHILE_LOADING)
    try:
        yield
    finally:
        limit_kept_memory()
