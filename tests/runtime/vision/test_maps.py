import io

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from regard import load_classifier


def run_oracle(folder, data):
    model = transformers.AutoModelForImageClassification.from_pretrained(
        folder, attn_implementation="eager"
    ).requires_grad_(False)
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    inputs = processor(Image.open(io.BytesIO(data)), return_tensors="pt")
    return model, model.base_model(**inputs, output_attentions=True)


def unit(cells):
    return ((cells - cells.min()) / (cells.max() - cells.min())).numpy()


def test_vit_rollout_matches_the_product_of_transformers_attentions(checkpoints, bundles, photo):
    flow = identity = torch.eye(17)
    for layer in run_oracle(checkpoints / "vit", photo())[1].attentions:
        flow = (layer[0].mean(0) + identity) / 2 @ flow
    with load_classifier(bundles / "vit", precision="fp32") as classifier:
        found = classifier.attention(photo())
    assert np.array(found.map) == pytest.approx(unit(flow[0, 1:].view(4, 4)), abs=1e-3)


def test_swin_evidence_is_the_head_applied_to_each_token(checkpoints, bundles, photo):
    model, outputs = run_oracle(checkpoints / "swin", photo())
    evidence = model.classifier(outputs.last_hidden_state)[0, :, 7].view(8, 8)
    with load_classifier(bundles / "swin", precision="fp32") as classifier:
        found = classifier.attention(photo(), label="LABEL_7")
    assert np.array(found.map) == pytest.approx(unit(evidence), abs=1e-3)
