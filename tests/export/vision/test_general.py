"""Classifiers that have no table export through torch.onnx, and match their own modules."""

import copy
import io

import numpy as np
import onnx
import peft
import pytest
import torch
import transformers
from PIL import Image
from torch import nn

from regard import load_classifier
from regard.errors import ExportError, InputError
from regard.export import export_bundle
from tests.export.vision.toys import probabilities, processed

OPTIONS = {"resize": "16x16", "interpolation": "bilinear", "mean": 0.4, "std": 0.2}
RESNET = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}
CONVNEXT = {"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1], "initializer_range": 0.3}
LEVIT = {"image_size": 32, "hidden_sizes": [16, 32, 48], "depths": [1, 1, 1], "key_dim": [8] * 3}
LEVIT |= {"architectures": ["LevitForImageClassificationWithTeacher"], "initializer_range": 0.1}
CROP = {"crop_size": {"height": 32, "width": 32}}


class Net(nn.Module):
    def __init__(self, channels=3, finish=lambda logits: logits):
        super().__init__()
        torch.manual_seed(0)
        self.stem = nn.Sequential(nn.Conv2d(channels, 16, 4, 4), nn.BatchNorm2d(16), nn.Dropout())
        self.block = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
        self.fc, self.finish = nn.Linear(16, 10), finish

    def features(self, x):
        return self.block(self.stem(x).flatten(2).transpose(1, 2)).mean(1)

    def forward(self, x):
        self.last_features = self.features(x)
        return self.finish(self.fc(self.last_features))


def inputs_of(files, mode="RGB"):
    pictures = (Image.open(io.BytesIO(file)).convert(mode) for file in files)
    pixels = np.stack([np.atleast_3d(x.resize((16, 16), Image.BILINEAR)) for x in pictures])
    return (torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255 - 0.4) / 0.2


def save_transformers(folder, model_type, settings, processor, processor_settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, num_labels=10, **settings)
    model = transformers.AutoModelForImageClassification.from_config(config)
    model.save_pretrained(folder)
    processor_class = getattr(transformers, f"{processor}ImageProcessorPil")
    processor_class(**processor_settings).save_pretrained(folder)
    return model.eval()


@pytest.fixture
def export(tmp_path, labels):
    return lambda module, **options: export_bundle(
        module, tmp_path / "out", **OPTIONS | {"labels": labels} | options
    )


def test_a_module_in_training_matches_itself_and_is_left_alone(export, files, scores_of, caplog):
    module = Net()
    module(torch.randn(4, 3, 16, 16))  # moves the batch norm, and leaves a tensor with a history
    module.block.eval()
    modes, weights = [x.training for x in module.modules()], copy.deepcopy(module.state_dict())
    bundle = export(module)
    assert [each.training for each in module.modules()] == modes
    assert all(each.requires_grad for each in module.parameters())
    assert all(each.equal(weights[name]) for name, each in module.state_dict().items())
    assert "has no attention maps and is less tuned" in caplog.text

    inputs = inputs_of(files)
    assert scores_of(bundle, files) == pytest.approx(probabilities(module.eval()(inputs)), abs=1e-5)
    with load_classifier(bundle.folder) as model:
        expected = module.features(inputs).detach().numpy()
        assert np.stack(model.embed_batch(files)) == pytest.approx(expected, abs=1e-4)
        with pytest.raises(InputError, match="no attention maps"):
            model.attention(files[0])
    graph = onnx.load(bundle.folder / "fp32/classify.onnx", load_external_data=False).graph
    places = {x.value for each in graph.initializer for x in each.external_data[:1]}
    assert places == {"weights.bin"}


def test_a_grey_module_with_no_last_linear_layer(export, files, scores_of):
    module = Net(1, lambda logits: {"logits": 2 * logits}).eval()
    bundle = export(nn.DataParallel(module))
    expected = probabilities(module(inputs_of(files, "L"))["logits"])
    assert scores_of(bundle, files) == pytest.approx(expected, abs=1e-5)
    with load_classifier(bundle.folder) as model, pytest.raises(InputError, match="no embeddings"):
        model.embed(files[0])


@pytest.mark.parametrize(
    ("finish", "options", "message"),
    [
        (lambda x: x - 0.1 * x.mean(0), {}, "disagrees with the Net module.*by itself"),
        (lambda x: x.reshape(len(x), 10), {}, "does not run.*any batch size"),
        (lambda x: x[..., None], {}, r"into \[2, 10, 1\]"),
        (lambda x: x.cummax(1).values, {}, "torch.onnx cannot export"),
        (lambda x: x, {"labels": None, "mean": None}, "--labels, --mean"),
        (lambda x: x, {"pooling": "mean"}, "--pooling cannot apply"),
    ],
)
def test_a_module_that_cannot_be_served_rightly_is_refused(
    finish, options, message, export, tmp_path
):
    with pytest.raises(ExportError, match=message):
        export(Net(finish=finish), **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("model_type", "settings", "processor", "processor_settings"),
    [
        ("resnet", RESNET, "ConvNext", {"size": {"shortest_edge": 32}, "crop_pct": 0.8}),
        ("convnext", CONVNEXT, "ConvNext", {"size": {"shortest_edge": 384}}),
        ("resnet", RESNET, "PoolFormer", {"size": {"shortest_edge": 32}, **CROP}),
        ("levit", LEVIT, "Levit", {"size": {"shortest_edge": 32}, **CROP}),
        ("resnet", RESNET, "MobileViT", {"size": {"shortest_edge": 36}, **CROP}),
        ("resnet", RESNET, "EfficientNet", {"size": CROP["crop_size"], "rescale_offset": True}),
    ],
)
def test_a_transformers_classifier_matches_from_file_bytes(
    model_type, settings, processor, processor_settings, tmp_path, files, scores_of
):
    model = save_transformers(tmp_path / "in", model_type, settings, processor, processor_settings)
    bundle = export_bundle(tmp_path / "in", tmp_path / "out")
    assert "regard's pixels" not in bundle.manifest.checked_against
    expected = probabilities(model(processed(tmp_path / "in", files)).logits)
    assert scores_of(bundle, files) == pytest.approx(expected, abs=1e-5)


def test_an_adapter_on_such_a_classifier_is_applied(tmp_path, files, scores_of):
    size = {"size": {"shortest_edge": 32}}
    model = save_transformers(tmp_path / "base", "convnext", CONVNEXT, "ConvNext", size)
    pixels = processed(tmp_path / "base", files)
    before = probabilities(model(pixels).logits)
    config = peft.LoraConfig(target_modules=["classifier"], init_lora_weights=False)
    (tuned := peft.get_peft_model(model, config)).save_pretrained(tmp_path / "adapter")
    bundle = export_bundle(tmp_path / "adapter", tmp_path / "out", base=tmp_path / "base")
    expected = probabilities(tuned(pixels).logits)
    assert before != pytest.approx(expected, abs=1e-3)
    assert scores_of(bundle, files) == pytest.approx(expected, abs=1e-5)
