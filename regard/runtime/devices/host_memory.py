"""Gives the system back the memory that glibc keeps for reuse. Other allocators do so unasked."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# Above a usual decoded photo, so that none pays for fresh pages.
LARGEST_KEPT_BYTES = 4 * 2**20

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def return_free_memory() -> None:
    if _glibc:
        _glibc.malloc_trim(0)


def limit_kept_memory() -> None:
    """Stop glibc from keeping up to 64 MB for each thread that once freed a large block."""
    if _glibc:
        _glibc.mallopt(_M_MMAP_THRESHOLD, LARGEST_KEPT_BYTES)
        _glibc.mallopt(_M_TRIM_THRESHOLD, 2 * LARGEST_KEPT_BYTES)
