"""Finds and reads a Hugging Face checkpoint."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
import safetensors.torch
import torch
from huggingface_hub.errors import HFValidationError
from torch import Tensor

from regard.errors import ExportError, first_line

CONFIG_FILE = "config.json"
# In order of preference; each may instead be an index of shards.
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


@dataclass(frozen=True)
class Checkpoint:
    source: str
    revision: str | None
    folder: Path

    def model_type(self) -> str:
        try:
            return str(_read_json(self.folder / CONFIG_FILE).get("model_type"))
        except FileNotFoundError:
            raise ExportError(
                f"{self.source} has no {CONFIG_FILE}; save the model with save_pretrained."
            ) from None

    def weights(self) -> dict[str, Tensor]:
        weights: dict[str, Tensor] = {}
        for path in _weight_files(self.folder):
            try:
                if path.suffix == ".safetensors":
                    weights |= safetensors.torch.load_file(path)
                else:
                    weights |= torch.load(path, map_location="cpu", weights_only=True)
            except Exception as error:  # the two loaders fail in many ways
                raise ExportError(f"{path} cannot be read: {first_line(error)}") from error
        if not weights:
            raise ExportError(f"{self.source} has no {' or '.join(WEIGHT_FILES)}.")
        return weights


def find_checkpoint(source: str) -> Checkpoint:
    """A folder, or a hub model as `id` or `id@revision`, which is downloaded."""
    path = Path(source)
    if path.is_dir():
        return Checkpoint(path.resolve().name, None, path)
    if path.is_file():
        raise ExportError(f"{source} is a single file; give the folder that save_pretrained wrote.")
    repository, _, revision = source.partition("@")
    try:
        folder = _download(repository, revision or None, ["*.json", "*.model"])
        for name in WEIGHT_FILES:
            stem, suffix = name.split(".")
            _download(repository, revision or None, [name, f"{stem}-*.{suffix}"])
            if _weight_files(folder):
                break
    except HFValidationError as error:
        raise ExportError(f"{source} is neither a folder nor a Hugging Face model id.") from error
    except Exception as error:  # the hub's, the HTTP client's or the disk's
        raise ExportError(
            f"{source} is not a folder, and downloading it failed: {first_line(error)}"
        ) from error
    return Checkpoint(repository, folder.name, folder)


def _download(repository: str, revision: str | None, patterns: list[str]) -> Path:
    folder = huggingface_hub.snapshot_download(
        repository, revision=revision, allow_patterns=patterns, ignore_patterns=["*/*"]
    )
    return Path(folder)


def _weight_files(folder: Path) -> list[Path]:
    for name in WEIGHT_FILES:
        if (folder / name).is_file():
            return [folder / name]
        if (index := folder / f"{name}.index.json").is_file():
            shards = [folder / shard for shard in set(_read_json(index)["weight_map"].values())]
            if any(shard.is_file() for shard in shards):
                return sorted(shards)
    return []


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ExportError(f"{path} is not valid JSON: {error}") from error
