"""Tiny random configs, from a file's bytes to the scores."""

import argparse
import io
import json
from collections import defaultdict

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from benchmarks.random_models import TOY, randomize, save_random_model
from regard import load_classifier
from regard.errors import ExportError
from regard.export import export_bundle
from tests.export.vision.toys import processed

AUTO = transformers.AutoModelForImageClassification
BARE = {"resize": "32x32", "mean": "0.48,0.45,0.4", "std": "0.23,0.22,0.25"}


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        ("vit", {}),
        ("vit", {"image_size": (24, 40), "qkv_bias": False, "hidden_act": "relu"}),
        ("vit", {"problem_type": "multi_label_classification", "hidden_size": 20}),
        ("vit", {"image_size": 30, "patch_size": 7, "hidden_act": "silu"}),
        ("swin", {}),
        ("swin", {"image_size": (30, 44), "window_size": 3, "mlp_ratio": 2.5}),
        ("swin", {"depths": [1, 3, 2], "num_heads": [1, 2, 4], "qkv_bias": False}),
        ("swin", {"image_size": (101, 98), "patch_size": 4, "window_size": 12}),
    ],
)
def test_scores_match(architecture, changes, tmp_path, files, scores_of):
    folder = save_random_model(tmp_path / "in", architecture, 1, **TOY[architecture] | changes)
    bundle = export_bundle(folder, tmp_path / "out")
    assert bundle.manifest.precisions == ["fp32", "fp16", "int8"]
    assert bundle.manifest.spec.labels[3] == "LABEL_3"
    logits = AUTO.from_pretrained(folder)(processed(folder, files)).logits.detach()
    expected = logits.sigmoid() if "problem_type" in changes else logits.softmax(1)
    assert scores_of(bundle, files) == pytest.approx(expected.numpy(), abs=1e-5)


@pytest.mark.parametrize("kind", ["", "WithTeacher"])
@pytest.mark.parametrize("size", [{"height": 37, "width": 41}, {"shortest_edge": 37}])
def test_deit_and_centre_crops_match(kind, size, tmp_path, files, scores_of):
    config = transformers.DeiTConfig(**TOY["vit"])
    model = randomize(getattr(transformers, f"DeiTForImageClassification{kind}")(config)).eval()
    model.save_pretrained(tmp_path / "in")
    transformers.DeiTImageProcessorPil(size=size, crop_size=32).save_pretrained(tmp_path / "in")
    bundle = export_bundle(tmp_path / "in", tmp_path / "out", precisions=[])
    expected = model(processed(tmp_path / "in", files)).logits.softmax(1).detach().numpy()
    assert scores_of(bundle, files) == pytest.approx(expected, abs=1e-5)
    with load_classifier(bundle.folder) as classifier:
        found = classifier.attention(files[2])
    assert found.box == ((14, 3, 124, 55) if "height" in size else (44, 3, 97, 55))
    assert np.shape(found.map) == (4, 4)


@pytest.mark.parametrize("architecture", ["vit", "swin"])
def test_another_resolution_matches(architecture, checkpoints, tmp_path, files, scores_of):
    folder = checkpoints / architecture
    bundle = export_bundle(folder, tmp_path / "out", precisions=[], image_size="56x40")
    pixels = processed(folder, files, size={"height": 40, "width": 56})
    logits = AUTO.from_pretrained(folder)(pixels, interpolate_pos_encoding=True).logits
    assert scores_of(bundle, files) == pytest.approx(logits.softmax(1).detach().numpy(), abs=1e-5)


def test_options_override_an_inherited_processor(checkpoints, tmp_path, files, scores_of):
    options = {"resize": "36", "mean": "0.5", "std": "0.1 0.2 0.3", "interpolation": "bicubic"}
    bundle = export_bundle(checkpoints / "vit", tmp_path / "out", precisions=[], **options)
    resized = Image.open(io.BytesIO(files[1])).resize((42, 36), Image.Resampling.BICUBIC)
    pixels = (np.asarray(resized)[2:34, 5:37] / 255 - 0.5) / [0.1, 0.2, 0.3]
    model = AUTO.from_pretrained(checkpoints / "vit")
    expected = model(torch.tensor(pixels).float().permute(2, 0, 1)[None]).logits.softmax(1)
    assert scores_of(bundle, files[1:2]) == pytest.approx(expected.detach().numpy(), abs=1e-5)


@pytest.mark.parametrize(
    ("architecture", "wrap"),
    [
        ("vit", lambda state: state),
        ("swin", lambda state: {"model": {f"module.{k}": v for k, v in state.items()}, "epoch": 3}),
        (
            "vit",
            lambda state: {
                "state_dict": {f"net._orig_mod.{k}": v.half() for k, v in state.items()}
                | {"criterion.weight": torch.ones(10)},
                "args": argparse.Namespace(rate=0.1),
                "config": defaultdict(list, rates=[0.1]),
                "best": np.float64(0.9),
            },
        ),
    ],
)
def test_a_training_checkpoint_works_as_saved(
    architecture, wrap, checkpoints, labels, tmp_path, files, scores_of, caplog
):
    folder = checkpoints / architecture
    model = AUTO.from_pretrained(folder).half().float()
    torch.save(wrap(model.state_dict()), saved := tmp_path / "last.ckpt")
    expected = model(processed(folder, files)).logits.softmax(1).detach().numpy()

    lent = export_bundle(saved, tmp_path / "lent", precisions=[], base=folder)
    assert "transformers" in lent.manifest.checked_against
    assert "regard eval" not in caplog.text
    own = {"heads": 4, "interpolation": "bilinear"} if architecture == "vit" else {}
    options = BARE | {"interpolation": "bicubic", "labels": labels} | own
    bare = export_bundle(saved, tmp_path / "bare", precisions=[], **options)
    assert "regard eval" in caplog.text
    for bundle in (lent, bare):
        assert scores_of(bundle, files) == pytest.approx(expected, abs=1e-5)


def test_a_config_and_labels_saved_on_windows_give_the_same_bundle(checkpoints, labels, tmp_path):
    torch.save(AUTO.from_pretrained(checkpoints / "vit").state_dict(), tmp_path / "model.pt")
    options = BARE | {"heads": 4, "interpolation": "bilinear"}
    clean = export_bundle(tmp_path / "model.pt", tmp_path / "a", labels=labels, **options)
    lines = [f"{name} = {json.dumps(value)}" for name, value in options.items()]
    contents = {
        "regard.toml": [*lines, "labels = 'names.txt'"],
        "names.txt": labels.read_text().split(),
    }
    for name, text in contents.items():
        (tmp_path / name).write_bytes("\r\n".join([*text, "", ""]).encode("utf-8-sig"))
    windows = export_bundle(tmp_path / "model.pt", tmp_path / "b")
    assert windows.version == clean.version


def test_what_a_bare_file_cannot_say_is_never_guessed(checkpoints, tmp_path):
    torch.save(AUTO.from_pretrained(checkpoints / "vit").state_dict(), tmp_path / "model.pt")
    missing = "--heads, --labels, --resize, --interpolation, --mean, --std,"
    with pytest.raises(ExportError, match=missing):
        export_bundle(tmp_path / "model.pt", tmp_path / "out")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resize": "48x48"}, "positions are for 32x32 pixels.*--image-size"),
        ({"crop": "40"}, "does not fit"),
        ({"mean": "123.7,116.3,103.5"}, "mean"),
        ({"resize": "large"}, "WIDTHxHEIGHT"),
        ({"background": "paper"}, "background"),
        ({"pair": "en:de"}, "--pair cannot apply"),
        ({"labels": __file__}, "is blank"),
        ({"sharpen": True}, "sharpen"),
    ],
)
def test_a_wrong_option_is_named(options, message, checkpoints, tmp_path):
    with pytest.raises(ExportError, match=message):
        export_bundle(checkpoints / "vit", tmp_path / "out", **options)
