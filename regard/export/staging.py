"""Writes a bundle under a temporary name, so that its real name never holds half of one."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock
from pydantic import ValidationError

from regard.bundle import is_bundle
from regard.errors import ExportError
from regard.manifest import MANIFEST_FILE, Contents


@contextlib.contextmanager
def staged(destination: Path, force: bool) -> Iterator[Path]:
    """An empty folder that takes the destination's place if the block succeeds."""
    destination = destination.resolve()
    destination.parent.mkdir(parents=True, exist_ok=True)
    draft, old, lock = (
        destination.with_name(f".{destination.name}.{suffix}") for suffix in ("new", "old", "lock")
    )
    with FileLock(lock):
        check_replaceable(destination, force)
        for leftover in (draft, old):  # of an export that was killed
            shutil.rmtree(leftover, ignore_errors=True)
        draft.mkdir()
        try:
            yield draft
            check_replaceable(destination, force)
            if destination.exists():
                destination.rename(old)
            draft.rename(destination)
            shutil.rmtree(old, ignore_errors=True)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def check_replaceable(destination: Path, force: bool) -> None:
    if not destination.exists() or (destination.is_dir() and not any(destination.iterdir())):
        return
    if not is_bundle(destination):
        raise ExportError(
            f"{destination} holds something that is not a bundle; choose another name."
        )
    try:
        listed = Contents.model_validate_json((destination / MANIFEST_FILE).read_bytes())
    except ValidationError as error:
        raise ExportError(
            f"The manifest in {destination} cannot be read; remove that folder first."
        ) from error
    own = {MANIFEST_FILE, *listed.checksums}
    for path in destination.rglob("*"):
        is_folder = path.is_dir() and not path.is_symlink()
        if not is_folder and path.relative_to(destination).as_posix() not in own:
            raise ExportError(f"{path} is not part of the bundle; move it, or choose another name.")
    if not force:
        raise ExportError(f"{destination} holds a bundle already; pass --force to replace it.")
