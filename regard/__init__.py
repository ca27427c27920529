"""Serve ViT, Swin and Transformer models with ONNX Runtime. Importing this pulls in no torch."""

from regard.api import load_classifier, load_translator
from regard.errors import InputError, RegardError
from regard.runtime.translation.assembly import Translated
from regard.runtime.translation.job import Options
from regard.runtime.translation.translator import Translator
from regard.runtime.vision.classifier import Classifier
from regard.runtime.vision.predictions import Prediction

__all__ = [
    "Classifier",
    "InputError",
    "Options",
    "Prediction",
    "RegardError",
    "Translated",
    "Translator",
    "load_classifier",
    "load_translator",
]
