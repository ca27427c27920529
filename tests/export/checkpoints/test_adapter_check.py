"""An adapter's export is checked against its base with the adapter left unmerged."""

import peft
import pytest
import transformers

from regard.errors import ExportError
from regard.export.checkpoints import merging

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")


def save_adapter(model_class, base, folder, targets):
    transformers.set_seed(0)
    config = peft.LoraConfig(target_modules=targets, lora_alpha=2, init_lora_weights=False)
    model = peft.get_peft_model(model_class.from_pretrained(base), config)
    model.save_pretrained(folder, save_embedding_layers=False)
    return model


def test_a_wrong_merge_cannot_agree_with_itself(checkpoints, tmp_path, export, monkeypatch):
    model_class = transformers.AutoModelForImageClassification
    save_adapter(model_class, checkpoints / "vit", tmp_path, ["v_proj"])
    monkeypatch.setattr(merging, "_updated", lambda weight, *_: weight)
    with pytest.raises(ExportError, match="disagree with transformers"):
        export(tmp_path)


def test_an_adapter_may_part_t5s_embeddings(
    checkpoints, tmp_path, export, assert_same_translations
):
    model_class = transformers.AutoModelForSeq2SeqLM
    model = save_adapter(model_class, checkpoints / "t5", tmp_path, ["embed_tokens"])
    assert_same_translations(export(tmp_path), model, checkpoints / "t5")
