"""Finds the pictures in a folder, and says what it leaves out."""

import logging
from collections.abc import Iterator
from pathlib import Path, PurePath

from PIL import Image

from regard.errors import InputError
from regard.runtime.vision.formats import SIGNATURE_BYTES, has_known_signature

logger = logging.getLogger(__name__)


def find_pictures(path: Path) -> list[Path]:
    """List a file itself, or the pictures in a folder and below it. Links are followed.

    What cannot be looked into, such as a closed folder or a broken link, is listed too, so that
    reading it gives an error under its name.
    """
    if not path.is_dir():
        return [path]
    skipped: list[Path] = []
    if not (files := list(_walk(path, frozenset(), skipped))):
        raise InputError(f"{path} holds no pictures.")
    if skipped:
        more = f" and {len(skipped) - 1} more" if skipped[1:] else ""
        logger.warning("Left out as hidden or not a picture: %r%s.", str(skipped[0]), more)
    return files


def is_picture_name(name: str) -> bool:
    """Tell whether a name has a picture's suffix. Unreadable formats count, to get an error."""
    suffix = PurePath(name).suffix.lower()
    return suffix in Image.registered_extensions() and suffix not in (".pdf", ".h5", ".hdf")


def _walk(path: Path, above: frozenset[Path], skipped: list[Path]) -> Iterator[Path]:
    try:
        if path.is_dir():
            # A link to a folder above leads only to pictures that are found anyway.
            children = [] if path.resolve() in above else sorted(path.iterdir())
        elif _may_be_picture(path):
            yield path
            return
        else:
            skipped.append(path)
            return
    except OSError:
        yield path
        return
    above |= {path.resolve()}
    for child in children:
        if child.name.startswith(".") or child.name == "__MACOSX":
            skipped.append(child)
        else:
            yield from _walk(child, above, skipped)


def _may_be_picture(path: Path) -> bool:
    if not path.is_file():
        return not path.exists()  # a pipe or a device would never end
    if is_picture_name(path.name):
        return True
    with path.open("rb") as file:
        start = file.read(SIGNATURE_BYTES)
    # A text may start with BM too.
    return has_known_signature(start) and b"\0" in start
