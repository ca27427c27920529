"""Serve ViT, Swin and T5 models with ONNX Runtime. Importing this pulls in no torch."""

from regard.api import load_classifier, load_translator
from regard.errors import InputError, RegardError
from regard.runtime.translation.translator import Translator
from regard.runtime.vision.classifier import Classifier, Prediction

__all__ = [
    "Classifier",
    "InputError",
    "Prediction",
    "RegardError",
    "Translator",
    "load_classifier",
    "load_translator",
]
