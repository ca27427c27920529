"""These libraries need a newer torch than regard pins, so `make test-libraries` runs this."""

import io

import pytest
import torch
from PIL import Image

from benchmarks.random_models import randomize
from regard.errors import ExportError
from regard.export import export_bundle

REASON = "timm and torchvision have their own environment: make test-libraries"
timm = pytest.importorskip("timm", reason=REASON)
torchvision = pytest.importorskip("torchvision", reason=REASON)
transforms = torchvision.transforms

MEAN, STD = (0.48, 0.45, 0.4), (0.23, 0.22, 0.25)
VIT = {"img_size": 32, "patch_size": 8, "embed_dim": 24, "depth": 2, "num_heads": 3}
SWIN = {"embed_dim": 8, "depths": (2, 2, 2), "num_heads": (1, 2, 4), "patch_size": 2}


@pytest.fixture
def files(photo):
    return [
        photo(seed, size, "JPEG") for seed, size in enumerate([(90, 125), (163, 120), (99, 99)])
    ]


@pytest.fixture
def check(tmp_path, files, scores_of):
    """Exports a bare file, and compares it with the library's model behind the usual transforms."""

    def run(model, size, state=None, trained=None, **options):
        (tmp_path / "labels.txt").write_text("\n".join("abcdefghij"))
        torch.save(state or model.state_dict(), tmp_path / "model.pth")
        height, width = trained or size
        bundle = export_bundle(
            tmp_path / "model.pth",
            tmp_path / "out",
            labels=tmp_path / "labels.txt",
            resize=f"{width}x{height}" if trained else max(size) + 5,
            crop=f"{width}x{height}",
            interpolation="bilinear",
            mean=MEAN,
            std=STD,
            **options,
        )
        steps = [transforms.Resize(size if trained else max(size) + 5), transforms.CenterCrop(size)]
        steps += [transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
        expected = probabilities(model, transforms.Compose(steps), files)
        assert scores_of(bundle, files) == pytest.approx(expected, abs=1e-5)

    return run


@torch.no_grad()
def probabilities(model, transform, files):
    pixels = torch.stack([transform(Image.open(io.BytesIO(file))) for file in files])
    return model.eval()(pixels).softmax(1).numpy()


def timm_model(name, **settings):
    torch.manual_seed(0)
    return randomize(timm.create_model(name, num_classes=10, **settings))


@pytest.mark.parametrize(
    ("name", "changes", "options"),
    [
        ("vit_tiny_patch16_224", {}, {}),
        ("vit_tiny_patch16_224", {"img_size": (24, 43), "qkv_bias": False}, {}),
        ("vit_tiny_patch16_224", {"global_pool": "avg"}, {}),
        ("vit_tiny_patch16_224", {"global_pool": "avg", "class_token": False}, {}),
        ("vit_tiny_patch16_224", {"global_pool": "avg", "fc_norm": False}, {"pooling": "mean"}),
        ("deit_tiny_distilled_patch16_224", {}, {}),
        ("deit3_small_patch16_224", {}, {}),
    ],
)
def test_timm_vit(name, changes, options, check):
    model = timm_model(name, **VIT | changes)
    check(model, model.patch_embed.img_size, heads=3, **options)


@pytest.mark.parametrize(
    ("size", "window"), [((56, 56), 7), ((96, 96), 12), ((70, 58), 7), ((40, 72), 7), ((37, 37), 4)]
)
def test_timm_swin(size, window, check):
    check(
        timm_model("swin_tiny_patch4_window7_224", img_size=size, window_size=window, **SWIN), size
    )


def test_the_original_swin_release(check):
    """timm reads that release's files, so its converter vouches for the names made here."""
    model = timm_model("swin_tiny_patch4_window7_224", img_size=56, **SWIN)
    state = {"layers.0.blocks.1.attn_mask": torch.zeros(16, 49, 49)}
    state["layers.0.blocks.0.attn.relative_position_index"] = torch.zeros(49, 49).long()
    for name, tensor in model.state_dict().items():
        for stage in (1, 2):
            name = name.replace(f"layers.{stage}.downsample", f"layers.{stage - 1}.downsample")
        state[name.replace("head.fc", "head")] = tensor
    model.load_state_dict(
        timm.models.swin_transformer.checkpoint_filter_fn({"model": state}, model)
    )
    check(model, (56, 56), {"model": state})


def test_timm_vit_at_another_resolution(check):
    state = timm_model("vit_tiny_patch16_224", **VIT).state_dict()
    model = timm_model("vit_tiny_patch16_224", **VIT | {"img_size": 56})
    model.load_state_dict(timm.models.vision_transformer.checkpoint_filter_fn(state, model))
    check(model, (56, 56), state, (32, 32), heads=3, image_size=56)


@pytest.mark.parametrize("size", [32, 48])
def test_torchvision_vit(size, check):
    vit = torchvision.models.vision_transformer
    state = randomize(vit.VisionTransformer(32, 8, 2, 3, 24, 40, num_classes=10)).state_dict()
    model = vit.VisionTransformer(size, 8, 2, 3, 24, 40, num_classes=10)
    model.load_state_dict(vit.interpolate_embeddings(size, 8, state.copy()))
    check(model, (size, size), state, (32, 32), heads=3, image_size=size)


@pytest.mark.parametrize(("size", "window"), [((56, 56), 7), ((97, 70), 12), ((40, 72), 7)])
def test_torchvision_swin(size, window, check):
    model = torchvision.models.SwinTransformer(
        [2, 2], 8, [2, 2, 2], [1, 2, 4], [window, window], num_classes=10
    )
    check(randomize(model), size)


@pytest.mark.parametrize(
    ("name", "settings", "data"),
    [
        ("vit_tiny_patch16_224", VIT, {"input_size": (3, 32, 32)}),
        ("vit_tiny_patch16_224", VIT | {"img_size": (24, 40)}, {"input_size": (3, 24, 40)}),
        (
            "swin_tiny_patch4_window7_224",
            SWIN | {"img_size": 56},
            {"input_size": (3, 56, 56), "crop_mode": "squash"},
        ),
    ],
)
def test_a_timm_folder_needs_no_option(name, settings, data, tmp_path, files, scores_of):
    model = timm_model(name, pretrained_cfg_overlay=data, **settings)
    names = {"label_names": list("abcdefghij")}
    timm.models._hub.save_for_hf(model, tmp_path / "in", names, settings, safe_serialization=True)
    bundle = export_bundle(tmp_path / "in", tmp_path / "out")
    assert bundle.manifest.spec.labels == names["label_names"]
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    expected = probabilities(model, transform, files)
    assert scores_of(bundle, files) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "name", ["swin_tiny_patch4_window7_224.ms_in1k", "vit_tiny_patch16_224.augreg_in21k_ft_in1k"]
)
def test_real_timm_weights(name, from_hub, tmp_path, files, scores_of):
    bundle = from_hub(f"timm/{name}")
    model = timm.create_model(name, pretrained=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    expected = probabilities(model, transform, files)
    assert scores_of(bundle, files) == pytest.approx(expected, abs=1e-3)
    assert bundle.manifest.spec.labels[281] == "tabby, tabby cat"


@pytest.mark.parametrize("name", ["resnet10t", "swinv2_tiny_window8_256", "vit_tiny_r_s16_p8_224"])
def test_another_timm_model_is_refused_by_name(name, tmp_path):
    timm.models._hub.save_for_hf(timm.create_model(name), tmp_path / "in", safe_serialization=True)
    with pytest.raises(ExportError, match=name):
        export_bundle(tmp_path / "in", tmp_path / "out")
