"""The Python API: the same classifier and translator that the server calls."""

from pathlib import Path
from typing import Any, cast

from regard import catalog
from regard.manifest import Task
from regard.runtime.devices.device import find_device
from regard.runtime.loading import load_model
from regard.runtime.model import Model
from regard.runtime.translation.translator import Translator
from regard.runtime.vision.classifier import Classifier
from regard.settings import ModelSettings


def load_classifier(model: str | Path = "vit", **settings: Any) -> Classifier:
    """Load a bundle, a checkpoint, a hub model or a default; `settings` are `ModelSettings`'."""
    return cast(Classifier, _load(model, "classification", ModelSettings(**settings)))


def load_translator(model: str | Path = "t5", **settings: Any) -> Translator:
    """Load a bundle, a checkpoint, a hub model or a default; `settings` are `ModelSettings`'."""
    return cast(Translator, _load(model, "translation", ModelSettings(**settings)))


def _load(model: str | Path, task: Task, settings: ModelSettings) -> Model:
    device = find_device(settings.device, settings.threads)  # before an export, not after it
    entry = catalog.resolve_one(str(model), task)
    return load_model(entry.name, entry.bundle, settings, device)
