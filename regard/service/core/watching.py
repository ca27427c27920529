"""Tells when bundles have changed on disk and come to rest.

It polls, because network volumes send no events.
"""

from collections.abc import Sequence
from pathlib import Path

from regard.bundle import has_manifest
from regard.catalog import Location
from regard.errors import RegardError

POLL_S = 1


class Watcher:
    def __init__(self, locations: Sequence[Location]) -> None:
        self._locations = locations
        self._seen = self._reported = self._snapshot()

    def poll(self) -> bool:
        """Report each change once, at the first poll that finds no newer one."""
        before, self._seen = self._seen, self._snapshot()
        if self._seen != before or self._seen == self._reported:
            return False
        self._reported = self._seen
        return True

    def _snapshot(self) -> list[object]:
        found: list[object] = []
        for location in self._locations:
            try:
                found += [(name, _files(path)) for name, path in location.list_models().items()]
            except (RegardError, OSError) as error:
                found.append(str(error))
        return found


def _files(folder: Path) -> set[tuple[Path, int, int, int]]:
    if not has_manifest(folder):  # it may be any size
        return set()
    statuses = {path: path.stat() for path in folder.rglob("*")}
    return {(path, x.st_size, x.st_mtime_ns, x.st_ctime_ns) for path, x in statuses.items()}
