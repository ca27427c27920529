"""Turns what a user names as a model into bundles, exporting to the cache where it must."""

import hashlib
import importlib.util
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock

from regard.errors import ExportError, InputError
from regard.manifest import EXPORTER_VERSION, Bundle, checksum, is_bundle

DEFAULTS = {
    "vit": "google/vit-base-patch16-224",
    "swin": "microsoft/swin-tiny-patch4-window7-224",
    "t5": "google-t5/t5-small",
}
EXPORT_MODULES = ("torch", "transformers", "onnx", "safetensors", "babel")
CHECKPOINT_PATTERNS = ("*.json", "*.model", "*.safetensors", "pytorch_model*.bin")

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


def require_export_extra(source: str) -> None:
    if not all(map(importlib.util.find_spec, EXPORT_MODULES)):
        raise ExportError(
            f"Exporting {source} needs the export extra: pip install 'regard[export]'"
        )


def _find(model: str) -> dict[str, Path]:
    path = Path(model).expanduser()
    name = path.resolve().name
    if is_bundle(path):
        return {name: path}
    if (path / "config.json").is_file():
        files = sorted(file for pattern in CHECKPOINT_PATTERNS for file in path.glob(pattern))
        contents = " ".join(f"{file.name} {checksum(file)}" for file in files)
        return {name: _cached(str(path), name, contents)}
    if model in DEFAULTS:
        return {model: _find(DEFAULTS[model]).popitem()[1]}
    if path.is_dir():
        # A name with a dot in front is an export that is still being written.
        if bundles := {each.name: each for each in sorted(path.glob("[!.]*")) if is_bundle(each)}:
            return bundles
        raise InputError(f"{model} holds no bundle and no checkpoint; see `regard export --help`.")
    if path.exists():
        raise InputError(f"{model} is a file; name the folder of a bundle or of a checkpoint.")
    if hub := _HUB_ID.fullmatch(model):
        return {hub[1]: _cached(model, hub[1], model)}
    raise InputError(f"{model} does not exist, and is not a Hugging Face model id.")


def _cached(source: str, name: str, contents: str) -> Path:
    cache = Path(os.environ.get("REGARD_CACHE_DIR") or platformdirs.user_cache_dir("regard"))
    key = hashlib.sha256(f"{EXPORTER_VERSION} {contents}".encode()).hexdigest()[:16]
    folder = cache / f"{name}-{key}"
    if not is_bundle(folder):
        require_export_extra(source)
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / f".{key}.lock"):
            if not is_bundle(folder):
                _export_in_child(source, folder)
    return folder


def _export_in_child(source: str, folder: Path) -> None:
    """torch and the checkpoint's memory leave with the child, and never enter a server."""
    command = [sys.executable, "-P", "-m", "regard.export", source, str(folder)]
    child = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
    if child.returncode:
        raise ExportError(
            child.stdout.strip() or f"The export of {source} ended with status {child.returncode}."
        )
