"""Embeddings are the library's own pooled features, and a backbone exports without a head."""

import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from regard import load_classifier
from regard.bundle import Bundle
from regard.errors import BundleError, ExportError, InputError
from regard.export import check, export_bundle
from regard.export.vision import graphs, recipe
from regard.runtime.devices.buffers import Buffer
from regard.runtime.devices.device import Device
from regard.runtime.devices.graph_files import GraphFiles
from regard.runtime.devices.runner import Runner
from regard.runtime.devices.sessions import Sessions
from regard.runtime.vision.engine import ForwardPicture, PictureEngine
from tests.export.vision.toys import make_model, processed, randomize, save


def save_backbone(model_type, folder, **settings):
    positions = {"use_relative_position_bias": True} if model_type == "beit" else {}
    config = make_model(model_type, **positions).config
    model = randomize(transformers.AutoModel.from_config(config, **settings))
    return model, save(model, folder)


def embeddings_of(bundle, files):
    with load_classifier(bundle.folder, precision="fp32") as model:
        return np.stack(model.embed_batch(files))


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backbone")
    return export_bundle(save_backbone("dinov2", folder / "in")[1], folder / "out")


@pytest.mark.parametrize("model_type", ["dinov2", "swin"])
def test_an_embedding_is_what_the_head_reads(model_type, tmp_path, files):
    model = make_model(model_type)
    bundle = export_bundle(save(model, tmp_path / "in"), tmp_path / "out", precisions=[])
    pixels, model.classifier = processed(tmp_path / "in", files), torch.nn.Identity()
    assert embeddings_of(bundle, files) == pytest.approx(
        model(pixels).logits.detach().numpy(), abs=1e-4
    )


@pytest.mark.parametrize("model_type", ["dinov2", "dinov2_with_registers", "vit", "beit", "swin"])
def test_a_backbone_gives_its_pooler_output(model_type, tmp_path, files):
    model, folder = save_backbone(model_type, tmp_path / "in")
    bundle = export_bundle(folder, tmp_path / "out", precisions=[])
    expected = model(processed(folder, files)).pooler_output.detach().numpy()
    assert bundle.manifest.spec.capabilities == ("embed", "attention")
    assert embeddings_of(bundle, files) == pytest.approx(expected, abs=1e-4)


def test_a_vit_saved_without_its_pooler_gives_its_class_token(tmp_path, files):
    model, folder = save_backbone("vit", tmp_path / "in", add_pooling_layer=False)
    bundle = export_bundle(folder, tmp_path / "out", precisions=[])
    expected = model(processed(folder, files)).last_hidden_state[:, 0].detach().numpy()
    assert embeddings_of(bundle, files) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_a_backbone_has_the_maps_that_need_no_class(backbone, precision, photo):
    with load_classifier(backbone.folder, precision=precision) as model:
        found = model.attention(photo())
        assert (found.method, found.prediction, np.shape(found.map)) == ("rollout", None, (4, 4))
        assert model.attention(photo(), layer=0).map != found.map
        with pytest.raises(InputError, match="no classification head"):
            model.attention(photo(), method="class")
        with pytest.raises(InputError, match="no classification head"):
            model.classify_batch([photo()])


def test_a_classifier_that_lost_its_head_is_refused_unless_that_is_asked(checkpoints, tmp_path):
    folder = shutil.copytree(checkpoints / "vit", tmp_path / "in")
    bundle = export_bundle(folder, tmp_path / "asked", precisions=[], ignore="classifier")
    assert bundle.manifest.spec.labels == []
    weights = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    kept = {name: each for name, each in weights.items() if "classifier" not in name}
    safetensors.torch.save_file(kept, folder / "model.safetensors")
    with pytest.raises(ExportError, match="though its config describes one"):
        export_bundle(folder, tmp_path / "lost")


def test_wrong_embeddings_fail_the_check_though_the_logits_agree(
    checkpoints, tmp_path, monkeypatch
):
    def scaled(model, features):
        return {"logits": model.logits(features), "embedding": features * 1.1}

    monkeypatch.setattr(graphs, "head_outputs", scaled)
    with pytest.raises(ExportError, match=r"disagree with .* embeddings' distance 0\.1"):
        export_bundle(checkpoints / "vit", tmp_path / "out")


def test_a_backbone_whose_replay_is_wrong_does_not_serve(backbone, monkeypatch):
    read = Buffer.read
    monkeypatch.setattr(Buffer, "read", lambda *arguments: read(*arguments) + 0.1)
    with pytest.raises(BundleError, match="from PyTorch"):
        load_classifier(backbone.folder, precision="fp32")


def test_a_backbones_precision_past_its_limit_is_dropped(checkpoints, tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "BACKBONE_LIMIT", 1e-5)
    bundle = export_bundle(
        checkpoints / "vit", tmp_path / "out", precisions=["fp16"], ignore="classifier"
    )
    assert bundle.manifest.precisions == ["fp32"]


@pytest.mark.parametrize("ignore", ["classifier", None])
def test_int8_keeps_products_in_floating_point_for_its_embeddings(
    ignore, checkpoints, tmp_path, monkeypatch
):
    def int8_check(name):
        bundle = export_bundle(
            checkpoints / "vit", tmp_path / name, precisions=["int8"], ignore=ignore
        )
        return bundle.manifest.checks["int8"]

    plain = int8_check("plain")
    limit = 0.9 * (plain.embedding_distance or plain.distance)
    monkeypatch.setattr(recipe, "BACKBONE_LIMIT", limit)
    monkeypatch.setattr(check, "EMBEDDING_LIMIT", limit)
    mixed = int8_check("mixed")
    assert (plain.float_products, mixed.passed, mixed.float_products > 0) == (0, True, True)


def test_classifying_and_embedding_share_a_padded_batch(bundles, monkeypatch):
    bundle, device = Bundle.open(bundles / "vit"), Device("cpu", "like a GPU", 1, batched=True)
    runner = Runner(Sessions(GraphFiles.of(bundle, "fp32"), device))
    engine = PictureEngine(runner, bundle.manifest.spec)
    pixels = np.random.default_rng(0).integers(256, size=(3, 32, 32, 3), dtype=np.uint8)
    wanted = ["logits"], ["embedding"], ["embedding", "logits"]
    items = [ForwardPicture(*each) for each in zip(pixels, wanted, strict=True)]
    for item, outputs in engine.advance(items, multi_threaded=False):
        assert list(outputs) == item.outputs
        for name, found in outputs.items():
            [alone] = engine.score({"pixels": item.pixels[None]}, name)
            assert found == pytest.approx(alone, abs=1e-5)
    monkeypatch.setattr(Buffer, "read", lambda *_: pytest.fail("embeddings left the device"))
    engine.advance(items[:1], multi_threaded=False)
