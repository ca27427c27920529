"""Tiny random models of each transformers family, with the image processor that it ships with."""

import io

import torch
import transformers
from PIL import Image

from benchmarks import random_models
from benchmarks.random_models import TOY

VIT = {name: value for name, value in TOY["vit"].items() if name != "num_labels"}
SWIN = {name: value for name, value in TOY["swin"].items() if name != "num_labels"}
CROPPED = {"size": {"shortest_edge": 37}, "crop_size": {"height": 32, "width": 32}}
SQUASHED = {"size": {"height": 32, "width": 32}}
PROCESSORS = {
    "dinov2": ("Bit", CROPPED),
    "dinov2_with_registers": ("Bit", CROPPED),
    "beit": ("Beit", SQUASHED),
    "clip": ("CLIP", CROPPED),
    "siglip": ("Siglip", SQUASHED),
}


@torch.no_grad()
def randomize(model):
    """Also give layer scales and learned queries a size at which a mistake in them shows."""
    for name, weight in random_models.randomize(model).named_parameters():
        if "lambda" in name or "gamma" in name:
            weight.normal_(1, 0.2)
        elif name.endswith("logit_scale"):
            weight.normal_(1, 0.3)
        elif name.endswith(("probe", "latent")):
            weight.normal_()
    return model.eval()


def make_model(model_type, **changes):
    torch.manual_seed(0)
    settings = (SWIN if "swin" in model_type else VIT) | changes
    if model_type in ("clip", "siglip"):
        settings = {"vision_config": settings}
    config = transformers.AutoConfig.for_model(model_type, num_labels=10, **settings)
    return randomize(transformers.AutoModelForImageClassification.from_config(config))


def save(model, folder, **processor_changes):
    name, settings = PROCESSORS.get(model.config.model_type, ("ViT", SQUASHED))
    model.save_pretrained(folder)
    processor = getattr(transformers, f"{name}ImageProcessorPil")(**settings | processor_changes)
    processor.save_pretrained(folder)
    return folder


def processed(folder, files, **changes):
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil", **changes)
    return processor([Image.open(io.BytesIO(x)) for x in files], return_tensors="pt").pixel_values


def turn_grey(file):
    grey = io.BytesIO()
    Image.open(io.BytesIO(file)).convert("L").save(grey, "PNG")
    return grey.getvalue()


def probabilities(logits):
    return logits.softmax(1).detach().numpy()
