"""Settings for a whole process, which a server may make and a library may not."""

import contextlib
import os
import sys

from regard.runtime.devices.host_memory import limit_kept_memory

# A model takes the interpreter several times a step, and by default would wait 5 ms each time.
SWITCH_INTERVAL_S = 0.001


def tune_process() -> None:
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    limit_kept_memory()
    # A request changes threads three times. By default the thread that is woken interrupts the one
    # that woke it, only to wait for the interpreter. Later threads inherit this policy.
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # a sandbox may refuse it
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
