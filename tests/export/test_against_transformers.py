"""Each architecture on tiny random configs, from a file's bytes or a text to the answer."""

import io
import json

import numpy as np
import pytest
import transformers
from PIL import Image

from benchmarks.random_models import TASKS, TOY, random_sentences, save_random_model
from regard import load_classifier, load_translator
from regard.export import export_bundle

PREFIX = TASKS["translation_en_to_fr"]["prefix"]


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        ("vit", {}),
        ("vit", {"image_size": (24, 40), "qkv_bias": False, "hidden_act": "relu"}),
        ("vit", {"problem_type": "multi_label_classification", "hidden_size": 20}),
        ("swin", {}),
        ("swin", {"image_size": (30, 44), "window_size": 3, "mlp_ratio": 2.5}),
        ("swin", {"depths": [1, 3, 2], "num_heads": [1, 2, 4], "qkv_bias": False}),
    ],
)
def test_scores_match(architecture, changes, tmp_path, photo):
    folder = save_random_model(tmp_path / "in", architecture, 1, **TOY[architecture] | changes)
    bundle = export_bundle(folder, tmp_path / "out")
    assert bundle.manifest.precisions == ["fp32", "fp16", "int8"]
    files = [photo(seed, (50 + 30 * seed, 70), "JPEG") for seed in range(4)]
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    inputs = processor([Image.open(io.BytesIO(file)) for file in files], return_tensors="pt")
    logits = transformers.AutoModelForImageClassification.from_pretrained(folder)(**inputs).logits
    expected = logits.sigmoid() if "problem_type" in changes else logits.softmax(1)
    with load_classifier(bundle.folder, precision="fp32") as classifier:
        for answer, row in zip(classifier.classify_batch(files, 99), expected, strict=True):
            assert [each.index for each in answer] == row.argsort(descending=True).tolist()
            assert [each.label for each in answer] == [f"LABEL_{each.index}" for each in answer]
            scores = sorted(row.tolist(), reverse=True)
            assert [each.score for each in answer] == pytest.approx(scores, abs=1e-5)


@pytest.mark.parametrize(
    ("seed", "changes", "generation"),
    [
        (2, {}, {}),
        (2, {"d_kv": 5, "num_decoder_layers": 3}, {"num_beams": 3, "early_stopping": True}),
        (2, {}, {"num_beams": 8, "length_penalty": 0.6}),
        (2, {}, {"num_beams": 2, "length_penalty": 2.0, "early_stopping": "never"}),
        (3, {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}, {"num_beams": 4}),
    ],
)
def test_translations_match_generate(seed, changes, generation, tmp_path):
    folder = save_random_model(tmp_path / "in", "t5", seed, **TOY["t5"] | changes)
    settings = {"decoder_start_token_id": 0, "eos_token_id": 1, "pad_token_id": 0} | generation
    (folder / "generation_config.json").write_text(json.dumps(settings))
    oracle = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    sentences, expected = random_sentences(8, np.random.default_rng(0), 1, 6), []
    for sentence in sentences:
        source = tokenizer(PREFIX + sentence, return_tensors="pt").input_ids
        [output] = oracle.generate(source, max_new_tokens=3 * source.shape[1] + 16, use_cache=False)
        expected.append(tokenizer.decode(output, skip_special_tokens=True))
    assert len({len(text) for text in expected}) > 2
    bundle = export_bundle(folder, tmp_path / "out")
    with load_translator(bundle.folder, precision="fp32") as translator:
        assert translator.translate_batch(sentences, "fr") == expected
