"""A folder that Trainer wrote gives its best checkpoint, or else its last."""

import json
import logging
import shutil

import peft
import pytest
import torch
import transformers

from regard import catalog, export_cache
from regard.checkpoint_folders import trainer_checkpoint

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")

CLASSIFIER = transformers.AutoModelForImageClassification
PICTURES = [{"pixel_values": torch.full((3, 32, 32), n / 4), "labels": n} for n in range(3)]


def train(model, folder, data, qualities=None, processor=None):
    """Saves at steps 4, 8 and 12, which sort wrongly as text. `qualities` are their metrics."""
    measured = iter(qualities or ())
    choosing = {"eval_strategy": "steps", "eval_steps": 4, "metric_for_best_model": "quality"}
    arguments = transformers.TrainingArguments(
        str(folder),
        max_steps=12,
        save_steps=4,
        learning_rate=1e-4,
        use_cpu=True,
        dataloader_pin_memory=False,
        disable_tqdm=True,
        label_names=["labels"],
        **(choosing if qualities else {}),
    )
    transformers.Trainer(
        model,
        arguments,
        data_collator=transformers.default_data_collator,
        train_dataset=data,
        eval_dataset=data,
        processing_class=processor,
        compute_metrics=lambda _: {"quality": next(measured)},
    ).train()
    return folder


@pytest.fixture(scope="module")
def original_run(checkpoints, tmp_path_factory):
    processor = transformers.AutoImageProcessor.from_pretrained(checkpoints / "vit", backend="pil")
    model = CLASSIFIER.from_pretrained(checkpoints / "vit")
    return train(model, tmp_path_factory.mktemp("run"), PICTURES, [0.1, 0.9, 0.5], processor)


@pytest.fixture
def run(original_run, tmp_path):
    return shutil.copytree(original_run, tmp_path / "moved")


def test_the_best_checkpoint_is_exported_and_named(run, export, assert_same_scores, caplog):
    best = run / "checkpoint-8"
    assert trainer_checkpoint(run).folder == best
    with caplog.at_level(logging.INFO, "regard"):
        bundle = export(run)
    assert "checkpoint-8, the checkpoint that Trainer recorded as its best" in caplog.text
    assert bundle.manifest.source == "moved/checkpoint-8"
    assert_same_scores(bundle, CLASSIFIER.from_pretrained(best), best)


def test_a_translators_last_checkpoint_takes_the_tokenizer_above_it(
    checkpoints, tmp_path, export, assert_same_translations
):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(checkpoints / "t5")
    run = train(model, tmp_path / "run", [{"input_ids": [5, 6], "labels": [7, 8, 9]}])
    transformers.AutoTokenizer.from_pretrained(checkpoints / "t5").save_pretrained(run)
    bundle = export(run)
    assert bundle.manifest.source == "run/checkpoint-12"
    assert_same_translations(bundle, model, run)


def test_a_run_that_trained_an_adapter_is_served_by_its_name(
    checkpoints, tmp_path, assert_same_scores
):
    base = CLASSIFIER.from_pretrained(
        checkpoints / "vit", num_labels=3, ignore_mismatched_sizes=True
    )
    config = peft.LoraConfig(target_modules=["q_proj", "fc1"], modules_to_save=["classifier"])
    model = peft.get_peft_model(base, config)
    [entry] = catalog.resolve([str(train(model, tmp_path / "run", PICTURES))])
    assert entry.name == "run"
    assert_same_scores(entry.bundle, model, checkpoints / "vit")


def test_a_path_recorded_on_windows_is_followed(run):
    path = run / "checkpoint-12/trainer_state.json"
    state = json.loads(path.read_text()) | {"best_model_checkpoint": r"C:\runs\checkpoint-4"}
    path.write_text(json.dumps(state))
    assert trainer_checkpoint(run).folder.name == "checkpoint-4"


def test_the_last_stands_in_for_a_best_that_was_deleted(run):
    shutil.rmtree(run / "checkpoint-8")
    folder, reason = trainer_checkpoint(run)
    assert (folder.name, "checkpoint-8, is gone" in reason) == ("checkpoint-12", True)


def test_a_checkpoint_that_is_still_being_written_is_passed_over(run):
    shutil.copytree(run / "checkpoint-12", run / "checkpoint-16")
    (run / "checkpoint-16/trainer_state.json").unlink()
    assert trainer_checkpoint(run).folder.name == "checkpoint-8"


def test_a_model_saved_into_the_folder_goes_first(run):
    CLASSIFIER.from_pretrained(run / "checkpoint-4").save_pretrained(run)
    assert trainer_checkpoint(run).folder == run


def test_the_cache_is_keyed_on_the_chosen_checkpoint_alone(run, monkeypatch):
    monkeypatch.setattr(export_cache, "_export_in_child", lambda *_: None)
    before = export_cache.bundle_of_checkpoint(run, "run")
    shutil.copy(run / "checkpoint-4/model.safetensors", run / "checkpoint-12")
    assert export_cache.bundle_of_checkpoint(run, "run") == before
    shutil.copy(run / "checkpoint-4/model.safetensors", run / "checkpoint-8")
    assert export_cache.bundle_of_checkpoint(run, "run") != before
