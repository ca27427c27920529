"""The Python API: the same classifier and translator that the server calls."""

from pathlib import Path
from typing import Any

from regard import catalog
from regard.manifest import Bundle, Task
from regard.runtime.backend import Backend
from regard.runtime.devices.device import find_device
from regard.runtime.lanes import start_backend
from regard.runtime.translation.translator import Translator
from regard.runtime.vision.classifier import Classifier
from regard.settings import ModelSettings


def load_classifier(model: str | Path = "vit", **settings: Any) -> Classifier:
    """Load a bundle, a checkpoint, a hub model or a default; `settings` are `ModelSettings`'."""
    return Classifier(*_find(model, "classification", ModelSettings(**settings)))


def load_translator(model: str | Path = "t5", **settings: Any) -> Translator:
    """Load a bundle, a checkpoint, a hub model or a default; `settings` are `ModelSettings`'."""
    return Translator(*_find(model, "translation", ModelSettings(**settings)))


def _find(
    model: str | Path, task: Task, settings: ModelSettings
) -> tuple[str, Bundle, ModelSettings, Backend]:
    device = find_device(settings.device, settings.threads)  # before an export, not after it
    entry = catalog.resolve_one(str(model), task)
    return (
        entry.name,
        entry.bundle,
        settings,
        start_backend(entry.name, entry.bundle, settings, device),
    )
