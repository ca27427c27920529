"""What would change a model's meaning, and is not applied, stops its export by name."""

import json
import pickle
import shutil

import pytest
import safetensors.torch
import torch
import transformers

from regard import load_translator
from regard.errors import ExportError, InputError
from regard.export import export_bundle
from regard.export.translation import generation


@pytest.fixture
def copy(checkpoints, tmp_path):
    return lambda name: shutil.copytree(checkpoints / name, tmp_path / "in")


@pytest.fixture
def export(tmp_path):
    return lambda source, **options: export_bundle(
        source, tmp_path / "out", **{"precisions": []} | options
    )


def set_keys(path, **keys):
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


def change_weights(folder, change):
    weights = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    safetensors.torch.save_file(weights | change(weights), folder / "model.safetensors")


@pytest.mark.parametrize(
    ("name", "weight", "message"),
    [
        ("classifier.lora_A.default.weight", torch.ones(2, 32), "lora_A.* PEFT adapter"),
        ("classifier.weight", torch.ones(10, 32, dtype=torch.int8), "quantized to torch.int8"),
    ],
)
def test_a_weight_that_needs_more_than_loading_is_refused(copy, export, name, weight, message):
    change_weights(folder := copy("vit"), lambda _: {name: weight})
    with pytest.raises(ExportError, match=message):
        export(folder)


@pytest.mark.parametrize(
    ("name", "file", "key", "value"),
    [
        ("vit", "config.json", "auto_map", {"AutoModelForImageClassification": "mine.Mine"}),
        ("vit", "config.json", "quantization_config", {"quant_method": "bitsandbytes"}),
        ("vit", "config.json", "transformers_weights", "other.safetensors"),
        ("vit", "preprocessor_config.json", "do_flip_channel_order", True),
        ("swin", "preprocessor_config.json", "do_pad", True),
        ("t5", "tokenizer_config.json", "auto_map", {"AutoTokenizer": ["mine.Mine", None]}),
        ("t5", "generation_config.json", "guidance_scale", 1.5),
        ("t5", "generation_config.json", "stop_strings", ["."]),
    ],
)
def test_a_key_that_is_not_applied_is_named(copy, export, name, file, key, value):
    set_keys((folder := copy(name)) / file, **{key: value})
    with pytest.raises(ExportError, match=key):
        export(folder)


def test_a_layer_that_the_config_lacks_is_named(copy, export):
    set_keys((folder := copy("vit")) / "config.json", num_hidden_layers=1)
    with pytest.raises(ExportError, match=r"weight .*\.1\..*, which its config lacks"):
        export(folder)


def test_a_generation_setting_that_no_list_knows_fails_the_check(copy, export, monkeypatch):
    monkeypatch.setattr(generation, "UNSUPPORTED_SETTINGS", {})
    set_keys((folder := copy("t5")) / "generation_config.json", sequence_bias=[[[9], 100.0]])
    with pytest.raises(ExportError, match="chooses another token"):
        export(folder)


@pytest.mark.parametrize("special", [False, True])
def test_a_token_past_the_embeddings_is_refused(copy, export, special):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder := copy("t5"))
    tokenizer.add_tokens(["gizmo"], special_tokens=special)
    tokenizer.save_pretrained(folder)
    with pytest.raises(ExportError, match="'gizmo' has the number 128, past the model's 128"):
        export(folder)


def test_a_pretraining_marker_past_the_embeddings_never_reaches_the_model(copy, export):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder := copy("t5"))
    tokenizer.add_tokens(["<mask>"], special_tokens=True)
    tokenizer.save_pretrained(folder)
    with load_translator(export(folder).folder) as translator:
        assert "<mask>" in translator.translate("The <mask> train", "de")
        with pytest.raises(InputError, match="'<mask>', for which the model has no embedding"):
            translator.translate("The <mask> train", "de", format="raw")


@pytest.mark.parametrize("name", ["lm_head.weight", "encoder.embed_tokens.weight"])
def test_tied_weights_that_differ_are_refused_with_a_way_out(copy, export, bundles, name):
    change_weights(folder := copy("t5"), lambda own: {name: own["shared.weight"].flip(0)})
    with pytest.raises(ExportError, match=f"differs from shared.weight.*--ignore {name}"):
        export(folder)
    tied = export(folder, ignore=name).folder / "fp32/weights.bin"
    assert tied.read_bytes() == (bundles / "t5/fp32/weights.bin").read_bytes()


def test_a_head_that_is_neither_tied_nor_saved_is_refused(copy, export):
    set_keys((folder := copy("t5")) / "config.json", tie_word_embeddings=False)
    with pytest.raises(ExportError, match=r"lacks lm_head\.weight"):
        export(folder)


def test_a_translator_whose_fp16_overflows_is_exported_without_it(copy, export):
    name = "encoder.block.0.layer.1.DenseReluDense.wo.weight"
    change_weights(folder := copy("t5"), lambda own: {name: own[name] * 1e7})
    checks = export(folder, precisions=["fp16"]).manifest.checks
    assert (checks["fp32"].passed, checks["fp16"].passed) == (True, False)
    assert checks["fp16"].distance is None


def save_script(model, path):
    with pytest.warns(Warning, match="deprecated"):
        torch.jit.script(model).save(path)


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("model.pt", torch.save, "whole pickled model"),
        ("model.pt", lambda x, path: torch.save({"model": x, "epoch": 1}, path), "whole pickled"),
        ("model.pkl", lambda x, path: path.write_bytes(pickle.dumps(x)), "whole pickled model"),
        ("model.pt", save_script, "TorchScript"),
        ("model.onnx", lambda _, path: path.write_bytes(b"\x08\x07"), "an ONNX graph"),
        ("model.safetensors", lambda _, x: x.write_text("version https://git-lfs.x"), "lfs pull"),
    ],
)
def test_a_source_that_is_no_checkpoint_is_told_what_it_is(export, tmp_path, name, save, message):
    save(torch.nn.Sequential(torch.nn.Linear(2, 2)), tmp_path / name)
    with pytest.raises(ExportError, match=message):
        export(tmp_path / name)


def test_a_folder_with_only_an_onnx_graph_is_told_so(copy, export):
    ((folder := copy("vit")) / "model.safetensors").rename(folder / "model.onnx")
    with pytest.raises(ExportError, match=r"model\.onnx is an ONNX graph"):
        export(folder)
