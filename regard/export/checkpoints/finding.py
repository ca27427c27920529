"""Finds a checkpoint's files: on the hub, in a folder, or as a bare file of weights."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.errors import HFValidationError

from regard.errors import ExportError, first_line
from regard.export.checkpoints import refusals

CONFIG_FILE = "config.json"
INDEX_SUFFIX = ".index.json"
# In order of preference; each may instead be an index of shards.
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
SMALL_FILES = ["*.json", "*.model", "*.spm", "merges.txt"]


@dataclass(frozen=True)
class Checkpoint:
    source: str
    revision: str | None
    weight_files: list[Path]
    folder: Path
    """Where its config and its tokenizer or image processor are."""
    config: dict[str, Any]
    """Empty for a bare file."""
    has_own_config: bool
    """Whether the weights lie in `folder`, under the names that transformers looks for."""

    @property
    def model_type(self) -> str | None:
        """transformers' name for the architecture. A timm config and a bare file have none."""
        found = self.config.get("model_type")
        return None if found in (None, "timm_wrapper") else str(found)


def find_checkpoint(source: str, base: str | None = None) -> Checkpoint:
    """A path, or a hub model as `id` or `id@revision`. `base` lends it a config."""
    path, revision = Path(source), None
    if path.is_file():
        name, files = path.name, _shards(path) if source.endswith(INDEX_SUFFIX) else [path]
        # Any other file beside a config may be of another model.
        described = path.name.removesuffix(INDEX_SUFFIX) in WEIGHT_FILES
        folder = path.parent
        if path.name.startswith("adapter_model."):
            raise refusals.adapter_error(path.name)
        if described:
            refusals.refuse_adapter(folder)
    else:
        folder, described = find_folder(source, with_weights=True), True
        name = path.resolve().name if path.is_dir() else source.partition("@")[0]
        revision = None if path.is_dir() else folder.name
        refusals.refuse_adapter(folder)
        if not (files := _weight_files(folder)):
            for each in sorted(folder.iterdir()):
                refusals.refuse_foreign_format(each)
            raise ExportError(f"{name} has no {' or '.join(WEIGHT_FILES)}; name the weights' file.")
    if base:
        folder, described = find_folder(base), True
    has_config = described and (base or (folder / CONFIG_FILE).is_file())
    config = read_json(folder / CONFIG_FILE) if has_config else {}
    if has_config:
        for file in (folder / each for each in refusals.CONFIG_FILES):
            if file.is_file():
                refusals.refuse_unapplied_keys(file.name, read_json(file))
    own = bool(has_config) and not base and files == _weight_files(folder)
    return Checkpoint(name, revision, files, folder, config, own)


def find_folder(source: str, with_weights: bool = False) -> Path:
    if Path(source).is_dir():
        return Path(source)
    repository, _, revision = source.partition("@")
    try:
        folder = _download(repository, revision or None, SMALL_FILES)
        for name in WEIGHT_FILES if with_weights else ():
            stem, suffix = name.split(".")
            _download(repository, revision or None, [name, f"{stem}-*.{suffix}"])
            if _weight_files(folder):
                break
    except HFValidationError as error:
        raise ExportError(
            f"{source} does not exist, and is not a Hugging Face model id."
        ) from error
    except Exception as error:  # the hub's, the HTTP client's or the disk's
        raise ExportError(
            f"{source} does not exist here, and downloading it failed: {first_line(error)}"
        ) from error
    return folder


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise ExportError(f"{path} is not valid JSON: {error}") from error


def _download(repository: str, revision: str | None, patterns: list[str]) -> Path:
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    folder = huggingface_hub.snapshot_download(
        repository, revision=revision, allow_patterns=patterns, ignore_patterns=["*/*"]
    )
    return Path(folder)


def _weight_files(folder: Path) -> list[Path]:
    for name in WEIGHT_FILES:
        if (folder / name).is_file():
            return [folder / name]
        index = folder / f"{name}{INDEX_SUFFIX}"
        if index.is_file() and any(shard.is_file() for shard in _shards(index)):
            return _shards(index)
    return []


def _shards(index: Path) -> list[Path]:
    return sorted({index.parent / name for name in read_json(index).get("weight_map", {}).values()})
