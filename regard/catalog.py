"""Turns what a user names as a model into bundles, exporting to the cache where it must."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from regard.bundle import Bundle, is_bundle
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


def resolve(models: Sequence[str]) -> list[Entry]:
    """Each model is `[NAME=]` and a bundle, a folder of bundles, a source or a default's name."""
    entries: dict[str, Entry] = {}
    for rank, model in enumerate(models or [f"{name}={id}" for name, id in DEFAULTS.items()]):
        named = None if Path(model).exists() else _NAMED.fullmatch(model)
        folders = _find(named[2] if named else model)
        if named and len(folders) > 1:
            raise InputError(f"{named[2]} holds several bundles, which cannot share one name.")
        for found, folder in folders.items():
            if (name := named[1] if named else found) in entries:
                raise InputError(f"Two models are called {name}; put NAME= in front of one.")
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


def _find(model: str) -> dict[str, Path]:
    path = Path(model).expanduser()
    name = path.resolve().name
    if is_bundle(path):
        return {name: path}
    if is_checkpoint(path):
        name = path.stem if path.is_file() else name
        return {name: bundle_of_checkpoint(path, name)}
    if model in DEFAULTS:
        return {model: _find(DEFAULTS[model]).popitem()[1]}
    if path.is_dir():
        if bundles := _bundles_in(path):
            return bundles
        raise InputError(f"{model} holds no bundle and no checkpoint; see `regard export --help`.")
    if hub := _HUB_ID.fullmatch(model):
        return {hub[1]: bundle_of_hub_model(model, hub[1])}
    raise InputError(f"{model} does not exist, and is not a Hugging Face model id.")


def _bundles_in(path: Path) -> dict[str, Path]:
    # A name with a dot in front is an export that is still being written.
    folders = [each for each in sorted(path.glob("[!.]*")) if each.is_dir() or each.is_symlink()]
    # The root of a volume has lost+found, which only root may enter.
    folders = [each for each in folders if each.name != "lost+found"]
    bundles = {each.name: each for each in folders if is_bundle(each)}
    for each in folders:
        if bundles and each.name not in bundles:
            logger.warning("%r is left out, since it holds no bundle's manifest.", str(each))
    return bundles
