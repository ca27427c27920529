import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pytest
import safetensors.torch

from benchmarks.random_models import TOY, save_random_model
from regard import catalog, export_cache, load_translator
from regard.bundle import Bundle
from regard.export import export_bundle

# Runs the command line as a base install would: the export extra's packages cannot be imported.
WITHOUT_EXTRA = (
    f"import sys; sys.modules.update(dict.fromkeys({export_cache.EXPORT_MODULES}));"
    "from regard.cli import main; main()"
)


def run(*arguments, stdin=b"", **environment):
    command = [sys.executable, "-c", WITHOUT_EXTRA, *map(str, arguments)]
    return subprocess.run(
        command, input=stdin, capture_output=True, env=os.environ | environment, timeout=120
    )


def test_export_prints_the_figures_and_the_preprocessing(command, checkpoints, tmp_path):
    arguments = ["export", checkpoints / "swin", "-o", tmp_path / "out", "--precision", "int8"]
    printed = subprocess.check_output([*command, *arguments], text=True)
    assert "resize to 32x32 (bicubic)" in printed
    assert [line.split(":")[0] for line in printed.splitlines()[3:5]] == [
        "  fp32 passed",
        "  int8 passed",
    ]


def test_classify_answers_a_folder_despite_a_bad_file(bundles, classifier, photo, tmp_path):
    for name, data in {"a.PNG": photo(), "b.jpg": b"", "notes.txt": b"", "._a.PNG": b""}.items():
        (tmp_path / name).write_bytes(data)
    result = run("classify", tmp_path, "--model", bundles / "vit", "--json")
    assert result.returncode == 1
    assert json.loads(result.stdout) == [
        {
            "name": str(tmp_path / "a.PNG"),
            "predictions": list(map(asdict, classifier.classify(photo()))),
        },
        {"name": str(tmp_path / "b.jpg"), "error": "The picture is empty."},
    ]


def test_translate_keeps_the_line_ends_of_a_windows_file(bundles, translator):
    text = "Good morning.\r\n\r\nThe train.\r\n"
    result = run("translate", "--target", "fr", "--model", bundles, stdin=text.encode("utf-8-sig"))
    clean = translator.translate(text.replace("\r", ""), "fr")
    assert result.stdout.decode() == clean.replace("\n", "\r\n")


@pytest.mark.parametrize(
    ("arguments", "environment", "message"),
    [
        ("export some/model -o {empty}", {}, "install '.[export]'"),
        ("serve some/model", {}, "install '.[export]'"),
        ("serve {empty}", {}, "holds no bundle"),
        ("serve {empty}/a/b", {}, "does not exist"),
        ("serve {bundles} {bundles}/vit", {}, "Two models are called vit"),
        ("serve {bundles} --device cuda", {}, "No NVIDIA GPU"),
        ("serve {bundles} --port x", {}, "port"),
        ("serve {bundles}", {"REGARD_API_KEY": ""}, "set but empty"),
        ("serve", {"REGARD_MODELS": "/no/such/place"}, "does not exist"),
        ("translate --target de --model {bundles}/vit", {}, "not a translation model"),
        ("translate", {}, "'--target' (see `regard translate --help`"),
        ("serve {bundles} --api-key-file {empty}/keys", {}, "No such file"),
        ("attention --kind cross", {}, "add --target"),
        ("attention --target de --method raw", {}, "for a picture"),
    ],
)
def test_a_mistake_gets_one_line(arguments, environment, message, bundles, tmp_path):
    words = [word.format(empty=tmp_path, bundles=bundles) for word in arguments.split()]
    result = run(*words, **environment)
    [line] = result.stderr.decode().splitlines()
    assert (result.returncode, message in line) == (1, True), line


def test_export_takes_flags_over_a_config(command, checkpoints, tmp_path):
    (tmp_path / "options.toml").write_text('resize = 40\nbackground = "red"\nmulti-label = true')
    flags = ["--config", tmp_path / "options.toml", "--background", "#000", "--mean", "0.5"]
    arguments = ["export", checkpoints / "vit", "-o", tmp_path / "out", "--precision", "fp32"]
    printed = subprocess.check_output([*command, *arguments, *flags], text=True)
    assert "cover 40x40 (bilinear), crop the centre 32x32, mean (0.5, 0.5, 0.5)" in printed
    assert "background #000000; sigmoid" in printed


def test_translate_reads_a_page_and_a_glossary(bundles, tmp_path):
    (tmp_path / "page.html").write_text('<p class="the town">town</p>')
    (tmp_path / "terms.tsv").write_bytes("town\tA & B\r\n\r\n".encode("utf-8-sig"))
    options = ["--target", "de", "--model", bundles, "--glossary", tmp_path / "terms.tsv"]
    result = run("translate", tmp_path / "page.html", *options)
    assert result.stdout == b'<p class="the town">A &amp; B</p>'


def test_attention_writes_what_the_server_answers(bundles, client, photo, tmp_path):
    (picture := tmp_path / "a.png").write_bytes(photo())
    arguments = ["attention", picture, "--model", bundles / "swin", "--layer", 1]
    path = "/attention/image?model=swin&layer=1"
    assert json.loads(run(*arguments).stdout) == client.post(path, content=photo()).json()
    run(*arguments, "-o", tmp_path / "map.png")
    drawn = client.post(f"{path}&format=png", content=photo())
    assert (tmp_path / "map.png").read_bytes() == drawn.content
    assert (run(*arguments, "-o", picture).returncode, picture.read_bytes()) == (1, photo())

    arguments = ["attention", "--model", bundles, "--target", "de", "--kind", "encoder"]
    answer = client.post("/attention/text?kind=encoder&target=de&q=The train.").json()
    assert json.loads(run(*arguments, stdin=b"The train.").stdout) == answer


def test_attention_replaces_no_file_unasked(bundles, photo, tmp_path):
    def draw(name, *flags):
        arguments = ["--model", bundles / "vit", "-o", tmp_path / name, *flags]
        return run("attention", *arguments, stdin=photo()).stderr.decode()

    for name in ("other.jpg", "other.png"):
        (tmp_path / name).write_bytes(b"mine")
    assert "end it in .json or .png" in draw("other.jpg", "--force")
    assert "pass --force" in draw("other.png")
    assert {path.read_bytes() for path in tmp_path.iterdir()} == {b"mine"}
    draw("other.png", "--force")
    assert (tmp_path / "other.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_a_name_that_the_output_cannot_encode_is_escaped(bundles, photo, tmp_path, encoding):
    (tmp_path / "猫.png").write_bytes(photo())
    result = run("classify", tmp_path, "--model", bundles / "vit", PYTHONIOENCODING=encoding)
    assert (result.returncode, b"\\u732b.png" in result.stdout) == (0, True)


def test_a_folder_that_is_no_bundle_is_named_among_bundles(bundles, tmp_path, caplog):
    shutil.copytree(bundles / "vit", tmp_path / "vit")
    (tmp_path / "half copied").mkdir()
    assert [each.name for each in catalog.resolve([str(tmp_path)])] == ["vit"]
    assert "half copied' is left out" in caplog.text


def one_output(folder, **config):
    save_random_model(folder / "in", "vit", **TOY["vit"] | {"num_labels": 1} | config)
    return export_bundle(folder / "in", folder / "model", precisions=[])


def test_eval_judges_one_logit_at_a_half(photo, scores_of, tmp_path):
    bundle, files = one_output(tmp_path), list(map(photo, range(20)))
    middle = np.median(scores_of(bundle, files))
    weights = safetensors.torch.load((saved := tmp_path / "in/model.safetensors").read_bytes())
    weights["classifier.bias"] -= np.log(middle / (1 - middle))
    safetensors.torch.save_file(weights, saved)
    bundle = export_bundle(tmp_path / "in", bundle.folder, precisions=[], force=True)
    positive = scores_of(bundle, files)[:, 0] >= 0.5
    assert 0 < positive.sum() < 20
    positive[:5] = ~positive[:5]
    for n, file in enumerate(files):
        (folder := tmp_path / "data" / str(int(positive[n]))).mkdir(parents=True, exist_ok=True)
        (folder / f"{n}.png").write_bytes(file)
    [score] = json.loads(run("eval", bundle.folder, tmp_path / "data", "--json").stdout)
    assert score["value"] == 75


def test_a_regression_is_shown_as_a_value_and_has_no_classes(photo, scores_of, tmp_path):
    bundle = one_output(tmp_path, problem_type="regression")
    (tmp_path / "a.png").write_bytes(photo())
    printed = run("classify", tmp_path / "a.png", "--model", bundle.folder).stdout.split()
    assert float(printed[-2]) == pytest.approx(scores_of(bundle, [photo()]).item(), rel=1e-4)
    (tmp_path / "labels.csv").write_text("a.png,cat")
    assert b"is a regression" in run("eval", bundle.folder, tmp_path).stderr


def test_eval_scores_pictures_at_each_precision(bundles, photo, scores_of, tmp_path):
    files = list(map(photo, range(4)))
    labels = scores_of(Bundle.open(bundles / "vit"), files).argmax(1)
    labels[0] = (labels[0] + 1) % 10
    for n, (file, label) in enumerate(zip(files, labels, strict=True)):
        (tmp_path / f"LABEL_{label}").mkdir(exist_ok=True)
        (tmp_path / f"LABEL_{label}" / f"{n}.png").write_bytes(file)
    scores = json.loads(run("eval", bundles / "vit", tmp_path, "--json").stdout)
    assert [each["precision"] for each in scores] == ["fp32", "fp16", "int8"]
    assert (scores[0]["value"], scores[0]["inputs"], scores[1]["same_as_fp32"]) == (75, 4, 100)
    assert b"75.00%" in run("eval", bundles / "vit", tmp_path, "--precision", "fp32").stdout


def test_eval_scores_text_saved_on_windows(bundles, tmp_path):
    sources = ["The train to town.", "Good morning, you read a book."]
    with load_translator(bundles / "t5", precision="fp32") as translator:
        references = translator.translate_batch(sources, "fr")
    for name, lines in {"news.en": sources, "news.fr": references}.items():
        (tmp_path / name).write_bytes("\r\n".join([*lines, ""]).encode("utf-8-sig"))
    arguments = ["eval", bundles / "t5", tmp_path / "news.en", tmp_path / "news.fr", "--json"]
    assert json.loads(run(*arguments).stdout)[0]["value"] == pytest.approx(100)
    assert json.loads(run(*arguments, "--target", "de").stdout)[0]["value"] < 100


def test_a_server_whose_model_cannot_load_exits(bundles, tmp_path):
    bundle = shutil.copytree(bundles / "vit", tmp_path / "vit")
    (bundle / "golden.npz").unlink()
    result = run("serve", bundle, "--port", 0)
    assert (result.returncode, b"golden.npz is missing" in result.stderr) == (1, True)


def test_the_cache_follows_a_checkpoints_contents(tmp_path):
    save_random_model(tmp_path, "vit", 1, **TOY["vit"])
    [first], [again] = catalog.resolve([f"mine={tmp_path}"]), catalog.resolve([str(tmp_path)])
    assert (first.name, first.bundle) == ("mine", again.bundle)
    save_random_model(tmp_path, "vit", 2, **TOY["vit"])
    [retrained] = catalog.resolve([str(tmp_path)])
    assert retrained.bundle.version != first.bundle.version
    (tmp_path / "regard.toml").write_text("std = 0.5")
    [overridden] = catalog.resolve([str(tmp_path)])
    assert overridden.bundle.manifest.spec.preprocessing.std == (0.5, 0.5, 0.5)
