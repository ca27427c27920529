import io

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from regard import load_translator
from regard.export import export_bundle


@pytest.fixture
def export(tmp_path):
    return lambda source, **options: export_bundle(
        source, tmp_path / "out", precisions=[], force=True, **options
    )


@pytest.fixture
def assert_same_scores(photo, scores_of):
    """Compares a bundle with a model in memory, whose image processor lies in a folder."""

    def check(bundle, model, folder):
        files = list(map(photo, range(3)))
        processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
        inputs = processor([Image.open(io.BytesIO(each)) for each in files], return_tensors="pt")
        with torch.no_grad():
            expected = model.eval()(**inputs).logits.softmax(1).numpy()
        assert np.abs(scores_of(bundle, files) - expected).max() < 1e-4

    return check


@pytest.fixture
def assert_same_translations():
    """Compares a bundle with a model in memory, whose tokenizer lies in a folder."""

    def check(bundle, model, folder, prefix="to German: "):
        texts, expected = ["good morning.", "the train to town.", "you read a book."], []
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        for text in texts:
            ids = tokenizer(prefix + text, return_tensors="pt").input_ids
            [output] = model.eval().generate(input_ids=ids, max_new_tokens=3 * ids.shape[1] + 16)
            expected.append(tokenizer.decode(output, skip_special_tokens=True).strip())
        assert len(set(expected)) > 1
        with load_translator(bundle.folder, precision="fp32") as translator:
            found = translator.translate_batch(texts, "de", format="raw")
        assert [each.strip() for each in found] == expected

    return check
