import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from PIL import Image

from regard import load_classifier
from regard.bundle import Bundle
from regard.errors import ExportError
from regard.export import export_bundle
from regard.export.graphs.int8 import quantize_weight
from regard.export.probes import built_in_pictures
from regard.export.staging import staged
from regard.export.vision import families, recipe
from regard.manifest import GOLDEN_FILE


@pytest.fixture
def checkpoint(checkpoints, tmp_path):
    return shutil.copytree(checkpoints / "vit", tmp_path / "in")


def test_a_wrong_weight_table_fails_the_check_and_leaves_nothing(checkpoint, tmp_path, monkeypatch):
    prefix = "encoder.layer.#.attention.attention"
    monkeypatch.setitem(families.TRANSFORMERS_VIT, f"{prefix}.query", "blocks.#.attention.key")
    monkeypatch.setitem(families.TRANSFORMERS_VIT, f"{prefix}.key", "blocks.#.attention.query")
    with pytest.raises(ExportError, match=r"disagree with transformers .*: distance 0\.\d"):
        export_bundle(checkpoint, tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir() if path.is_dir()] == ["in"]


def test_a_reduced_precision_that_fails_is_dropped(checkpoint, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(recipe, "REDUCED_LIMIT", 0.005)
    bundle = export_bundle(checkpoint, tmp_path / "out")
    assert bundle.manifest.precisions == ["fp32", "fp16"]
    assert "int8 dropped" in bundle.describe()
    assert not (bundle.folder / "int8").exists()
    assert "--samples" in caplog.text


def test_a_head_that_knows_none_of_the_probes_keeps_int8(checkpoint, tmp_path):
    model = transformers.AutoModelForImageClassification.from_pretrained(checkpoint)
    processor = transformers.AutoImageProcessor.from_pretrained(checkpoint, backend="pil")
    probes = [Image.open(io.BytesIO(file)) for file in built_in_pictures()]
    with torch.no_grad():
        features = model.vit(**processor(probes, return_tensors="pt")).last_hidden_state[:, 0]
        model.classifier.weight -= model.classifier.weight @ features.pinverse() @ features
        model.classifier.bias.zero_()
    model.save_pretrained(checkpoint)
    with load_classifier(export_bundle(checkpoint, tmp_path / "out").folder) as classifier:
        assert classifier.precision == "int8"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda weights: weights.pop("classifier.bias"), "no weight for head.bias"),
        (lambda weights: weights.update(extra=torch.ones(1)), "architecture lacks: extra"),
        (lambda weights: weights.update({"classifier.bias": torch.ones(3)}), r"is \(3,\)"),
    ],
)
def test_weights_are_loaded_strictly(change, message, checkpoint, tmp_path):
    weights = safetensors.torch.load((checkpoint / "model.safetensors").read_bytes())
    change(weights)
    safetensors.torch.save_file(weights, checkpoint / "model.safetensors")
    with pytest.raises(ExportError, match=message):
        export_bundle(checkpoint, tmp_path / "out")


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("config.json", json.dumps({"model_type": "bert"}), "is a bert model"),
        ("config.json", "{", "not valid JSON"),
        ("preprocessor_config.json", None, "--resize, --interpolation, --mean, --std"),
        ("model.safetensors", None, "no model.safetensors"),
        ("model.safetensors", "cut off", "cannot be read"),
    ],
)
def test_an_unusable_checkpoint_is_refused_by_cause(name, contents, message, checkpoint, tmp_path):
    (checkpoint / name).unlink()
    if contents:
        (checkpoint / name).write_text(contents)
    with pytest.raises(ExportError, match=message):
        export_bundle(checkpoint, tmp_path / "out")


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return io.open, (str(self.path), "w")


def test_no_code_in_a_checkpoint_runs(checkpoint, tmp_path):
    weights = safetensors.torch.load_file(checkpoint / "model.safetensors")
    torch.save({"model": weights, "hook": Trap(tmp_path / "sprung")}, tmp_path / "model.pt")
    export_bundle(tmp_path / "model.pt", tmp_path / "out", precisions=[], base=checkpoint)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (torch.nn.Linear(2, 2), r"save the model's state_dict\(\)"),
        ({"conv1.weight": torch.ones(1)}, "starts with conv1.weight"),
        ({"student": {"a": torch.ones(1)}, "teacher": {"a": torch.ones(1)}}, "student, teacher"),
        ({"net.pos_embed": torch.ones(1), "ema.pos_embed": torch.ones(1)}, "--ignore"),
    ],
)
def test_a_file_of_something_else_is_refused_by_cause(saved, message, tmp_path):
    torch.save(saved, tmp_path / "model.pt")
    with pytest.raises(ExportError, match=message):
        export_bundle(tmp_path / "model.pt", tmp_path / "out")


def test_shards_and_samples_change_nothing_in_the_bundle(checkpoint, bundles, tmp_path, photo):
    model = transformers.AutoModelForImageClassification.from_pretrained(checkpoint)
    (checkpoint / "model.safetensors").unlink()
    model.save_pretrained(checkpoint, max_shard_size="30KB")
    (tmp_path / "private.png").write_bytes(photo())
    bundle = export_bundle(checkpoint, tmp_path / "out", samples=tmp_path / "private.png")
    assert "1 of the user's samples" in bundle.manifest.checked_against
    assert GOLDEN_FILE in bundle.manifest.checksums
    assert bundle.version == Bundle.open(bundles / "vit").version


def test_only_a_bundle_is_replaced_and_only_by_force(checkpoint, bundles, tmp_path):
    out = shutil.copytree(bundles / "t5", tmp_path / "out")
    with pytest.raises(ExportError, match="--force"):
        export_bundle(checkpoint, out)
    with pytest.raises(ExportError, match="not a bundle"):
        export_bundle(checkpoint, checkpoint, force=True)
    export_bundle(checkpoint, out, force=True)
    assert Bundle.open(out).manifest.architecture == "vit"
    (out / "notes.txt").write_text("mine")
    with pytest.raises(ExportError, match=r"notes\.txt is not part"):
        export_bundle(checkpoint, out, force=True)


def test_exports_at_once_leave_one_whole_bundle(bundles, tmp_path):
    def write(name):
        with staged(tmp_path / "out", force=True) as folder:
            shutil.copytree(bundles / name, folder, dirs_exist_ok=True)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, ["vit", "t5", "swin"] * 2))
    bundle = Bundle.open(tmp_path / "out")
    assert all(map(bundle.read, bundle.manifest.checksums))
    files = [path for path in bundle.folder.rglob("*") if path.is_file()]
    assert len(files) == len(bundle.manifest.checksums) + 1


def test_int8_weights_cannot_saturate_a_sum_of_two_products():
    weight = torch.randn(200, 64, generator=torch.Generator().manual_seed(0))
    integers, scales = quantize_weight(weight)
    assert np.abs(integers[0::2].astype(int) + integers[1::2]).max() * 255 <= 2**15 - 1
    assert (np.abs(integers * scales - weight.T.numpy()) <= scales * 0.501).all()
