"""Real weights of a backbone, and of a classifier with no table: `make test-large`."""

import httpx
import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from benchmarks.load import serving
from regard import load_classifier

pytestmark = pytest.mark.large


@pytest.fixture
def photos(shared_data):
    return sorted((shared_data / "photos").glob("*.JPEG"))


@torch.no_grad()
def reference_outputs(name, model_class, files):
    model = model_class.from_pretrained(name)
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
    return [model(**processor(Image.open(x).convert("RGB"), return_tensors="pt")) for x in files]


def test_dinov2s_embeddings_are_transformers_at_the_default_precision(from_hub, photos):
    name = "facebook/dinov2-small"
    with load_classifier(from_hub(name).folder) as model:
        assert model.precision == "int8"
        found = torch.from_numpy(np.stack(model.embed_batch(photos)))
    outputs = reference_outputs(name, transformers.AutoModel, photos)
    cosines = torch.cosine_similarity(found, torch.cat([each.pooler_output for each in outputs]))
    print(f"{len(photos)} photos: mean cosine {cosines.mean():.4f}, least {cosines.min():.4f}")
    assert cosines.min() >= 0.99


def test_resnet_50_serves_through_torch_onnx(from_hub, photos, command):
    name, photos = "microsoft/resnet-50", photos[::5]
    bundle = from_hub(name)
    print(bundle.describe())
    with serving([*command, "serve", bundle.folder]) as server:
        files = [("file", each.read_bytes()) for each in photos]
        answers = httpx.post(f"{server.url}/classify/batch", files=files, timeout=120).json()
    outputs = reference_outputs(name, transformers.AutoModelForImageClassification, photos)
    for answer, output in zip(answers, outputs, strict=True):
        best, (score, index) = answer["predictions"][0], output.logits[0].softmax(0).max(0)
        assert (best["index"], best["score"]) == (index, pytest.approx(float(score), abs=1e-3))
