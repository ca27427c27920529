"""The clients that people already use, against the real server."""

import base64
import json
import shutil
import subprocess
from dataclasses import asdict

import pytest
from deep_translator import LibreTranslator
from huggingface_hub import InferenceClient
from libretranslatepy import LibreTranslateAPI

TEXT = "Good morning & 100% +1. You read the book!"


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_curl(server, classifier, photo, tmp_path):
    (tmp_path / "cat.jpg").write_bytes(data := photo(format="JPEG"))
    (tmp_path / "cat.json").write_text(json.dumps({"inputs": base64.b64encode(data).decode()}))
    for form in (["--data-binary", "@cat.jpg"], ["-F", "file=@cat.jpg"], ["-d", "@cat.json"]):
        printed = subprocess.check_output(
            ["curl", "-s", *form, f"{server.url}/classify"], cwd=tmp_path
        )
        assert json.loads(printed) == list(map(asdict, classifier.classify(data)))


def test_hugging_faces_client(server, classifier, translator, photo):
    pictures = InferenceClient(f"{server.url}/classify", token="unused")
    for top_k in (None, 2):
        found = pictures.image_classification(photo(), top_k=top_k)
        expected = classifier.classify(photo(), top_k or 5)
        assert [(x.label, x.score) for x in found] == [(x.label, x.score) for x in expected]
    texts = InferenceClient(f"{server.url}/translate", token="unused")
    found = texts.translation(TEXT, src_lang="en_XX", tgt_lang="fra_Latn")
    assert found.translation_text == translator.translate(TEXT, "fr")


def test_libretranslatepy(server, translator):
    client = LibreTranslateAPI(server.url)
    assert client.translate(TEXT, "en", "de") == translator.translate(TEXT, "de")
    assert client.detect("Das ist ein sehr kleines Haus.")[0]["language"] == "de"
    assert [each["name"] for each in client.languages()] == ["English", "German", "French"]


def test_deep_translator(server, translator):
    client = LibreTranslator("en", "fr", api_key="unused", custom_url=f"{server.url}/")
    assert client.translate(TEXT) == translator.translate(TEXT, "fr")
