"""Starts the right kind of model for a bundle."""

from regard.bundle import Bundle
from regard.manifest import Task
from regard.runtime.backend import Backend
from regard.runtime.devices.device import Device
from regard.runtime.model import Model
from regard.runtime.precision import start_backend
from regard.runtime.translation.translator import Translator
from regard.runtime.vision.classifier import Classifier
from regard.settings import ModelSettings

MODEL_TYPES: dict[Task, type[Model]] = {"classification": Classifier, "translation": Translator}


def load_model(name: str, bundle: Bundle, settings: ModelSettings, device: Device) -> Model:
    backend = start_backend(name, bundle, settings, device)
    try:
        return make_model(name, bundle, settings, backend)
    except BaseException:
        backend.close()
        raise


def make_model(name: str, bundle: Bundle, settings: ModelSettings, backend: Backend) -> Model:
    return MODEL_TYPES[bundle.manifest.spec.task](name, bundle, settings, backend)
