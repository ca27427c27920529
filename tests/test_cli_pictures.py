"""`regard embed`, and what `regard classify` prints for other programs."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from regard.cli.entry import regard
from regard.cli.spreadsheets import as_text
from regard.export import export_bundle


@pytest.fixture
def run(bundles, photo, tmp_path, monkeypatch):
    """Runs a command on a folder with one good picture and one bad one."""
    monkeypatch.chdir(tmp_path)
    Path("=1+1.png").write_bytes(photo())
    Path("bad.jpg").touch()
    return lambda command, *arguments, model=bundles / "vit": CliRunner().invoke(
        regard, [command, "=1+1.png", "bad.jpg", "--model", str(model), *arguments]
    )


def test_embed_writes_the_good_files_and_reports_the_bad(run, classifier, photo):
    result = run("embed", "-o", "out.npz")
    assert (result.exit_code, "bad.jpg: The picture is empty." in result.stderr) == (1, True)
    with np.load("out.npz", allow_pickle=False) as arrays:
        assert arrays["names"].tolist() == ["=1+1.png"]
        assert np.array_equal(arrays["embeddings"], [classifier.embed(photo())])
    assert "--force" in run("embed", "-o", "out.npz").stderr
    assert "Wrote out.npz" in run("embed", "-o", "out.npz", "--force").stderr
    assert "end it in .npz" in run("embed", "-o", "=1+1.png", "--force").stderr


def test_csv_keeps_names_and_labels_as_text_and_logits_as_numbers(run, checkpoints, classifier):
    Path("labels.txt").write_text("".join(f"00{n}\n" for n in range(10)))
    export_bundle(checkpoints / "vit", "numbered", precisions=[], labels="labels.txt")
    result = run("classify", "--csv", "--top-k=10", "--function-to-apply=none", model="numbered")
    *rows, bad = csv.DictReader(io.StringIO(result.stdout))
    assert (bad["name"], bad["error"]) == ("bad.jpg", "The picture is empty.")
    assert {(row["name"], row["label"]) for row in rows} == {
        ("'=1+1.png", f"'00{n}") for n in range(10)
    }
    logits = [each.score for each in classifier.classify("=1+1.png", 10, "none")]
    assert [float(row["score"]) for row in rows] == pytest.approx(logits, abs=0.1)
    assert rows[-1]["score"].startswith("-")


def test_a_backbone_is_neither_classified_nor_measured(run, checkpoints):
    export_bundle(checkpoints / "vit", "backbone", precisions=[], ignore="classifier")
    assert "no classification head" in str(run("classify", model="backbone").exception)
    assert "no head" in str(CliRunner().invoke(regard, ["eval", "backbone", "."]).exception)


def test_what_a_spreadsheet_would_run_or_convert_is_marked():
    formulas = ["=A1", "+a", "-a", "@SUM(A1)", " =a", "\ta", "\uff1da", "#N/A", "'a"]
    values = ["007", "1-2", "1/2", "1e5", "50%", "$5", "(1)", "9:30 PM", "MARCH1", "TRUE"]
    for cell in formulas + values:
        assert as_text(cell) == f"'{cell}"


def test_ordinary_names_are_not_marked():
    for cell in ["cat", "tiger cat, 2", "007.jpg", "./a/1.png", "LABEL_0", "a-b", "May", "猫1", ""]:
        assert as_text(cell) == cell
