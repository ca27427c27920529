"""`regard eval`, from a labels file to what it prints."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks.random_models import TOY, save_random_model
from regard.bundle import Bundle
from regard.cli.evaluate import evaluate
from regard.export import export_bundle


@pytest.fixture
def files(photo):
    return list(map(photo, range(6)))


@pytest.fixture
def run(files, tmp_path):
    """Evaluates a bundle on the pictures, each with these cells after its name."""

    def run(bundle, truths, *flags):
        for n, file in enumerate(files):
            (tmp_path / f"{n}.png").write_bytes(file)
        lines = (",".join(map(str, [f"{n}.png", *each])) for n, each in enumerate(truths))
        (tmp_path / "labels.csv").write_text("\n".join(lines))
        arguments = [str(bundle.folder), str(tmp_path / "labels.csv"), *flags]
        printed = CliRunner().invoke(evaluate, arguments, catch_exceptions=False).stdout
        return json.loads(printed) if "--json" in flags else printed

    return run


def with_head(folder, problem_type):
    settings = TOY["vit"] | {"num_labels": 3, "problem_type": problem_type}
    source = save_random_model(folder / "in", "vit", **settings)
    return export_bundle(source, folder / "out", precisions=["fp16"])


def test_the_wrong_pictures_and_the_classes_are_listed(bundles, files, run, scores_of, tmp_path):
    bundle = Bundle.open(bundles / "vit")
    top = scores_of(bundle, files).argmax(1)
    unseen = min({*range(10)} - {*top})
    truths = [[unseen], [unseen], *top[2:, None]]
    [score] = run(bundle, truths, "--json", "--precision", "fp32")
    assert sorted((x["file"], x["expected"], x["predicted"]) for x in score["wrong"]) == [
        (str(tmp_path / f"{n}.png"), [f"LABEL_{unseen}"], [f"LABEL_{top[n]}"]) for n in (0, 1)
    ]
    printed = run(bundle, truths, "--precision", "fp16", "--show", "1")
    _, classes, wrong = (block.splitlines() for block in printed.split("\n\n"))
    assert classes[0].startswith("Classes at fp16: the 1 weakest")
    assert classes[2].split()[-1] == "0.00%"
    assert (wrong[0], len(wrong)) == ("2 wrong at fp16; the 1 surest mistakes", 3)


def test_a_multi_label_head(files, run, scores_of, tmp_path):
    bundle = with_head(tmp_path, "multi_label_classification")
    truths = (scores_of(bundle, files) >= 0.5).astype(int)
    said = truths.sum()
    truths[4, 2] ^= 1
    exact, half = run(bundle, truths, "--json")
    assert (exact["metric"], half["same_as_fp32"]) == ("micro F1", 100)
    assert exact["value"] == pytest.approx(200 * min(said, truths.sum()) / (said + truths.sum()))
    assert [each["file"] for each in exact["wrong"]] == [str(tmp_path / "4.png")]
    assert "83.33%" in run(bundle, truths)


def test_a_regression(files, run, scores_of, tmp_path):
    bundle = with_head(tmp_path, "regression")
    truths = scores_of(bundle, files) + np.outer([0, 0, 0, 6, 0, 0], [1, 2, 3])
    exact, half = run(bundle, truths, "--json")
    assert (exact["metric"], half["same_as_fp32"]) == ("MAE", None)
    assert [x["metrics"]["MAE"] for x in exact["classes"]] == pytest.approx([1, 2, 3], abs=1e-4)
    _, outputs, errors = (block.splitlines() for block in run(bundle, truths).split("\n\n"))
    assert outputs[3].split()[:3] == ["LABEL_1", "6", "2.000"]
    assert (errors[2].split()[0], errors[2].split()[-1]) == (str(tmp_path / "3.png"), "12.00")
