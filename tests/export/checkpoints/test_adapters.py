"""Adapters that PEFT wrote give the answers that PEFT gives."""

import json
import re
import shutil

import huggingface_hub
import peft
import pytest
import safetensors.torch
import torch
import transformers

from benchmarks.random_models import TOY, save_random_model
from regard import export_cache, load_classifier
from regard.errors import ExportError
from regard.export.checkpoints.adapters import read_adapter
from regard.export.checkpoints.finding import find_checkpoint
from regard.export.checkpoints.merging import merge
from regard.export.checkpoints.reading import read_weights
from regard.export.checkpoints.unmerged import load_unmerged
from tests.export.vision import toys

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")

CLASSIFIER = transformers.AutoModelForImageClassification
TRANSLATOR = transformers.AutoModelForSeq2SeqLM
ATTENTION = {"target_modules": ["q_proj", "v_proj"]}
NEW_HEAD = {"modules_to_save": ["classifier"]}
EVERY_LAYER = {"target_modules": ["q_proj", "k_proj", "v_proj", "o_proj", "fc1", "fc2"]}
CLASSIFIER_SETTINGS = [
    ATTENTION | {"use_rslora": True, "bias": "all"} | NEW_HEAD,
    EVERY_LAYER
    | {"rank_pattern": {"fc1": 2}, "alpha_pattern": {r"0\.attention\.q_proj": 1, "fc.": 20}},
    {"target_modules": ["projection", "fc1", "classifier"], "use_dora": True},
    {"target_modules": ["projection", "o_proj"], "lora_bias": True, "bias": "lora_only"},
    {"target_modules": "all-linear", "modules_to_save": ["layernorm_before", "classifier"]},
]
T5_SETTINGS = [
    {"target_modules": ["q", "v", "wo"], "use_dora": True},
    {"target_modules": ["q", "lm_head"]},
    {"target_modules": ["embed_tokens"], "modules_to_save": ["lm_head"]},
    {"target_modules": ["v"], "modules_to_save": ["lm_head"]},
    {"target_modules": ["v"], "modules_to_save": ["shared"]},
    {"target_modules": ["v"], "modules_to_save": ["embed_tokens"]},
    {"target_modules": ["v"], "modules_to_save": ["shared"], "ensure_weight_tying": True},
    {"target_modules": ["shared"], "ensure_weight_tying": True},
]


def adapt(base, folder, **settings):
    """Saves an adapter for a model, with all that training would change moved at random."""
    torch.manual_seed(0)
    model = peft.get_peft_model(base, peft.LoraConfig(r=4, lora_alpha=6, **settings))
    with torch.no_grad():
        for weight in filter(lambda each: each.requires_grad, model.parameters()):
            weight += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return model.eval()


def with_head(folder, classes):
    return CLASSIFIER.from_pretrained(folder, num_labels=classes, ignore_mismatched_sizes=True)


def set_keys(folder, **keys):
    path = folder / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


@pytest.fixture
def adapter(checkpoints, tmp_path):
    base = shutil.copytree(checkpoints / "vit", tmp_path / "base")
    adapt(CLASSIFIER.from_pretrained(base), tmp_path / "lora", **ATTENTION)
    return tmp_path / "lora"


def assert_merge_and_reference_equal_peft(model, folder, **inputs):
    base, adapter = read_weights(find_checkpoint(str(folder)).weight_files), read_adapter(folder)
    model_class, config = type(model.get_base_model()), model.config
    merged = model_class.from_pretrained(None, state_dict=merge(base, adapter), config=config)
    with torch.no_grad():
        expected = model(**inputs).logits
        for each in (merged, load_unmerged(model_class, config, base, adapter)):
            torch.testing.assert_close(each(**inputs).logits, expected, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["vit", "swin"])
@pytest.mark.parametrize("settings", CLASSIFIER_SETTINGS)
def test_each_setting_of_a_classifier_means_what_it_does_in_peft(
    name, settings, checkpoints, tmp_path
):
    model = adapt(CLASSIFIER.from_pretrained(checkpoints / name), tmp_path, **settings)
    assert_merge_and_reference_equal_peft(model, tmp_path, pixel_values=torch.randn(2, 3, 32, 32))


@pytest.mark.parametrize("settings", T5_SETTINGS)
def test_each_setting_of_a_translator_means_what_it_does_in_peft(settings, checkpoints, tmp_path):
    model = adapt(TRANSLATOR.from_pretrained(checkpoints / "t5"), tmp_path, **settings)
    tokens = torch.arange(3, 23).view(2, 10)
    assert_merge_and_reference_equal_peft(
        model, tmp_path, input_ids=tokens, decoder_input_ids=tokens
    )


def test_a_new_head_on_a_base_that_has_none(checkpoints, tmp_path, export, assert_same_scores):
    base = shutil.copytree(checkpoints / "vit", tmp_path / "base")
    transformers.ViTModel.from_pretrained(checkpoints / "vit").save_pretrained(base)
    model = adapt(with_head(base, 3), tmp_path / "lora", **ATTENTION, **NEW_HEAD)
    bundle = export(tmp_path / "lora")
    assert bundle.manifest.spec.labels == ["LABEL_0", "LABEL_1", "LABEL_2"]
    assert_same_scores(bundle, model, base)


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("dinov2", {"use_swiglu_ffn": True}),
        ("beit", {"use_relative_position_bias": True}),
        ("swinv2", {}),
    ],
)
def test_an_adapter_on_a_backbone_gives_pefts_embeddings(family, changes, tmp_path, export, photo):
    config = toys.make_model(family, **changes).config
    base = toys.save(toys.randomize(transformers.AutoModel.from_config(config)), tmp_path / "base")
    layers = ["query", "q_proj", "gate_proj", "up_proj", "down_proj", "fc1"]
    model = adapt(
        transformers.AutoModel.from_pretrained(base), tmp_path / "lora", target_modules=layers
    )
    with torch.no_grad():
        [expected] = model(toys.processed(base, [photo()])).pooler_output.numpy()
    with load_classifier(export(tmp_path / "lora").folder, precision="fp32") as served:
        assert served.embed(photo()) == pytest.approx(expected, abs=1e-4)


def test_an_update_of_a_stacked_swiglu_reaches_both_halves(tmp_path):
    mlp = torch.nn.ModuleDict({"weights_in": torch.nn.Linear(8, 12)})
    base = torch.nn.ModuleDict({"mlp": mlp})
    weights = {name: tensor.clone() for name, tensor in base.state_dict().items()}
    model = adapt(base, tmp_path, target_modules=["weights_in"], use_dora=True, bias="all")
    merged, expected = merge(weights, read_adapter(tmp_path)), model.merge_and_unload().state_dict()
    for kind in ("weight", "bias"):
        halves = [merged[f"mlp.{half}_proj.{kind}"] for half in ("gate", "up")]
        torch.testing.assert_close(torch.cat(halves), expected[f"mlp.weights_in.{kind}"])


def test_the_adapters_own_files_go_before_its_bases(
    checkpoints, tmp_path, export, assert_same_scores
):
    model = adapt(with_head(checkpoints / "swin", 2), tmp_path, **EVERY_LAYER, **NEW_HEAD)
    model.config.id2label = {0: "cat", 1: "dog"}
    model.config.save_pretrained(tmp_path)
    size = {"height": 32, "width": 32}
    transformers.ViTImageProcessorPil(size=size, image_mean=[0.1] * 3).save_pretrained(tmp_path)
    bundle = export(tmp_path)
    assert bundle.manifest.spec.labels == ["cat", "dog"]
    assert_same_scores(bundle, model, tmp_path)


@pytest.mark.parametrize("name", ["vit", "swin"])
def test_transformers_4s_names_in_a_bin_file(
    name, checkpoints, tmp_path, export, assert_same_scores
):
    settings = EVERY_LAYER | NEW_HEAD | {"alpha_pattern": {"q_proj": 12}}
    model = adapt(with_head(checkpoints / name, 4), tmp_path, **settings)
    inner = {"vit": "attention", "swin": "self"}[name]
    renames = {f"{x[0]}_proj": f"{inner}.{x}" for x in ("query", "key", "value")}
    renames |= {"o_proj": "output.dense", "mlp.fc1": "intermediate.dense"}
    renames |= {"mlp.fc2": "output.dense", "vit.layers": "vit.encoder.layer"}
    weights = safetensors.torch.load((file := tmp_path / "adapter_model.safetensors").read_bytes())
    old = {re.sub("|".join(renames), lambda x: renames[x[0]], k): v for k, v in weights.items()}
    torch.save(old, tmp_path / "adapter_model.bin")
    file.unlink()
    set_keys(tmp_path, alpha_pattern={"query": 12})
    assert_same_scores(export(tmp_path / "adapter_model.bin"), model, checkpoints / name)


def test_a_translators_adapter_beside_its_base(
    checkpoints, tmp_path, export, assert_same_translations
):
    folder = shutil.copytree(checkpoints / "t5", tmp_path / "in")
    settings = {"target_modules": ["q", "v"], "modules_to_save": ["lm_head"]}
    model = adapt(TRANSLATOR.from_pretrained(folder), folder, **settings)
    set_keys(folder, base_model_name_or_path="/gone")
    assert_same_translations(export(folder), model, folder)


def test_a_translator_with_added_tokens(tmp_path, export, assert_same_translations):
    folder = save_random_model(tmp_path / "base", "t5", **TOY["t5"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["morning"])
    base = TRANSLATOR.from_pretrained(folder)
    base.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model = adapt(base, tmp_path / "lora", target_modules=["q", "v"])
    tokenizer.save_pretrained(tmp_path / "lora")
    assert_same_translations(export(tmp_path / "lora"), model, tmp_path / "lora")


def test_an_adapter_on_the_hub_brings_its_base_at_its_revision(adapter, tmp_path, monkeypatch):
    set_keys(adapter, base_model_name_or_path="team/base", revision="v2")
    repositories = {("team/lora", None): adapter, ("team/base", "v2"): tmp_path / "base"}

    def download(repository, revision, allow_patterns, **_):
        (folder := tmp_path / "hub" / repository).mkdir(parents=True, exist_ok=True)
        for pattern in allow_patterns:
            for file in repositories[repository, revision].glob(pattern):
                shutil.copy(file, folder)
        return folder

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    found = find_checkpoint("team/lora")
    assert found.weight_files == [tmp_path / "hub/team/base/model.safetensors"]
    assert (found.source, len(found.adapter.layers)) == ("team/lora", 4)


def test_a_base_that_has_moved_is_found_or_asked_for(adapter, tmp_path):
    weights = [tmp_path / "base/model.safetensors"]
    set_keys(adapter, base_model_name_or_path="./base")
    assert find_checkpoint(str(adapter)).weight_files == weights
    for name in (str(tmp_path / "gone"), None):
        set_keys(adapter, base_model_name_or_path=name)
        with pytest.raises(ExportError, match="with --base"):
            find_checkpoint(str(adapter))
    assert find_checkpoint(str(adapter), str(tmp_path / "base")).weight_files == weights


def test_another_base_is_refused(adapter, checkpoints, tmp_path, export):
    with pytest.raises(ExportError, match=r"updates .*q_proj\.weight, which its base lacks"):
        export(adapter, base=checkpoints / "swin")
    wider = save_random_model(tmp_path / "wider", "vit", **TOY["vit"] | {"hidden_size": 48})
    with pytest.raises(ExportError, match=r"is \(32, 32\), and the base's weight \(48, 48\)"):
        export(adapter, base=wider)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (peft.IA3Config(feedforward_modules=[], **ATTENTION), "method is IA3"),
        (peft.LoHaConfig(**ATTENTION), "method is LOHA"),
        (peft.AdaLoraConfig(total_step=9, **ATTENTION), "method is ADALORA"),
        (peft.LoraConfig(init_lora_weights="pissa", **ATTENTION), "init_lora_weights is pissa"),
        (peft.LoraConfig(target_parameters=["fc1.weight"]), "does not apply target_parameters"),
    ],
)
def test_what_is_not_merged_exactly_is_refused(config, message, checkpoints, tmp_path, export):
    base = CLASSIFIER.from_pretrained(checkpoints / "vit")
    peft.get_peft_model(base, config).save_pretrained(tmp_path)
    with pytest.raises(ExportError, match=f"{message}.*merge_and_unload"):
        export(tmp_path)


def test_a_setting_of_a_later_peft_is_refused_only_when_it_is_on(adapter):
    set_keys(adapter, use_novelty=False)
    assert read_adapter(adapter).layers
    set_keys(adapter, use_novelty=True)
    with pytest.raises(ExportError, match="does not apply use_novelty"):
        read_adapter(adapter)


@pytest.mark.parametrize(
    "file", ["lora/adapter_model.safetensors", "lora/adapter_config.json", "base/model.safetensors"]
)
def test_the_cache_is_keyed_on_the_adapter_and_its_base(file, adapter, tmp_path, monkeypatch):
    monkeypatch.setattr(export_cache, "_export_in_child", lambda *_: None)
    before = export_cache.bundle_of_checkpoint(adapter, "lora")
    assert export_cache.bundle_of_checkpoint(adapter, "lora") == before
    with (tmp_path / file).open("ab") as changed:
        changed.write(b" ")
    assert export_cache.bundle_of_checkpoint(adapter, "lora") != before
