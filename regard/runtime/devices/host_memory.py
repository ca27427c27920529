"""Gives the system back the memory that the C library has kept for reuse."""

import ctypes
import platform


def return_free_memory() -> None:
    if platform.libc_ver()[0] == "glibc":  # other allocators do it by themselves
        ctypes.CDLL(None).malloc_trim(0)
