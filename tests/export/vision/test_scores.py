"""The user's final scores are those of transformers' pipeline, whatever the head is for."""

import io
import json
import shutil

import pytest
import torch
import transformers
from PIL import Image

from benchmarks.random_models import TOY, save_random_model
from regard import load_classifier
from regard.errors import ExportError
from regard.export import export_bundle
from regard.export.vision import recipe


def save_head(folder, outputs, problem_type, offset=0):
    settings = TOY["vit"] | {"num_labels": outputs, "problem_type": problem_type}
    save_random_model(folder, "vit", **settings)
    model = transformers.AutoModelForImageClassification.from_pretrained(folder)
    with torch.no_grad():
        model.classifier.bias += offset
    model.save_pretrained(folder)
    return folder


def pipeline_answers(folder, file):
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    pipeline = transformers.pipeline("image-classification", str(folder), image_processor=processor)
    return {each["label"]: each["score"] for each in pipeline(Image.open(io.BytesIO(file)))}


@pytest.mark.parametrize(
    ("outputs", "problem_type", "offset"),
    [
        (1, "regression", 37),
        (3, "regression", -1000),
        (1, None, 0),
        (3, "multi_label_classification", 0),
        (3, "single_label_classification", 0),
    ],
)
def test_default_scores_are_the_pipelines(outputs, problem_type, offset, tmp_path, photo):
    folder = save_head(tmp_path / "in", outputs, problem_type, offset)
    expected = pipeline_answers(folder, photo())
    bundle = export_bundle(folder, tmp_path / "out")
    for precision, tolerance in (("fp32", 1e-3), ("auto", 0.03)):
        with load_classifier(bundle.folder, precision=precision) as classifier:
            found = {each.label: each.score for each in classifier.classify(photo())}
            assert classifier.attention(photo()).prediction == classifier.classify(photo())[0]
        assert found == pytest.approx(expected, abs=tolerance)


def test_wrong_scores_fail_the_check_though_the_logits_agree(tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "choose_scores", lambda *_: "sigmoid")
    with pytest.raises(ExportError, match=r"disagree with transformers .* scores within 0\.9"):
        export_bundle(save_head(tmp_path / "in", 1, "regression", 37), tmp_path / "out")


def test_an_option_says_what_a_config_does_not(tmp_path, photo):
    folder = save_head(tmp_path / "in", 1, None, 37)
    bundle = export_bundle(folder, tmp_path / "out", precisions=[], regression=True)
    with load_classifier(bundle.folder) as classifier:
        assert classifier.classify(photo())[0].score == pytest.approx(37, abs=4)


def test_the_oracle_reads_the_folder_by_itself(checkpoints, tmp_path, monkeypatch):
    """So a fault in regard's own reading cannot agree with itself."""
    from regard.export import exporter

    read = exporter.read_weights

    def misread(*arguments):
        weights = read(*arguments)
        return weights | {"classifier.weight": weights["classifier.weight"].flip(0)}

    monkeypatch.setattr(exporter, "read_weights", misread)
    with pytest.raises(ExportError, match="disagree with transformers"):
        export_bundle(checkpoints / "vit", tmp_path / "out")


def test_labels_that_repeat_keep_their_own_scores(checkpoints, tmp_path):
    folder = shutil.copytree(checkpoints / "vit", tmp_path / "in")
    config = json.loads((folder / "config.json").read_text())
    config["id2label"] = dict.fromkeys(config["id2label"], "crane")
    (folder / "config.json").write_text(json.dumps(config))
    manifest = export_bundle(folder, tmp_path / "out", precisions=[]).manifest
    assert manifest.spec.labels == ["crane"] * 10
