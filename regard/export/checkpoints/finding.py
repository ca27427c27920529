"""Finds a checkpoint's files: on the hub, in a folder, or as a bare file of weights."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.errors import HFValidationError

from regard.checkpoint_folders import (
    ADAPTER_CONFIG_FILE,
    ADAPTER_FILES,
    CONFIG_FILE,
    INDEX_SUFFIX,
    WEIGHT_FILES,
    adapter_base,
    has_adapter,
    read_json,
    shards,
    trainer_checkpoint,
    weight_files,
)
from regard.errors import ExportError, first_line
from regard.export.checkpoints import refusals
from regard.export.checkpoints.adapters import Adapter, read_adapter

__all__ = ["CONFIG_FILE", "Checkpoint", "find_checkpoint", "find_folder", "read_json"]

logger = logging.getLogger(__name__)

SMALL_FILES = ["*.json", "*.model", "*.spm", "merges.txt"]


@dataclass(frozen=True)
class Checkpoint:
    source: str
    revision: str | None
    weight_files: list[Path]
    """With an adapter, these are its base's."""
    folder: Path
    """Where its config and its tokenizer or image processor are."""
    config: dict[str, Any]
    """Empty for a bare file."""
    has_own_config: bool
    """Whether all its weights lie in `folder`, under the names that transformers looks for."""
    adapter: Adapter | None = None
    scattered_over: tuple[Path, ...] = ()
    """If its files may lie in several folders: those, in order of preference."""

    @property
    def model_type(self) -> str | None:
        """transformers' name for the architecture. A timm config and a bare file have none."""
        found = self.config.get("model_type")
        return None if found in (None, "timm_wrapper") else str(found)


def find_checkpoint(source: str, base: str | None = None) -> Checkpoint:
    """Finds a path, or a hub model as `id` or `id@revision`.

    `base` lends it a config, and an adapter its weights too.
    """
    path = Path(source)
    if path.is_file():
        return _in_file(path, base)
    if not path.is_dir():
        folder = find_folder(source, with_weights=True)
        return replace(_in_folder(source.partition("@")[0], folder, base), revision=folder.name)
    name = path.resolve().name
    if chosen := trainer_checkpoint(path):
        logger.info("Using %s, %s", chosen.folder, chosen.reason)
        if chosen.folder != path:
            return _in_folder(f"{name}/{chosen.folder.name}", chosen.folder, base, path)
    return _in_folder(name, path, base)


def find_folder(source: str, with_weights: bool = False) -> Path:
    if Path(source).is_dir():
        return Path(source)
    repository, _, revision = source.partition("@")
    try:
        folder = _download(repository, revision or None, SMALL_FILES)
        if with_weights and has_adapter(folder):
            _download(repository, revision or None, list(ADAPTER_FILES))
        for name in WEIGHT_FILES if with_weights else ():
            stem, suffix = name.split(".")
            _download(repository, revision or None, [name, f"{stem}-*.{suffix}"])
            if weight_files(folder):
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


def _in_file(path: Path, base: str | None) -> Checkpoint:
    # Any other file beside a config may be of another model.
    described = path.name.removesuffix(INDEX_SUFFIX) in WEIGHT_FILES
    if (described or path.name in ADAPTER_FILES) and has_adapter(path.parent):
        return _with_adapter(path.name, path.parent, base)
    files = shards(path) if path.name.endswith(INDEX_SUFFIX) else [path]
    if base:
        return _described(path.name, files, find_folder(base))
    if described:
        return _described(path.name, files, path.parent)
    return Checkpoint(path.name, None, files, path.parent, {}, has_own_config=False)


def _in_folder(name: str, folder: Path, base: str | None, *outer: Path) -> Checkpoint:
    """Finds the model in a folder. An `outer` one lends what it lacks, such as a tokenizer."""
    if has_adapter(folder):
        return _with_adapter(name, folder, base, *outer)
    files = _required_weights(name, folder)
    if base:
        return _described(name, files, find_folder(base))
    return _described(name, files, folder, *outer)


def _with_adapter(name: str, folder: Path, base: str | None, *outer: Path) -> Checkpoint:
    adapter = read_adapter(folder)
    if not (base := base or adapter_base(folder)):
        raise ExportError(f"{ADAPTER_CONFIG_FILE} in {name} names no base; give one with --base.")
    try:
        if Path(base).is_file():
            files, base_folders = [Path(base)], []
        else:
            base_folders = [find_folder(base, with_weights=True)]
            files = _required_weights(base, base_folders[0])
    except ExportError as error:
        cause = str(error).rstrip(".")
        raise ExportError(f"The adapter's base {cause}. Name it with --base.") from error
    if any(has_adapter(each) and not each.samefile(folder) for each in base_folders):
        raise ExportError(f"The adapter's base {base} has an adapter too; merge that one first.")
    logger.info("Merging the LoRA adapter in %s into the weights in %s", name, base)
    found = _described(name, files, folder, *outer, *base_folders)
    return replace(found, adapter=adapter, has_own_config=False)


def _described(name: str, files: list[Path], *folders: Path) -> Checkpoint:
    """Gives these weights the first config in these folders, if there is one."""
    folder = next((each for each in folders if (each / CONFIG_FILE).is_file()), None)
    if folder is None:
        return Checkpoint(name, None, files, folders[0], {}, has_own_config=False)
    for file in (each / config for each in folders for config in refusals.CONFIG_FILES):
        if file.is_file():
            refusals.refuse_unapplied_keys(file.name, read_json(file))
    config, own = read_json(folder / CONFIG_FILE), files == weight_files(folder)
    scattered_over = folders if len(folders) > 1 else ()
    return Checkpoint(name, None, files, folder, config, own, scattered_over=scattered_over)


def _required_weights(name: str, folder: Path) -> list[Path]:
    if files := weight_files(folder):
        return files
    for each in sorted(folder.iterdir()):
        refusals.refuse_foreign_format(each)
    raise ExportError(f"{name} has no {' or '.join(WEIGHT_FILES)}; name the weights' file.")


def _download(repository: str, revision: str | None, patterns: list[str]) -> Path:
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    folder = huggingface_hub.snapshot_download(
        repository, revision=revision, allow_patterns=patterns, ignore_patterns=["*/*"]
    )
    return Path(folder)
