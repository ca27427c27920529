import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers

from regard import load_classifier, load_translator
from regard.export import export_bundle, precisions
from regard.export.check import check
from regard.export.checkpoints.finding import find_checkpoint
from regard.export.exporter import make_recipe
from regard.export.graphs.lowering import Hints
from regard.export.graphs.tracing import Input, trace
from regard.export.mixed_precision import MAX_FLOAT_SHARE, keep_more
from regard.export.sensitivity import Product, rate_products
from regard.export.vision import recipe as vision
from regard.export_options import ExportOptions
from regard.runtime.devices.device import Device
from regard.runtime.devices.graph_files import GraphFiles
from regard.runtime.devices.runner import Runner
from regard.runtime.devices.sessions import Sessions
from regard.runtime.engines import make_engine

OUTLIER = 300


def recipe_of(folder):
    return make_recipe(find_checkpoint(str(folder)), ExportOptions.gather(folder, None), None)


@torch.no_grad()
def plant(checkpoint, folder, kind):
    """Give one layer a huge weight for an input that is always zero, which only int8 notices."""
    shutil.copytree(checkpoint, folder)
    model = kind.from_pretrained(folder)
    layers = [each for each in model.modules() if isinstance(each, torch.nn.Linear)]
    place = next(n for n, each in enumerate(layers) if each.in_features > each.out_features)
    up, down = layers[place - 1], layers[place]
    for parameter in up.parameters():
        parameter[0] = 0
    down.weight[:, 0] = OUTLIER * down.weight.std()
    model.save_pretrained(folder)
    return folder


@pytest.fixture
def attempts(monkeypatch):
    """Collects the hints with which int8 is written."""
    found, write_graphs = [], precisions.write_graphs

    def write(traces, hints, lowering, folder):
        if folder.name == "int8":
            found.append(hints)
        write_graphs(traces, hints, lowering, folder)

    monkeypatch.setattr(precisions, "write_graphs", write)
    return found


@pytest.mark.parametrize(
    ("name", "kind", "load"),
    [
        ("vit", transformers.AutoModelForImageClassification, load_classifier),
        ("swin", transformers.AutoModelForImageClassification, load_classifier),
        ("t5", transformers.AutoModelForSeq2SeqLM, load_translator),
    ],
)
def test_a_planted_sensitive_layer_is_the_one_that_stays_in_floating_point(
    name, kind, load, checkpoints, tmp_path, attempts
):
    checkpoint = plant(checkpoints / name, tmp_path / "in", kind)
    bundle = export_bundle(checkpoint, tmp_path / "out", precisions=["int8"])
    [kept] = attempts[-1].precise_weights - attempts[0].precise_weights
    assert kept[:, 0].abs().min() > 10 * kept[:, 1:].abs().max()
    result = bundle.manifest.checks["int8"]
    assert (result.float_products, result.float_cache) == (1, name == "t5")
    assert f"{result.float_share:.1%} of the multiply-adds in floating point" in bundle.describe()
    with load(bundle.folder) as model:  # which replays the golden vectors
        assert model.precision == "int8"


@pytest.mark.parametrize("name", ["vit", "swin", "t5"])
def test_a_model_within_the_limit_is_written_once_and_all_in_int8(
    name, checkpoints, tmp_path, attempts
):
    recipe = recipe_of(checkpoints / name)
    result = precisions.write_and_check(recipe, tmp_path, "int8")
    assert result.passed
    assert attempts == [recipe.hints]
    assert "floating point" not in result.describe()


def test_int8_is_dropped_when_too_little_of_it_would_be_left(
    checkpoints, tmp_path, monkeypatch, attempts
):
    monkeypatch.setattr(vision, "REDUCED_LIMIT", 1e-4)
    result = precisions.write_and_check(recipe_of(checkpoints / "vit"), tmp_path, "int8")
    assert not result.passed
    assert 0.8 * MAX_FLOAT_SHARE < result.float_share <= MAX_FLOAT_SHARE
    assert len(attempts) == 3  # plain, with a scale for each token, and with all that may be kept
    assert not (tmp_path / "int8").exists()


def test_golden_vectors_that_would_fail_their_replay_fail_the_check(checkpoints, tmp_path):
    recipe = recipe_of(checkpoints / "vit")
    assert precisions.write_and_check(recipe, tmp_path, "int8").passed
    recipe.golden["logits"] *= 1.5
    assert not check(recipe, tmp_path, "int8").passed


def test_a_mixed_translator_gives_a_sentence_the_same_logits_in_any_batch(checkpoints, tmp_path):
    recipe = recipe_of(checkpoints / "t5")
    # Every third weight, so that some products of one input are in int8 and some are not.
    weights = [weight for weight in recipe.forward.args[0].parameters() if weight.ndim == 2]
    hints = Hints(frozenset(weights[::3]), precise_cache=True)
    precisions.write_graphs(recipe.traces, hints, precisions.LOWERINGS["int8"], tmp_path / "int8")
    assert check(recipe, tmp_path, "int8").passed
    sessions = Sessions(GraphFiles.unchecked(tmp_path, "int8"), Device("cpu", "test", 1))
    engine, batch = make_engine(Runner(sessions), recipe.spec), recipe.cases[-1]
    together = engine.score(batch)
    assert len(together) > 1
    for row, logits in enumerate(together):
        alone = engine.score({name: array[row : row + 1] for name, array in batch.items()})
        np.testing.assert_allclose(alone[0], logits, atol=1e-4)


def test_a_product_is_rated_by_the_error_that_reaches_the_logits():
    torch.manual_seed(0)
    loud, quiet, precise, folded = (torch.randn(64, 64) for _ in range(4))

    def logits(x):
        constant = F.linear(torch.ones(64), folded)
        return F.linear(x, loud) * 10.0 + F.linear(x, quiet) + F.linear(x, precise) + constant

    traced = trace(lambda inputs: {"y": logits(inputs["x"])}, {"x": Input("float", ("rows", 64))})
    case = {"x": torch.randn(8, 16, 64).numpy(), "logits": np.zeros(8)}
    first, second = rate_products(
        lambda case: logits(torch.from_numpy(case["x"])),
        [case],
        {"only": traced},
        Hints(frozenset([precise])),
    )
    assert first.weight is loud
    assert second.weight is quiet
    assert first.error / second.error == pytest.approx(100, rel=0.4)
    assert first.work == second.work == 0.5


def test_products_are_kept_until_the_target_and_one_too_large_is_passed_over():
    ratings = (50, 0.1), (300, 0.7), (30, 0.1), (15, 0.1)
    small, _, middle, last = products = [Product(torch.empty(0), *each) for each in ratings]
    assert keep_more(products, [], distance=0.7, limit=1) == [small]
    assert keep_more(products, [small], distance=0.69, limit=1) == [small, middle]
    assert keep_more(products, [], distance=9, limit=1) == [small, middle, last]
