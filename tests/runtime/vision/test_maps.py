"""Maps against transformers' attention, worked out the long way: with full matrices."""

import io

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
from PIL import ExifTags, Image

from benchmarks.random_models import TOY, save_random_model
from regard import load_classifier
from regard.export import export_bundle
from regard.runtime.vision.overlay import colour_map


def values(found):
    low, high = found.range
    return low + (high - low) * np.array(found.map)


def oracle(folder, data):
    """The model, its outputs, and each block's attention."""
    model = transformers.AutoModelForImageClassification.from_pretrained(
        folder, attn_implementation="eager"
    ).requires_grad_(False)
    layers = []
    for module in model.modules():
        if type(module).__name__.endswith("Attention"):
            module.register_forward_hook(lambda _, __, outputs: layers.append(outputs[1]))
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    inputs = processor(Image.open(io.BytesIO(data)), return_tensors="pt")
    return model, model.base_model(**inputs, output_attentions=True), layers


def test_vit(checkpoints, bundles, photo):
    model, outputs, _ = oracle(checkpoints / "vit", photo())
    layers = [each[0].numpy() for each in outputs.attentions]
    joint = np.eye(17)
    for layer in layers:
        joint = (layer.mean(0) + np.eye(17)) / 2 @ joint
    logits = model.classifier(outputs.last_hidden_state[0, 1:]).numpy()
    evidence = torch.tensor((logits[:, 2] - logits.mean(1)).clip(0) ** 3 * joint[0, 1:])
    padded = F.pad(evidence.view(1, 4, 4), (1, 1, 1, 1), "replicate")
    blurred = F.avg_pool2d(F.avg_pool2d(padded, 2, 1), 2, 1).numpy()
    expected = [
        ({}, joint[0, 1:]),
        ({"method": "raw"}, layers[1].mean(0)[0, 1:]),
        ({"layer": 0, "head": 3}, layers[0][3, 0, 1:]),
        ({"label": "LABEL_2"}, blurred),
    ]
    with load_classifier(bundles / "vit", precision="fp32") as classifier:
        for question, cells in expected:
            found = classifier.attention(photo(), **question)
            assert values(found) == pytest.approx(cells.reshape(4, 4), abs=1e-5)
    assert (found.method, found.explained.index) == ("class", 2)


def between_tokens(windows, grid, size, shift):
    """[windows, places, places] -> [tokens, tokens], by padding, rolling and cutting."""
    count = grid[0] * grid[1]
    ids = F.pad(
        torch.arange(count).view(grid), (0, -grid[1] % size, 0, -grid[0] % size), value=count
    )
    ids = ids.roll((-shift, -shift), (0, 1))
    full = torch.zeros(count + 1, count + 1)
    blocks = (block.flatten() for band in ids.split(size) for block in band.split(size, 1))
    for block, weights in zip(blocks, windows, strict=True):
        full[block[:, None], block] = weights
    return full[:count, :count].numpy()


@pytest.mark.parametrize(("grid", "window"), [((16, 16), 4), ((15, 22), 3)], ids=["even", "padded"])
def test_swin(grid, window, tmp_path, photo):
    changes = {"image_size": (2 * grid[0], 2 * grid[1]), "window_size": window}
    folder = save_random_model(tmp_path / "in", "swin", **TOY["swin"] | changes)
    model, outputs, layers = oracle(folder, photo())
    coarse = -(-grid[0] // 2), -(-grid[1] // 2)

    def matrix(layer, head=None):
        windows = layers[layer].mean(1) if head is None else layers[layer][:, head]
        return between_tokens(
            windows, coarse if layer > 1 else grid, window, layer % 2 * window // 2
        )

    def refined(cells):
        return cells.reshape(coarse).repeat(2, 0).repeat(2, 1)[: grid[0], : grid[1]]

    def shown(cells):
        return cells.reshape(coarse) if grid == (16, 16) else refined(cells)

    share = np.ones(coarse[0] * coarse[1])
    for layer in (3, 2, 1, 0):
        share = refined(share).ravel() if layer == 1 else share
        share = (share + share @ matrix(layer)) / 2
    pooled = F.avg_pool2d(torch.tensor(share).view(1, *grid), 2, ceil_mode=True).numpy()
    expected = [
        ({"layer": 0, "head": 1}, matrix(0, 1).sum(0).reshape(grid)),
        ({"layer": 1}, matrix(1).sum(0).reshape(grid)),
        ({"head": 3}, shown(matrix(3, 3).sum(0))),
        ({"method": "rollout"}, shown(pooled)),
        ({"label": 7}, shown(model.classifier(outputs.last_hidden_state)[0, :, 7].numpy())),
    ]
    bundle = export_bundle(folder, tmp_path / "out", precisions=[])
    with load_classifier(bundle.folder, precision="fp32") as classifier:
        for question, cells in expected:
            found = values(classifier.attention(photo(), **question))
            assert found == pytest.approx(cells, abs=1e-4)


def test_a_map_lines_up_through_a_turn_a_crop_and_a_remainder(tmp_path, photo):
    folder = save_random_model(tmp_path / "in", "vit", **TOY["vit"] | {"image_size": 36})
    bundle = export_bundle(folder, tmp_path / "out", precisions=[], resize=40)
    upright, exif = Image.open(io.BytesIO(photo(size=(200, 80)))), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(file := io.BytesIO(), "PNG", exif=exif)
    with load_classifier(bundle.folder, precision="fp32") as classifier:
        found = classifier.attention(file.getvalue())
        assert found == classifier.attention(photo(size=(200, 80)))
        drawn = np.asarray(Image.open(io.BytesIO(classifier.overlay(file.getvalue(), found))), int)
    # Halved to 100x40, cropped to the centre 36, of which four patches cover 32.
    assert (found.box, drawn.shape) == ((64, 4, 128, 68), (80, 200, 3))
    assert drawn[:, :64].max() < 40
    cells = (drawn - 0.4 * np.asarray(upright.convert("L"))[..., None])[12:68:16, 72:128:16]
    assert cells.sum(2).argmax() == np.argmax(found.map)


def test_the_colour_map_rises_evenly_in_lightness():
    ramp = Image.fromarray(np.array(colour_map(), np.uint8).reshape(1, 256, 3))
    lightness = np.asarray(ramp.convert("LAB"), float)[0, :, 0]
    assert np.abs(lightness - np.linspace(lightness[0], lightness[-1], 256)).max() < 4
