"""How many cores this process may use. ONNX Runtime would count the whole host's."""

import math
import os
from collections.abc import Iterator
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int:
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([affinity or 1, *(math.ceil(quota) for quota in _cgroup_quotas(root))])


def _cgroup_quotas(root: Path) -> Iterator[float]:
    """The CPU quota, in cores, of this process's control group and of each one above it."""
    for line in _words(root / "proc/self/cgroup"):
        if line.count(":") < 2:
            continue
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        own = Path(group.lstrip("/"))
        for folder in (root / "sys/fs/cgroup" / controllers / each for each in (own, *own.parents)):
            version_1 = _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
            match version_1 or _words(folder / "cpu.max"):
                case [quota, period] if quota.isdigit():
                    yield int(quota) / int(period)


def _words(path: Path) -> list[str]:
    return path.read_text().split() if path.is_file() else []
