"""Turns what a user names as a model into bundles, exporting to the cache where it must."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from regard.bundle import Bundle, has_manifest, is_bundle
from regard.errors import InputError
from regard.export_cache import bundle_of_checkpoint, bundle_of_hub_model, is_checkpoint
from regard.manifest import Task

logger = logging.getLogger(__name__)

DEFAULTS = {
    "vit": "google/vit-base-patch16-224",
    "swin": "microsoft/swin-tiny-patch4-window7-224",
    "t5": "google-t5/t5-small",
}

_NAMED = re.compile(r"([\w.-]+)=(.+)")
_HUB_ID = re.compile(r"(?:\w[\w.-]*/)?(\w[\w.-]*)(?:@.+)?")


@dataclass(frozen=True)
class Entry:
    name: str
    bundle: Bundle
    rank: int
    """Its place among the models named; the bundles of one folder share a place."""


@dataclass(frozen=True)
class Location:
    """A folder that holds a bundle, numbered versions of one, or several such folders."""

    path: Path
    name: str
    """What its model is called, if it holds just one."""
    is_named: bool = False
    """Whether the user gave that name."""

    def list_models(self) -> dict[str, Path]:
        """Find each model's folder as it is now. Not all of them need hold a whole bundle."""
        if is_bundle(self.path):
            return {self.name: self.path}
        if not self.path.is_dir():
            raise InputError(f"{self.path} does not exist.")
        if newest := _newest_version(self.path):
            return {self.name: newest}
        folders = {each.name: _newest_version(each) or each for each in _subfolders(self.path)}
        bundles = list(filter(is_bundle, folders.values()))
        if not bundles:
            raise InputError(
                f"{self.path} holds no bundle and no checkpoint; see `regard export --help`."
            )
        if self.is_named and len(bundles) > 1:
            raise InputError(f"{self.path} holds several bundles, which cannot share one name.")
        return {self.name: bundles[0]} if self.is_named else folders


def resolve(models: Sequence[str]) -> list[Entry]:
    return open_entries(locate(models))


def locate(models: Sequence[str]) -> list[Location]:
    """Each model is `[NAME=]` and a bundle, a folder of bundles, a source or a default's name."""
    locations = []
    for model in models or [f"{name}={id}" for name, id in DEFAULTS.items()]:
        if not Path(model).exists() and (named := _NAMED.fullmatch(model)):
            locations.append(Location(_locate(named[2]).path, named[1], is_named=True))
        else:
            locations.append(_locate(model))
    return locations


def open_entries(locations: Sequence[Location]) -> list[Entry]:
    entries: dict[str, Entry] = {}
    for rank, location in enumerate(locations):
        for name, folder in location.list_models().items():
            if folder == location.path / name and not is_bundle(folder):
                warn_left_out(folder)
            elif name in entries:
                raise InputError(f"Two models are called {name}; put NAME= in front of one.")
            else:
                entries[name] = Entry(name, Bundle.open(folder), rank)
    return list(entries.values())


def resolve_one(model: str, task: Task | None = None) -> Entry:
    match [each for each in resolve([model]) if task in (None, each.bundle.manifest.spec.task)]:
        case [entry]:
            return entry
        case []:
            raise InputError(f"{model} is not a {task} model.")
        case several:
            names = ", ".join(entry.name for entry in several)
            raise InputError(f"{model} holds several models that fit; name one of {names}.")


def warn_left_out(folder: Path) -> None:
    logger.warning("%r is left out, since it holds no bundle's manifest.", str(folder))


def _locate(model: str) -> Location:
    path = Path(model).expanduser()
    name = path.resolve().name
    if is_bundle(path):
        return Location(path, name)
    if is_checkpoint(path):
        name = path.stem if path.is_file() else name
        return Location(bundle_of_checkpoint(path, name), name)
    if model in DEFAULTS and not _newest_version(path):
        return Location(_locate(DEFAULTS[model]).path, model)
    if path.is_dir():
        return Location(path, name)
    if hub := _HUB_ID.fullmatch(model):
        return Location(bundle_of_hub_model(model, hub[1]), hub[1])
    raise InputError(f"{model} does not exist, and is not a Hugging Face model id.")


def _newest_version(folder: Path) -> Path | None:
    """Find the highest of `1`, `2` and so on, in a folder that has Triton's layout."""
    found = [] if has_manifest(folder) else list(filter(has_manifest, _subfolders(folder)))
    if found and all(each.name.isdecimal() for each in found):
        return max(found, key=lambda each: int(each.name))
    return None


def _subfolders(path: Path) -> list[Path]:
    # A name with a dot in front is an export that is still being written.
    folders = [each for each in sorted(path.glob("[!.]*")) if each.is_dir() or each.is_symlink()]
    # The root of a volume has lost+found, which only root may enter.
    return [each for each in folders if each.name != "lost+found"]
