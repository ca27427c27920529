"""Exports a checkpoint or a hub model on first use, and finds its bundle again later."""

import hashlib
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import platformdirs

from regard.bundle import checksum, is_bundle
from regard.checkpoint_folders import (
    ADAPTER_CONFIG_FILE,
    CONFIG_FILE,
    adapter_base,
    trainer_checkpoint,
)
from regard.errors import ExportError
from regard.export_options import OPTIONS_FILE, ExportOptions
from regard.manifest import EXPORTER_VERSION

EXPORT_MODULES = ("torch", "transformers", "onnx", "safetensors", "wordfreq")
SOURCE_MARKS = (CONFIG_FILE, ADAPTER_CONFIG_FILE, OPTIONS_FILE)
CHECKPOINT_PATTERNS = (
    "*.json",
    "*.model",
    "*.spm",
    "merges.txt",
    "*.safetensors",
    "pytorch_model*.bin",
    "adapter_model.bin",
)


def is_checkpoint(path: Path) -> bool:
    if path.is_file() or any((path / each).is_file() for each in SOURCE_MARKS):
        return True
    return trainer_checkpoint(path) is not None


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
    if folder := _model_folder(checkpoint):
        paths.append(folder)
        has_base = not options.base and (folder / ADAPTER_CONFIG_FILE).is_file()
        if has_base and (base := adapter_base(folder)):
            paths.append(Path(base))  # a hub model has no files here, and counts by its name
    files = [path for path in paths if path.is_file()]
    files += sorted(
        file for path in paths for each in CHECKPOINT_PATTERNS for file in path.glob(each)
    )
    sums = (f"{file.name} {checksum(file)}" for file in dict.fromkeys(files))
    return " ".join([options.model_dump_json(), *sums])


def _model_folder(checkpoint: Path) -> Path | None:
    """Finds the folder that an export reads. A bare file of weights has none."""
    if checkpoint.is_file():  # it may be an index of shards, or have a config beside it
        return checkpoint.parent if checkpoint.suffix in (".json", ".safetensors", ".bin") else None
    chosen = trainer_checkpoint(checkpoint)
    return chosen.folder if chosen else checkpoint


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
