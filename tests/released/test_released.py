"""Bundles that a released regard exported: each keeps its version, and its answers."""

import json
import shutil
from pathlib import Path

import httpx
import pytest

from benchmarks.load import serving
from regard import load_translator
from tests.released.record import SENTENCES

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/versions.json"))
# Reduced precisions round differently from one processor to the next.
TOLERANCES = {"fp32": 1e-3, "fp16": 0.02, "int8": 0.05}


@pytest.fixture(scope="module", params=RELEASES, ids=lambda path: path.name)
def release(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(request.param / "bundles.tar.xz", folder, filter="data")
    shutil.copy(request.param / "versions.json", folder)
    return folder


@pytest.fixture(scope="module", params=TOLERANCES)
def precision(request):
    return request.param


@pytest.fixture(scope="module")
def released(release, precision, command):
    with (
        serving([*command, "serve", release, "--precision", precision]) as server,
        httpx.Client(base_url=server.url, timeout=60) as client,
    ):
        yield client


def assert_holds(found, recorded, tolerance):
    """An answer may gain fields, and a warning may be reworded."""
    if isinstance(recorded, dict):
        for name in recorded.keys() - {"warnings"}:
            assert_holds(found[name], recorded[name], tolerance)
    elif isinstance(recorded, list):
        for own, old in zip(found, recorded, strict=True):
            assert_holds(own, old, tolerance)
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, abs=tolerance)
    else:
        assert found == recorded


def gist(answer):
    """What rounding cannot change: the top class and its score, or a translation's first word."""
    if isinstance(answer, list):
        return answer[0]
    if "prediction" in answer:
        return answer["prediction"]
    texts = answer.get("translatedText") or answer["outputs"][0]["data"]
    return [text.split()[0] for text in ([texts] if isinstance(texts, str) else texts)]


def test_versions_never_change(release, released):
    versions = {card["name"]: card["version"] for card in released.get("/models").json()}
    assert versions == json.loads((release / "versions.json").read_text())


def test_every_route_gives_the_recorded_answer(release, released, precision):
    recorded = json.loads((release / "recorded.json").read_text())
    for (path, body), old in zip(recorded["requests"], recorded["answers"][precision], strict=True):
        found = released.post(path, json=body).raise_for_status().json()
        if precision != "fp32":
            found, old = gist(found), gist(old)
        assert_holds(found, old, TOLERANCES[precision])


def test_a_classifier_from_before_embeddings_says_to_export_it_again(released, photo):
    refusal = released.post("/embed", content=photo())
    assert (refusal.status_code, "export it again" in refusal.json()["error"]) == (400, True)
    outputs = released.get("/v2/models/vit").json()["outputs"]
    assert [each["name"] for each in outputs] == ["label", "score"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_page_is_translated_with_its_markup(released, stream):
    page = {"q": "<p>You <b>read</b> {it}.</p>", "target": "de", "format": "html", "stream": stream}
    answer = released.post("/translate", json=page).raise_for_status().text
    assert [answer.count(each) for each in ("<p>", "</p>")] == [1, 1]
    assert all(each in answer for each in ("<b>", "</b>", "{it}"))


def test_a_released_translator_judges_its_drafts_as_a_new_one_does(release, bundles):
    """Its graphs give no confidence with a step, so that comes from another."""
    answers = []
    for folder in (release, bundles):
        with load_translator(folder / "t5", precision="fp32", fallback="source") as translator:
            answers.append(translator.translate_in_detail(SENTENCES, "de", "en"))
    assert answers[0] == answers[1]
    assert all(each.warnings for each in answers[0])
