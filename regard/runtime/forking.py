"""A forked child has its parent's memory but none of its threads, so it needs its own of each."""

import functools
import os
from collections.abc import Callable
from typing import TypeVar

Shared = TypeVar("Shared")


def once_per_process(make: Callable[[], Shared]) -> Callable[[], Shared]:
    """Like `functools.cache`, but a forked child calls `make` anew."""
    by_process = functools.cache(lambda _: make())
    return lambda: by_process(os.getpid())
