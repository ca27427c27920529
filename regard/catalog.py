"""Turns what a user names as a model into bundles, exporting to the cache where it must."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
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
    """The folder of one model, or of several. What it is at start, it stays."""

    path: Path
    name: str
    holds_several: bool = False

    def list_models(self) -> dict[str, Path]:
        """Find each model's newest folder. Not all of them need hold a whole bundle."""
        if not self.holds_several:
            return {self.name: _newest_version(self.path)}
        if not self.path.is_dir():
            raise InputError(f"{self.path} does not exist.")
        folders = {each.name: _newest_version(each) for each in _subfolders(self.path)}
        if not any(map(is_bundle, folders.values())):
            raise InputError(
                f"{self.path} holds no bundle and no checkpoint; see `regard export --help`."
            )
        return folders


def resolve(models: Sequence[str]) -> list[Entry]:
    return open_entries(locate(models))


def resolve_one(model: str, task: Task | None = None) -> Entry:
    match [each for each in resolve([model]) if task in (None, each.bundle.manifest.spec.task)]:
        case [entry]:
            return entry
        case []:
            raise InputError(f"{model} is not a {task} model.")
        case several:
            names = ", ".join(entry.name for entry in several)
            raise InputError(f"{model} holds several models that fit; name one of {names}.")


def locate(models: Sequence[str]) -> list[Location]:
    """Each model is `[NAME=]` and a bundle, a folder of bundles, a source or a default's name."""
    locations = []
    for model in models or [f"{name}={id}" for name, id in DEFAULTS.items()]:
        if not Path(model).exists() and (named := _NAMED.fullmatch(model)):
            locations.append(_with_name(_locate(named[2]), named[1]))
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
    bundles = list(filter(is_bundle, _subfolders(path)))
    if bundles and all(each.name.isdecimal() for each in bundles):
        return Location(path, name)
    if model in DEFAULTS:
        return replace(_locate(DEFAULTS[model]), name=model)
    if path.is_dir():
        return Location(path, name, holds_several=True)
    if hub := _HUB_ID.fullmatch(model):
        return Location(bundle_of_hub_model(model, hub[1]), hub[1])
    raise InputError(f"{model} does not exist, and is not a Hugging Face model id.")


def _with_name(location: Location, name: str) -> Location:
    if not location.holds_several:
        return replace(location, name=name)
    own, *others = (own for own, folder in location.list_models().items() if is_bundle(folder))
    if others:
        raise InputError(f"{location.path} holds several bundles, which cannot share one name.")
    return Location(location.path / own, name)


def _newest_version(folder: Path) -> Path:
    """Find the highest of `1`, `2` and so on in Triton's layout; else keep to the folder itself."""
    inside = [] if has_manifest(folder) else _subfolders(folder)
    versions = [each for each in inside if each.name.isdecimal() and has_manifest(each)]
    return max(versions, key=lambda each: int(each.name), default=folder)


def _subfolders(path: Path) -> list[Path]:
    # A name with a dot in front is an export that is still being written.
    folders = [each for each in sorted(path.glob("[!.]*")) if each.is_dir() or each.is_symlink()]
    # The root of a volume has lost+found, which only root may enter.
    return [each for each in folders if each.name != "lost+found"]
