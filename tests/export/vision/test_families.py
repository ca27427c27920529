"""The families that vary ViT and Swin, against transformers: scores, precisions and maps."""

import functools
import math

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from regard import load_classifier
from regard.errors import ExportError
from regard.export import export_bundle
from tests.export.vision.toys import make_model, probabilities, processed, save

# DINOv2 is published with positions for a larger picture than its processor makes.
FAMILIES = {
    "dinov2": ("dinov2", {"image_size": 56}),
    "swiglu": ("dinov2", {"use_swiglu_ffn": True}),
    "registers": ("dinov2_with_registers", {"image_size": 56, "num_register_tokens": 3}),
    "beit": ("beit", {"use_relative_position_bias": True}),
    "beit-no-positions": ("beit", {}),
    "beit-class-token": (
        "beit",
        {
            "use_shared_relative_position_bias": True,
            "use_absolute_position_embeddings": True,
            "use_mean_pooling": False,
            "layer_scale_init_value": 0.0,
        },
    ),
    "clip": ("clip", {}),
    "siglip": ("siglip", {}),
    "swinv2": ("swinv2", {}),
    "swinv2-small-stage": ("swinv2", {"window_size": 10, "pretrained_window_sizes": [6, 3]}),
}
BARE = {"resize": "32x32", "interpolation": "bicubic", "mean": "0.5", "std": "0.5"}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Gives a family's model, its folder and its bundle."""

    @functools.cache
    def export(name):
        model_type, changes = FAMILIES[name]
        model, root = make_model(model_type, **changes), tmp_path_factory.mktemp(name)
        folder = save(model, root / "in")
        model.set_attn_implementation("eager")
        return model.requires_grad_(False), folder, export_bundle(folder, root / "out")

    return export


def cells(found):
    return np.interp(found.map, (0, 1), found.range).ravel()


@pytest.mark.parametrize("name", FAMILIES)
def test_scores_match_and_each_precision_explains(name, exported, files, scores_of):
    model, folder, bundle = exported(name)
    expected = probabilities(model(processed(folder, files)).logits)
    assert scores_of(bundle, files) == pytest.approx(expected, abs=1e-5)
    maps = []
    for precision in ("fp32", "fp16", "int8"):
        with load_classifier(bundle.folder, precision=precision) as classifier:
            found = classifier.attention(files[0], method="raw")
            [best] = classifier.classify(files[0], top_k=1)
        # A CPU runs fp16 through casts, which fall at other places in the two graphs.
        rounding = 1e-3 if precision == "fp16" else 0
        assert found.prediction.score == pytest.approx(best.score, abs=rounding)
        maps.append(cells(found))
    assert np.corrcoef(maps).min() > 0.98


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("registers", [1 / 2, 0, 0, 0] + [1 / 32] * 16),
        ("beit", [0] + [1] * 16),
        ("beit-class-token", [1] + [0] * 16),
        ("clip", [0] + [1] * 16),
        ("siglip", [1] * 16),
    ],
)
def test_maps_start_from_the_tokens_that_the_head_reads(name, read, exported, files):
    model, folder, bundle = exported(name)
    backbone = next(model.children())
    layers = backbone(processed(folder, files[:1]), output_attentions=True).attentions
    first, last = (each[0].numpy() for each in layers)
    same = np.eye(len(read))
    rollout = read @ (last.mean(0) + same) / 2 @ (first.mean(0) + same) / 2
    with load_classifier(bundle.folder, precision="fp32") as classifier:
        for question, expected in [
            ({"method": "rollout"}, rollout),
            ({"method": "raw"}, read @ last.mean(0)),
            ({"layer": 0, "head": 2}, read @ first[2]),
        ]:
            found = classifier.attention(files[0], **question)
            assert cells(found) == pytest.approx(expected[-16:], abs=1e-5)


@pytest.mark.parametrize("name", ["clip", "siglip", "swinv2"])
def test_a_mean_pooled_models_default_map_averages_to_its_logit(name, exported, files):
    model, folder, bundle = exported(name)
    with load_classifier(bundle.folder, precision="fp32") as classifier:
        found = classifier.attention(files[0])
    logit = model(processed(folder, files[:1])).logits[0, found.explained.index]
    assert cells(found).mean() == pytest.approx(float(logit), abs=1e-4)


def test_swinv2_gives_its_cosine_attention(exported, files):
    model, folder, bundle = exported("swinv2-small-stage")
    last = model(processed(folder, files[:1]), output_attentions=True).attentions[-1]
    with load_classifier(bundle.folder, precision="fp32") as classifier:
        found = classifier.attention(files[0], head=3)
    assert cells(found) == pytest.approx(last[0, 3].sum(0).numpy(), abs=1e-4)


def test_swinv2_matches_where_its_scales_outgrow_the_clamp_and_the_mask(tmp_path, files, scores_of):
    model = make_model("swinv2", embed_dim=8).requires_grad_(False)
    for name, weight in model.named_parameters():
        if name.endswith("logit_scale"):
            weight.fill_(math.log(150))
    bundle = export_bundle(save(model, tmp_path / "in"), tmp_path / "out", precisions=[])
    expected = probabilities(model(processed(tmp_path / "in", files)).logits)
    assert scores_of(bundle, files) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ["registers", "beit", "clip", "swinv2-small-stage"])
def test_another_resolution_matches(name, exported, tmp_path, files, scores_of):
    model, folder, _ = exported(name)
    options = BARE | {"image_size": "56x40"}
    bundle = export_bundle(folder, tmp_path / "out", precisions=[], crop="none", **options)
    changes = {"size": {"height": 40, "width": 56}, "do_center_crop": False, "resample": 3}
    pixels = processed(folder, files, image_mean=0.5, image_std=0.5, **changes)
    expected = probabilities(model(pixels, interpolate_pos_encoding=True).logits)
    assert scores_of(bundle, files) == pytest.approx(expected, abs=1e-5)


def test_a_beit_trained_on_oblong_pictures_matches(tmp_path, files, scores_of):
    model = make_model("beit", image_size=(24, 40), use_relative_position_bias=True)
    folder = save(model, tmp_path / "in", size={"height": 24, "width": 40})
    bundle = export_bundle(folder, tmp_path / "out", precisions=[])
    expected = probabilities(model(processed(folder, files)).logits)
    assert scores_of(bundle, files) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("swiglu", {"heads": 4}),
        ("beit", {"heads": 4}),
        ("swinv2-small-stage", {"window_size": 10, "pretrained_window_sizes": "6,3"}),
    ],
)
def test_a_bare_state_dict_matches(name, options, exported, labels, tmp_path, files, scores_of):
    model, folder, _ = exported(name)
    torch.save(model.state_dict(), saved := tmp_path / "model.pt")
    bundle = export_bundle(saved, tmp_path / "out", precisions=[], labels=labels, **BARE, **options)
    changes = {"size": {"height": 32, "width": 32}, "do_center_crop": False, "resample": 3}
    pixels = processed(folder, files, image_mean=0.5, image_std=0.5, **changes)
    assert scores_of(bundle, files) == pytest.approx(probabilities(model(pixels).logits), abs=1e-5)


@pytest.mark.parametrize(
    ("name", "weight", "message"),
    [
        ("dinov2", "1.layer_scale2.lambda1", "blocks.1.feed_forward.down.scale"),
        ("swiglu", "1.mlp.weights_in.bias", "blocks.1.feed_forward.up.bias"),
        ("beit", "1.attention.attention.relative_position_bias", "blocks.1.position_bias"),
        ("clip", "pre_layrnorm.bias", "embedding_norm.bias"),
        ("siglip", "post_layernorm.bias", "norm.bias"),
        ("swinv2", "1.blocks.1.attention.self.logit_scale", "stages.1.blocks.1.logit_scale"),
    ],
)
def test_a_missing_weight_is_named(name, weight, message, exported, tmp_path):
    _, folder, _ = exported(name)
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    torch.save({k: v for k, v in weights.items() if weight not in k}, tmp_path / "model.pt")
    options = {"pooling": "mean"} if name in ("clip", "siglip") else {}
    with pytest.raises(ExportError, match=f"no weight for {message}"):
        export_bundle(tmp_path / "model.pt", tmp_path / "out", base=folder, **options)


@pytest.mark.large
def test_real_dinov2_matches_and_keeps_each_precision(tmp_path, files, scores_of):
    torch.manual_seed(0)
    name = "facebook/dinov2-small"
    try:
        model = transformers.AutoModelForImageClassification.from_pretrained(name, num_labels=100)
    except OSError as error:
        pytest.skip(str(error))
    model.save_pretrained(folder := tmp_path / "in")
    transformers.AutoImageProcessor.from_pretrained(name, backend="pil").save_pretrained(folder)
    bundle = export_bundle(folder, tmp_path / "out")
    assert bundle.manifest.precisions == ["fp32", "fp16", "int8"]
    expected = probabilities(model(processed(folder, files)).logits)
    assert scores_of(bundle, files) == pytest.approx(expected, abs=1e-5)


def test_a_bare_siglip_is_not_taken_for_a_bart(tmp_path, files, labels, scores_of):
    model = make_model("siglip")
    torch.save(model.state_dict(), tmp_path / "model.pt")
    options = {"resize": "32x32", "interpolation": "bicubic", "mean": 0.5, "std": 0.5}
    options |= {"heads": 4, "pooling": "mean"}
    bundle = export_bundle(
        tmp_path / "model.pt", tmp_path / "out", precisions=[], labels=labels, **options
    )
    expected = (
        model(processed(save(model, tmp_path / "in"), files)).logits.softmax(1).detach().numpy()
    )
    assert scores_of(bundle, files) == pytest.approx(expected, abs=1e-5)
