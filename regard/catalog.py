"""Turns what a user names as a model into bundles, exporting to the cache where it must."""

import hashlib
import importlib.util
import logging
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from regard.bundle import Bundle, checksum, is_bundle
from regard.errors import ExportError, InputError
from regard.export_options import OPTIONS_FILE, ExportOptions
from regard.manifest import EXPORTER_VERSION, Task

logger = logging.getLogger(__name__)

DEFAULTS = {
    "vit": "google/vit-base-patch16-224",
    "swin": "microsoft/swin-tiny-patch4-window7-224",
    "t5": "google-t5/t5-small",
}
EXPORT_MODULES = ("torch", "transformers", "onnx", "safetensors", "wordfreq")
SOURCE_MARKS = ("config.json", "adapter_config.json", OPTIONS_FILE)
CHECKPOINT_PATTERNS = (
    "*.json",
    "*.model",
    "*.spm",
    "merges.txt",
    "*.safetensors",
    "pytorch_model*.bin",
)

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


def require_export_extra(source: str) -> None:
    if not all(map(importlib.util.find_spec, EXPORT_MODULES)):
        raise ExportError(
            f"Exporting {source} needs the export extra; in regard's folder, run "
            "pip install '.[export]'"
        )


def _find(model: str) -> dict[str, Path]:
    path = Path(model).expanduser()
    name = path.resolve().name
    if is_bundle(path):
        return {name: path}
    if path.is_file() or any((path / each).is_file() for each in SOURCE_MARKS):
        name = path.stem if path.is_file() else name
        return {name: _cached(str(path), name, _fingerprint(path))}
    if model in DEFAULTS:
        return {model: _find(DEFAULTS[model]).popitem()[1]}
    if path.is_dir():
        if bundles := _bundles_in(path):
            return bundles
        raise InputError(f"{model} holds no bundle and no checkpoint; see `regard export --help`.")
    if hub := _HUB_ID.fullmatch(model):
        return {hub[1]: _cached(model, hub[1], model)}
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


def _fingerprint(checkpoint: Path) -> str:
    """All that decides an export: the checkpoint, its options, and the files that those name."""
    options = ExportOptions.gather(checkpoint)
    paths = [checkpoint, *options.paths()]
    if checkpoint.is_file():  # it may be an index of shards, or have a config beside it
        paths += [checkpoint.parent] * (checkpoint.suffix in (".json", ".safetensors", ".bin"))
    files = [path for path in paths if path.is_file()]
    files += sorted(
        file for path in paths for each in CHECKPOINT_PATTERNS for file in path.glob(each)
    )
    sums = (f"{file.name} {checksum(file)}" for file in dict.fromkeys(files))
    return " ".join([options.model_dump_json(), *sums])


def _cached(source: str, name: str, contents: str) -> Path:
    cache = Path(os.environ.get("REGARD_CACHE_DIR") or platformdirs.user_cache_dir("regard"))
    key = hashlib.sha256(f"{EXPORTER_VERSION} {contents}".encode()).hexdigest()[:16]
    folder = cache / f"{name}-{key}"
    if not is_bundle(folder):
        require_export_extra(source)
        cache.mkdir(parents=True, exist_ok=True)
        _export_in_child(source, folder)
    return folder


def _export_in_child(source: str, folder: Path) -> None:
    """torch and the checkpoint's memory leave with the child, and never enter a server."""
    command = [sys.executable, "-P", "-m", "regard.export", source, str(folder)]
    # The child ends when its input does, which is so even if this process is killed.
    childs_end, own_end = os.pipe()
    try:
        child = subprocess.run(command, stdin=childs_end, stdout=subprocess.PIPE, text=True)
    finally:
        os.close(childs_end)
        os.close(own_end)
    if child.returncode:
        raise ExportError(
            child.stdout.strip() or f"The export of {source} ended with status {child.returncode}."
        )
