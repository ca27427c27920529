"""Real weights beyond the defaults, and a model past ONNX's 2 GB limit: `make test-large`."""

import pytest
import transformers

from benchmarks.fidelity import OtherPictures
from benchmarks.random_models import save_random_model
from regard import load_classifier, load_translator
from regard.export import export_bundle
from regard.export.probes import SENTENCES

pytestmark = pytest.mark.large


@pytest.mark.parametrize(
    ("name", "target", "prefix", "texts"),
    [
        ("google-t5/t5-base", "de", "translate English to German: ", SENTENCES),
        ("google/flan-t5-small", "fr", "translate English to French: ", SENTENCES),
        ("facebook/bart-large-cnn", "en", "", [" ".join(SENTENCES), " ".join(SENTENCES[:2:-1])]),
    ],
)
def test_real_translators_match_generate(name, target, prefix, texts, from_hub):
    bundle = from_hub(name, pair=f"en:{target}")
    print(bundle.describe())
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    with load_translator(bundle.folder, precision="fp32") as translator:
        for beams in (1, 4):
            found = translator.translate_batch(texts, target, "en", format="raw", beam_size=beams)
            for text, translation in zip(texts, found, strict=True):
                inputs = tokenizer(prefix + text, return_tensors="pt")
                # Where regard stops a loop.
                limit = 3 * inputs.input_ids.shape[1] + 16 + translator.spec.generation.min_length
                [output] = model.generate(**inputs, num_beams=beams, max_new_tokens=limit)
                assert translation == tokenizer.decode(
                    output, skip_special_tokens=True, clean_up_tokenization_spaces=False
                )


def test_bart_keeps_int8_and_a_batch_changes_none_of_its_summaries(from_hub):
    bundle = from_hub("facebook/bart-large-cnn", pair="en:en", precisions=["int8"])
    print(bundle.describe())
    texts = [" ".join(SENTENCES), " ".join(SENTENCES[:2:-1]), " ".join(SENTENCES[2:])]
    options = {"format": "raw", "beam_size": 1}
    with load_translator(bundle.folder) as translator:
        assert translator.precision == "int8"
        together = translator.translate_batch(texts, "en", "en", **options)
        alone = [translator.translate_batch([text], "en", "en", **options)[0] for text in texts]
    assert together == alone


def test_a_sensitive_classifier_keeps_the_fidelity_table(from_hub, shared_data):
    bundle = from_hub("timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k", precisions=["int8"])
    holds, figures = OtherPictures(bundle.folder, shared_data).reduced(bundle.folder, "int8")
    print(bundle.describe(), figures, sep="\n")
    assert bundle.manifest.checks["int8"].float_products
    assert holds, figures


def test_a_model_past_two_gigabytes_exports_and_serves(tmp_path, photo):
    huge = {"hidden_size": 1280, "num_hidden_layers": 32, "intermediate_size": 5120}
    save_random_model(tmp_path / "in", "vit", **huge, num_attention_heads=16, image_size=112)
    bundle = export_bundle(tmp_path / "in", tmp_path / "out", precisions=["int8"])
    print(bundle.describe())
    assert (bundle.folder / "fp32" / "weights.bin").stat().st_size > 2**31
    with load_classifier(bundle.folder, precision="fp32") as classifier:
        assert sum(each.score for each in classifier.classify(photo())) == pytest.approx(1)
