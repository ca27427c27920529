"""These libraries need a newer torch than regard pins, so `make test-libraries` runs this."""

import io
from collections import OrderedDict

import numpy as np
import pytest
import torch
from PIL import Image

from regard import load_classifier
from regard.errors import ExportError
from regard.export import export_bundle
from regard.export.vision.timm_names import architecture_options
from tests.export.vision.toys import randomize, turn_grey

REASON = "timm and torchvision have their own environment: make test-libraries"
timm = pytest.importorskip("timm", reason=REASON)
torchvision = pytest.importorskip("torchvision", reason=REASON)
transforms = torchvision.transforms

MEAN, STD = (0.48, 0.45, 0.4), (0.23, 0.22, 0.25)
VIT = {"img_size": 32, "patch_size": 8, "embed_dim": 24, "depth": 2, "num_heads": 3}
SMALL = {"input_size": (3, 32, 32)}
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
        assert bundle.manifest.precisions == ["fp32", "fp16", "int8"]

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
        ("vit_small_patch14_dinov2", {}, {}),
        ("vit_small_patch14_reg4_dinov2", {"img_size": 24}, {}),
        ("vit_small_patch14_reg4_dinov2", {"no_embed_class": False, "global_pool": "avg"}, {}),
        ("vit_giant_patch14_reg4_dinov2", {}, {}),
        ("beit_base_patch16_224", {}, {}),
        ("beit_base_patch16_224", {"img_size": (24, 40), "global_pool": "token"}, {}),
        ("vit_base_patch16_clip_224", {}, {"activation": "gelu"}),
        ("vit_base_patch16_clip_quickgelu_224", {}, {"activation": "quick_gelu"}),
        ("vit_base_patch16_siglip_224", {}, {"activation": "gelu"}),
        ("vit_base_patch16_siglip_gap_224", {}, {}),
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


@pytest.mark.parametrize(
    ("size", "window", "pretrained"),
    [((64, 64), 4, None), ((48, 48), 8, (6, 6, 3)), ((38, 70), 7, None)],
)
def test_timm_swinv2(size, window, pretrained, check):
    changes = {"img_size": size, "window_size": window}
    changes["pretrained_window_sizes"] = pretrained or (0, 0, 0)
    model = timm_model("swinv2_tiny_window8_256", **SWIN, **changes)
    check(model, size, window_size=window, pretrained_window_sizes=pretrained)


@pytest.mark.parametrize(
    ("name", "settings", "missing"),
    [
        ("swinv2_tiny_window8_256", SWIN | {"img_size": 32}, "--window-size"),
        ("vit_base_patch16_clip_224", VIT, "--heads, --activation"),
        ("vit_base_patch16_siglip_224", VIT, "--heads, --activation"),
    ],
)
def test_what_a_bare_file_cannot_show_is_asked_for(name, settings, missing, check):
    with pytest.raises(ExportError, match=f"`regard export` {missing}, or"):
        check(timm_model(name, **settings), (32, 32))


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


@pytest.mark.parametrize(("size", "window"), [((64, 64), 4), ((50, 38), 8)])
def test_torchvision_swinv2(size, window, check):
    swin = torchvision.models.swin_transformer
    layers = {"block": swin.SwinTransformerBlockV2, "downsample_layer": swin.PatchMergingV2}
    model = swin.SwinTransformer(
        [2, 2], 8, [2, 2, 2], [1, 2, 4], [window, window], num_classes=10, **layers
    )
    check(randomize(model), size)


def test_a_wrappers_own_layer_on_a_timm_backbone(check):
    backbone = timm.create_model("vit_base_patch16_siglip_224", num_classes=0, **VIT)
    model = torch.nn.Sequential(OrderedDict(backbone=backbone, fc=torch.nn.Linear(24, 10)))
    check(randomize(model), (32, 32), heads=3, activation="gelu")


def test_a_torchvision_head_replaced_with_an_mlp(check):
    model = torchvision.models.VisionTransformer(32, 8, 2, 3, 24, 40)
    layers = torch.nn.Linear(24, 16), torch.nn.GELU(), torch.nn.Linear(16, 10)
    model.heads = torch.nn.Sequential(*layers)
    check(randomize(model), (32, 32), heads=3, head_layers="heads.0,gelu,heads.2")


def test_attention_pooling_leads_the_maps(tmp_path, files):
    model = timm_model("vit_base_patch16_siglip_224", pretrained_cfg_overlay=SMALL, **VIT).eval()
    timm.models._hub.save_for_hf(model, tmp_path / "in", None, VIT, safe_serialization=True)
    bundle = export_bundle(tmp_path / "in", tmp_path / "out", precisions=[])
    seen, last, pool = [], model.blocks[-1].attn, model.attn_pool
    last.fused_attn = False
    last.attn_drop.register_forward_hook(lambda *call: seen.append(call[2][0].mean(0)))
    pool.kv.register_forward_hook(lambda *call: seen.append(call[2][0, :, :24].view(16, 3, 8)))
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    probabilities(model, transform, files[:1])
    attention, keys = seen
    read = ((keys * pool.q(pool.latent).view(3, 8)).sum(2) / 8**0.5).softmax(0).mean(1)
    with load_classifier(bundle.folder, precision="fp32") as classifier:
        found = classifier.attention(files[0], method="raw")
    cells = np.interp(found.map, (0, 1), found.range).ravel()
    assert cells == pytest.approx((read @ attention).detach().numpy(), abs=1e-5)


def test_a_grey_timm_model(tmp_path, files, scores_of):
    data = {"input_size": (1, 32, 32), "mean": (0.4,), "std": (0.2,)}
    settings = VIT | {"in_chans": 1}
    model = timm_model("vit_tiny_patch16_224", pretrained_cfg_overlay=data, **settings)
    timm.models._hub.save_for_hf(model, tmp_path / "in", None, settings, safe_serialization=True)
    bundle = export_bundle(tmp_path / "in", tmp_path / "out")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    greys = [turn_grey(file) for file in files]
    assert scores_of(bundle, files) == pytest.approx(
        probabilities(model, transform, greys), abs=1e-5
    )


def test_what_is_read_from_a_name_is_what_timm_builds():
    """Covers each name that regard accepts, with a narrow model of one block."""
    activations = {
        "GELU": "gelu",
        "GELUTanh": "gelu_new",
        "QuickGELU": "quick_gelu",
        "SiLU": "silu",
    }
    checked = set()
    for name in timm.list_models():
        try:
            options = architecture_options(name, {"architecture": name})
        except ExportError:
            continue
        with torch.device("meta"):
            model = timm.create_model(name, **{"depth": 1} if "heads" in options else {})
        if "heads" in options:
            block = model.blocks[0]
            assert options["heads"] == block.attn.num_heads, name
            assert options["activation"] == activations[type(block.mlp.act).__name__], name
            assert block.norm1.eps == (1e-5 if "clip" in name else 1e-6), name
        elif "window_size" in options:
            first = [stage.blocks[0].attn for stage in model.layers]
            assert first[0].window_size == (options["window_size"],) * 2, name
            pretrained = [each.pretrained_window_size[0] for each in first]
            assert pretrained == (options["pretrained_window_sizes"] or [0] * 4), name
        checked.add(name)
    assert {"beitv2_large_patch16_224", "swinv2_base_window12to16_192to256"} <= checked
    assert {"vit_giant_patch14_reg4_dinov2", "vit_so400m_patch14_siglip_384"} <= checked


@pytest.mark.parametrize(
    ("name", "settings", "data"),
    [
        ("vit_giant_patch14_reg4_dinov2", VIT, SMALL),
        ("beitv2_base_patch16_224", VIT, SMALL),
        ("vit_base_patch16_clip_quickgelu_224", VIT, SMALL),
        ("vit_base_patch32_siglip_256", VIT, SMALL),
        ("swinv2_base_window12to16_192to256", SWIN | {"img_size": 32}, SMALL),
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


@pytest.mark.parametrize("name", ["resnet10t", "swinv2_cr_tiny_224", "vit_tiny_r_s16_p8_224"])
def test_another_timm_model_is_refused_by_name(name, tmp_path):
    timm.models._hub.save_for_hf(timm.create_model(name), tmp_path / "in", safe_serialization=True)
    with pytest.raises(ExportError, match=name):
        export_bundle(tmp_path / "in", tmp_path / "out")
