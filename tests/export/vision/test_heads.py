"""Heads as people saved them, and models of one channel, against the very modules."""

import io

import pytest
import torch
import transformers
from PIL import Image
from torch import nn

from regard import load_classifier
from regard.errors import ExportError
from regard.export import export_bundle
from tests.export.vision.toys import (
    make_model,
    probabilities,
    processed,
    randomize,
    save,
    turn_grey,
)

READS = {
    "class": lambda outputs: outputs.last_hidden_state[:, 0],
    "mean": lambda outputs: outputs.last_hidden_state[:, -16:].mean(1),
    "pooler": lambda outputs: outputs.pooler_output,
}


def mlp():
    norm = nn.BatchNorm1d(24)
    norm.running_mean.normal_()
    norm.running_var.uniform_(0.5, 2)
    hidden = nn.Linear(32, 24, bias=False), nn.ReLU(), norm, nn.Dropout()
    return nn.Sequential(nn.LayerNorm(32), *hidden, nn.Linear(24, 10))


def save_wrapper(model_type, folder, **head):
    """Save a module with a backbone and a head, beside the folder that the backbone came from."""
    model = make_model(model_type)
    config = getattr(model.config, "vision_config", model.config)
    wrapper = randomize(
        nn.ModuleDict({"backbone": transformers.AutoModel.from_config(config), **head})
    )
    torch.save({"state_dict": nn.ModuleDict({"model": wrapper}).state_dict()}, folder / "last.ckpt")
    save(model, folder / "base")
    return wrapper


@pytest.fixture
def export(tmp_path):
    return lambda **options: export_bundle(
        tmp_path / "last.ckpt", tmp_path / "out", base=tmp_path / "base", **options
    )


@pytest.mark.parametrize(
    ("model_type", "make_head", "layers"),
    [
        ("dinov2", lambda: nn.Sequential(nn.Dropout(), nn.Linear(64, 10)), None),
        ("vit", mlp, "classifier.0,classifier.1,relu,classifier.3,dropout,classifier.5"),
        ("swin", mlp, "classifier.0,classifier.1,relu,classifier.3,classifier.5"),
    ],
)
def test_a_replaced_classifier_matches(model_type, make_head, layers, tmp_path, files, scores_of):
    model = make_model(model_type)
    model.classifier = randomize(make_head())
    folder = save(model, tmp_path / "in")
    bundle = export_bundle(folder, tmp_path / "out", head_layers=layers)
    expected = probabilities(model(processed(folder, files)).logits)
    assert scores_of(bundle, files) == pytest.approx(expected, abs=1e-5)
    assert bundle.manifest.precisions == ["fp32", "fp16", "int8"]
    assert "under regard's own head" in bundle.manifest.checked_against
    with load_classifier(bundle.folder) as classifier:
        found = classifier.attention(files[0], label=3)
        assert found.prediction == classifier.classify(files[0])[0]


@pytest.mark.parametrize(
    ("model_type", "pooling"),
    [
        ("vit", "mean"),
        ("vit", "pooler"),
        ("dinov2", "pooler"),
        ("clip", "class"),
        ("clip", "pooler"),
        ("siglip", "pooler"),
        ("swinv2", None),
    ],
)
def test_a_wrappers_own_layer_matches(model_type, pooling, export, tmp_path, files, scores_of):
    wrapper = save_wrapper(model_type, tmp_path, fc=nn.Linear(32, 10))
    bundle = export(pooling=pooling, precisions=[])
    outputs = wrapper.backbone(processed(tmp_path / "base", files))
    expected = probabilities(wrapper.fc(READS[pooling or "pooler"](outputs)))
    assert scores_of(bundle, files) == pytest.approx(expected, abs=1e-5)


def test_a_folder_of_ones_own_class_needs_its_pooling(tmp_path, files, scores_of):
    model = make_model("clip")
    folder = save(model, tmp_path / "in")
    model.config.architectures = ["MyClassifier"]
    model.config.save_pretrained(folder)
    with pytest.raises(ExportError, match="give --pooling"):
        export_bundle(folder, tmp_path / "out")
    bundle = export_bundle(folder, tmp_path / "out", precisions=[], pooling="pooler")
    pooled = model.vision_model(processed(folder, files)).pooler_output
    expected = probabilities(model.classifier(pooled))
    assert scores_of(bundle, files) == pytest.approx(expected, abs=1e-5)


def test_layers_of_any_name_follow_a_pooler(export, tmp_path, files, scores_of):
    wrapper = save_wrapper("vit", tmp_path, squeeze=nn.Linear(32, 8), decide=nn.Linear(8, 10))
    with pytest.raises(ExportError, match="among decide, squeeze, list its layers with --head-l"):
        export()
    bundle = export(pooling="pooler", head_layers="squeeze,silu,decide", precisions=[])
    pooled = wrapper.backbone(processed(tmp_path / "base", files)).pooler_output
    expected = probabilities(wrapper.decide(nn.functional.silu(wrapper.squeeze(pooled))))
    assert scores_of(bundle, files) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("model_type", "name"), [("vit", "fc"), ("clip", "classifier"), ("dinov2", "classifier")]
)
def test_what_a_wrapper_reads_is_never_guessed(model_type, name, export, tmp_path):
    save_wrapper(model_type, tmp_path, **{name: nn.Linear(32, 10)})
    with pytest.raises(ExportError, match="does not say what its head reads; give --pooling"):
        export()


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (None, "weights cannot show .* --head-layers fc1,relu,fc2,"),
        ("fc1,mish,fc2", r"names mish; .*\(fc1, fc2\).*relu"),
        ("fc2", "lacks fc1; list it"),
        ("fc1,fc2,tanh", "ends with tanh"),
        ("fc2,relu,fc1", r"is \(\d+, \d+\); the config says"),
    ],
)
def test_a_head_that_is_not_spelled_out_rightly_is_refused(layers, message, export, tmp_path):
    save_wrapper("swin", tmp_path, fc1=nn.Linear(32, 8), fc2=nn.Linear(8, 10))
    with pytest.raises(ExportError, match=message):
        export(head_layers=layers)


def test_a_backbone_alone_takes_no_labels(export, tmp_path, labels):
    save_wrapper("dinov2", tmp_path)
    with pytest.raises(ExportError, match=r"no classification head.*leave out --labels"):
        export(labels=labels)


def test_a_pooler_with_another_activation_is_refused(export, tmp_path):
    save_wrapper("vit", tmp_path, fc=nn.Linear(32, 10))
    make_model("vit", pooler_act="relu").config.save_pretrained(tmp_path / "base")
    with pytest.raises(ExportError, match="pooler_act"):
        export(pooling="pooler")


@pytest.mark.parametrize(("model_type", "mean"), [("vit", [0.4]), ("swin", [0.4] * 3)])
def test_a_model_of_one_channel_reads_luma(model_type, mean, tmp_path, files, scores_of):
    model = make_model(model_type, num_channels=1)
    folder = save(model, tmp_path / "in", image_mean=mean, image_std=mean)
    bundle = export_bundle(folder, tmp_path / "out")
    assert bundle.manifest.precisions == ["fp32", "fp16", "int8"]
    assert "turn grey" in bundle.describe()
    greys = [turn_grey(file) for file in files]
    assert Image.open(io.BytesIO(greys[0])).mode == "L"
    pixels = processed(folder, greys, image_mean=0.4, image_std=0.4, do_convert_rgb=False)
    expected = probabilities(model(pixels).logits)
    assert scores_of(bundle, greys) == pytest.approx(expected, abs=1e-5)
    assert scores_of(bundle, files) == pytest.approx(expected, abs=1e-5)


def test_three_means_for_one_channel_are_refused(tmp_path):
    folder = save(make_model("vit", num_channels=1), tmp_path / "in", image_mean=[0.4, 0.5, 0.6])
    with pytest.raises(ExportError, match=r"one channel.*--mean and --std"):
        export_bundle(folder, tmp_path / "out")
