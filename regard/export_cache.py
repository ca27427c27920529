"""Exports a checkpoint or a hub model on first use, and finds its bundle again later."""

import hashlib
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import platformdirs

from regard.bundle import checksum, is_bundle
from regard.errors import ExportError
from regard.export_options import OPTIONS_FILE, ExportOptions
from regard.manifest import EXPORTER_VERSION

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


def is_checkpoint(path: Path) -> bool:
    return path.is_file() or any((path / each).is_file() for each in SOURCE_MARKS)


def bundle_of_checkpoint(path: Path, name: str) -> Path:
    return _cached(str(path), name, _fingerprint(path))


def bundle_of_hub_model(model_id: str, name: str) -> Path:
    return _cached(model_id, name, model_id)


def require_export_extra(source: str) -> None:
    if not all(map(importlib.util.find_spec, EXPORT_MODULES)):
        raise ExportError(
            f"Exporting {source} needs the export extra; in regard's folder, run "
            "pip install '.[export]'"
        )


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
