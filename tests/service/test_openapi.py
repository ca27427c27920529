"""The OpenAPI document, and a client that is generated from it."""

import importlib
import io
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from benchmarks.load import serving


@pytest.fixture(scope="module")
def keyed(bundles, command):
    with serving([*command, "serve", bundles / "vit", bundles / "t5", "--api-key", "k"]) as server:
        yield server


@pytest.fixture
def generated(keyed, tmp_path, monkeypatch):
    """Imports a module of the client that openapi-python-client writes for the running server."""
    (tmp_path / "config.yml").write_text("post_hooks: []")
    arguments = [Path(sys.executable).with_name("openapi-python-client"), "generate"]
    arguments += ["--url", f"{keyed.url}/openapi.json", "--meta", "none", "--config", "config.yml"]
    run = subprocess.run([*arguments, "--fail-on-warning"], cwd=tmp_path, capture_output=True)
    assert run.returncode == 0, run.stdout + run.stderr
    monkeypatch.syspath_prepend(tmp_path)
    return lambda name: importlib.import_module(f"regard_client.{name}")


def test_a_generated_client_classifies_and_translates(
    generated, keyed, classifier, translator, photo
):
    models, file_type = generated("models"), generated("types").File
    client = generated("client").AuthenticatedClient(keyed.url, "k")
    classify, translate = generated("api.pictures.classify"), generated("api.texts.translate")

    def file():
        return file_type(io.BytesIO(photo()), "cat.png")

    expected = [(each.label, each.score) for each in classifier.classify(photo(), 2)]
    for body in (models.PictureForm(file()), file()):
        found = classify.sync(client=client, body=body, top_k=2)
        assert [(each.label, each.score) for each in found] == expected
    batch = models.PicturesForm([file(), file_type(io.BytesIO(b"text"), "a.txt")])
    good, bad = generated("api.pictures.classify_batch").sync(client=client, body=batch)
    assert (good.predictions[0].label, "not a picture" in bad.error) == (expected[0][0], True)

    for form in (models.TextFields, models.TextForm):
        answer = translate.sync(client=client, body=form(q="Good morning.", target="de"))
        assert answer.translated_text == translator.translate("Good morning.", "de")
    stranger = generated("client").AuthenticatedClient(keyed.url, "guess")
    refusal = translate.sync(client=stranger, body=models.TextFields(q="a", target="de"))
    assert refusal.error == "The key is wrong."


def test_the_document_says_which_routes_need_the_key(keyed, client):
    def security(url):
        paths = httpx.get(f"{url}/openapi.json").json()["paths"]
        return paths["/classify"]["post"]["security"], paths["/models"]["get"].get("security")

    assert security(keyed.url) == ([{"APIKey": []}], None)
    assert security(client.base_url.join("/").copy_with(path="")) == ([{"APIKey": []}, {}], None)


def test_the_document_promises_no_status_that_is_never_sent(client):
    paths = client.get("/openapi.json").json()["paths"]
    operations = [each for methods in paths.values() for each in methods.values()]
    assert not any("422" in each["responses"] for each in operations)
    assert len({each["operationId"] for each in operations}) == len(operations)
