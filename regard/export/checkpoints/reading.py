"""Reads the weights out of a checkpoint as a training script saved it. None of its code runs."""

import contextlib
import zipfile
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from regard.errors import ExportError, first_line
from regard.export.checkpoints import refusals

Weights = dict[str, Tensor]

# Where training scripts keep the model beside the optimizer's state, in order of preference.
MODEL_KEYS = ("model", "state_dict", "model_state_dict", "model_state", "module", "net")
# What DataParallel and torch.compile add to a name.
WRAPPERS = {"module", "_orig_mod"}
LOSSES = ("criterion.", "loss.", "loss_fn.")


def read_weights(files: Iterable[Path], ignore: Iterable[str] = ()) -> Weights:
    unused, weights = (*LOSSES, *ignore), {}
    for path in files:
        for saved, tensor in read_state(path).items():
            name = ".".join(part for part in saved.split(".") if part not in WRAPPERS)
            if not (name.startswith(unused) or saved.startswith(unused)):
                refusals.refuse_unapplied_weight(name, tensor)
                weights[name] = tensor
    return weights


def saved_names(files: Iterable[Path]) -> set[Any]:
    """The keys at the top of these files, as they were saved."""
    return {name for path in files for name in _load(path)}


def unwrap(weights: Weights, signature: str) -> Weights | None:
    """The weights without the names of the modules that hold the one called `signature`."""
    found = [name for name in weights if f".{name}".endswith(f".{signature}")]
    if not found:
        return None
    if len(found) > 1:
        raise ExportError(
            f"The checkpoint holds several models, with {found[0]} and {found[1]}; "
            "leave one out with --ignore."
        )
    holders = found[0].removesuffix(signature).split(".")[:-1]
    unwrapped: Weights = {}
    for name, tensor in weights.items():
        parts = name.split(".")
        shared = next(
            (n for n, each in enumerate(holders) if parts[n : n + 1] != [each]), len(holders)
        )
        if unwrapped.setdefault(".".join(parts[shared:]), tensor) is not tensor:
            raise ExportError(f"The checkpoint has {name} twice; leave one out with --ignore.")
    return unwrapped


def read_state(path: Path) -> Mapping[str, Tensor]:
    """Reads one file's weights, under the names that they were saved with."""
    refusals.refuse_foreign_format(path)
    try:
        return _find_state(_load(path), path)
    except ExportError:
        with contextlib.suppress(OSError, zipfile.BadZipFile):
            refusals.refuse_by_contents(path)
        raise


def _load(path: Path) -> Any:
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        with torch.serialization.safe_globals(_stand_ins(path)):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # the two loaders fail in many ways
        cause = "it is cut off, is no checkpoint, or is from before torch 1.6 and holds objects"
        if isinstance(error, OSError) or path.suffix == ".safetensors":
            cause = first_line(error)
        raise ExportError(f"{path} cannot be read: {cause}.") from error


def _stand_ins(path: Path) -> list[Any]:
    """Scripts save their arguments and configs too. Those load as empty dicts, and do nothing."""
    if not zipfile.is_zipfile(path):
        return []
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    return [(_Opaque if name.startswith("numpy") else _AsDict, name) for name in names]


class _AsDict:
    def __new__(cls, *_: Any) -> Any:
        return OrderedDict()


class _Opaque:
    """For NumPy's objects, whose state is no dict."""

    def __init__(self, *_: Any) -> None: ...

    def __setstate__(self, _: Any) -> None: ...


def _find_state(saved: Any, path: Path) -> Mapping[str, Tensor]:
    if _is_state(saved):
        return dict(saved)
    entries = saved.items() if isinstance(saved, Mapping) else ()
    states = {key: value for key, value in entries if _is_state(value)}
    if key := next((key for key in MODEL_KEYS if key in states), None):
        return dict(states[key])
    if len(states) == 1:
        return dict(states.popitem()[1])
    if states:
        keys = ", ".join(map(str, states))
        raise ExportError(f"{path} holds several models, under {keys}; save one by itself.")
    raise ExportError(f"{path} holds no weights by name; save the model's state_dict().")


def _is_state(value: Any) -> bool:
    entries = value.items() if isinstance(value, Mapping) else ()
    return bool(entries) and all(isinstance(k, str) and isinstance(v, Tensor) for k, v in entries)
