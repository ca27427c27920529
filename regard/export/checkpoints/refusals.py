"""What stops an export by name: sources that are no weights, and what regard would not apply."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from regard.errors import ExportError

CONFIG_FILES = (
    "config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "tokenizer_config.json",
)
UNAPPLIED_KEYS = {
    "auto_map": "names the checkpoint's own code, which regard never runs; remove it if "
    "transformers' own classes give the same answers",
    "quantization_config": "says that the weights are quantized; export the original ones",
    "transformers_weights": "names another file of weights; call that file model.safetensors, "
    "and remove the key",
}
FOREIGN_FORMATS = {
    ".onnx": "an ONNX graph",
    ".ort": "an ONNX Runtime graph",
    ".engine": "a TensorRT engine",
    ".plan": "a TensorRT engine",
    ".gguf": "a GGUF model",
    ".h5": "a Keras model",
    ".keras": "a Keras model",
    ".pb": "a TensorFlow graph",
    ".tflite": "a TensorFlow Lite model",
    ".msgpack": "a Flax model",
    ".pt2": "a torch.export program",
}

_ADAPTER_PARTS = ("lora_", "base_layer", "modules_to_save", "ia3_")
_LFS_POINTER = b"version https://git-lfs"
_START_BYTES = 2**20


def refuse_unapplied_keys(file_name: str, keys: Mapping[str, Any]) -> None:
    for key, reason in UNAPPLIED_KEYS.items():
        if keys.get(key):
            raise ExportError(f"{key} in {file_name} {reason}.")


def refuse_unapplied_weight(name: str, tensor: Tensor) -> None:
    if any(part.startswith(_ADAPTER_PARTS) for part in name.split(".")):
        raise ExportError(
            f"The weight {name} belongs to a PEFT adapter; save the adapter with "
            "save_pretrained(), and export that folder."
        )
    if name.endswith("weight") and (
        tensor.element_size() == 1 or not torch.is_floating_point(tensor)
    ):
        raise ExportError(f"The weight {name} is quantized to {tensor.dtype}; export the original.")


def refuse_foreign_format(path: Path) -> None:
    if kind := FOREIGN_FORMATS.get(path.suffix.lower()):
        raise ExportError(
            f"{path} is {kind}; regard writes its own graphs, so name the PyTorch checkpoint that "
            "it was made from."
        )


def refuse_by_contents(path: Path) -> None:
    """Says what a file holds, where it was found not to hold weights by name."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            names = {Path(name).name: name for name in archive.namelist()}
            if "constants.pkl" in names:
                raise ExportError(
                    f"{path} is a TorchScript program; save the model's state_dict() with "
                    "torch.save(torch.jit.load(FILE).state_dict(), NEW_FILE), and export that."
                )
            if "data.pkl" not in names:
                return
            with archive.open(names["data.pkl"]) as pickled:
                start = pickled.read(_START_BYTES)
    else:
        with path.open("rb") as file:
            start = file.read(_START_BYTES)
    if start.startswith(_LFS_POINTER):
        raise ExportError(f"{path} is a Git LFS pointer; fetch the weights with `git lfs pull`.")
    # Every nn.Module has this attribute, whatever its class.
    if b"_forward_hooks" in start:
        raise ExportError(
            f"{path} holds a whole pickled model, whose code regard never runs; save the model's "
            "state_dict() with torch.save(model.state_dict(), FILE), and export that."
        )
