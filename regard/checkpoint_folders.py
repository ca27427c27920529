"""Follows a Trainer's folder to its checkpoint, and an adapter to its base.

The exporter reads what these name, and the cache is keyed on it. Nothing here needs torch.
"""

import json
import re
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from regard.errors import ExportError

CONFIG_FILE = "config.json"
ADAPTER_CONFIG_FILE = "adapter_config.json"
TRAINER_STATE_FILE = "trainer_state.json"
INDEX_SUFFIX = ".index.json"
# In order of preference; each may instead be an index of shards.
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
ADAPTER_FILES = ("adapter_model.safetensors", "adapter_model.bin")

_STEP_FOLDER = re.compile(r"checkpoint-(\d+)")


class TrainerCheckpoint(NamedTuple):
    folder: Path
    reason: str
    """Why it was chosen, as a phrase for the user."""


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise ExportError(f"{path} is not valid JSON: {error}") from error


def weight_files(folder: Path) -> list[Path]:
    """Lists the weights that transformers would load from a folder, an adapter's aside."""
    for name in WEIGHT_FILES:
        if (folder / name).is_file():
            return [folder / name]
        index = folder / f"{name}{INDEX_SUFFIX}"
        if index.is_file() and any(shard.is_file() for shard in shards(index)):
            return shards(index)
    return []


def shards(index: Path) -> list[Path]:
    return sorted({index.parent / name for name in read_json(index).get("weight_map", {}).values()})


def has_adapter(folder: Path) -> bool:
    return any((folder / name).is_file() for name in (ADAPTER_CONFIG_FILE, *ADAPTER_FILES))


def trainer_checkpoint(folder: Path) -> TrainerCheckpoint | None:
    """Chooses the checkpoint that a Trainer's output folder stands for, if it is such a folder.

    A model that was saved into the folder itself goes before any checkpoint.
    """
    steps = {
        each: int(found[1])
        for each in folder.glob("checkpoint-*")
        if (found := _STEP_FOLDER.fullmatch(each.name)) and _holds_model(each)
    }
    if not steps:
        return None
    if _holds_model(folder):
        return TrainerCheckpoint(folder, "which holds a model of its own beside its checkpoints")
    # Trainer writes its state last, so a checkpoint without one may have been cut off.
    finished = [each for each in steps if (each / TRAINER_STATE_FILE).is_file()]
    last = max(finished or steps, key=steps.__getitem__)
    state = read_json(last / TRAINER_STATE_FILE) if finished else {}
    if not (recorded := state.get("best_model_checkpoint")):
        return TrainerCheckpoint(last, "the last checkpoint, since no best one is recorded")
    # The folder may have been moved since, even from Windows, so only the name counts.
    best = folder / PureWindowsPath(str(recorded)).name
    if best in steps:
        return TrainerCheckpoint(best, "the checkpoint that Trainer recorded as its best")
    return TrainerCheckpoint(last, f"the last checkpoint, since the best one, {best.name}, is gone")


def adapter_base(folder: Path) -> str | None:
    """Names the folder or the hub model that the adapter in this folder was trained on."""
    if weight_files(folder):
        return str(folder)
    config = read_json(folder / ADAPTER_CONFIG_FILE)
    if not (name := config.get("base_model_name_or_path")):
        return None
    # A relative path starts where the training ran, which is mostly just above the adapter.
    for start in (Path(), *folder.resolve().parents[:3]):
        if weight_files(start / name):
            return str(start / name)
    return f"{name}@{config['revision']}" if config.get("revision") else str(name)


def _holds_model(folder: Path) -> bool:
    return has_adapter(folder) or bool(weight_files(folder))
