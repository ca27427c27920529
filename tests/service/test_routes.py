import base64
import io
import json
from dataclasses import asdict
from urllib.parse import quote

import httpx
import numpy as np
import pytest
from PIL import Image

from benchmarks.load import send_all, serving
from benchmarks.random_models import random_sentences
from regard.export import export_bundle
from regard.runtime.vision import pictures

TEXT = "Good 🎉 morning. You read {the} book!\n\n- The train"
SWELLING = {"q": "x " * 59_000, "glossary": {"x": "🎉" * 200}, "alternatives": 7}


def encoded(data):
    return base64.b64encode(data).decode()


def test_every_form_of_a_picture_gets_the_same_answer(client, classifier, photo):
    data = photo(size=(900, 600), compress_level=0)  # past the size at which uploads spool to disk
    uri = f"data:image/png;base64,{encoded(data)}"
    forms = [
        {"content": data},
        {"content": data, "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
        {"content": data, "headers": {"Content-Type": "application/json"}},
        {"files": {"file": ("a.png", data)}},
        {"json": {"inputs": encoded(data)}},
    ]
    responses = [client.post("/classify?top_k=3", **form) for form in forms]
    responses.append(client.post("/classify", json={"inputs": uri, "parameters": {"top_k": 3}}))
    for response in responses:
        assert response.json() == list(map(asdict, classifier.classify(data, 3)))
        assert response.headers["Regard-Model"] == f"vit@{classifier.version}"


@pytest.mark.parametrize(
    "spell",
    [
        lambda data: encoded(data).rstrip("="),
        lambda data: base64.urlsafe_b64encode(data).decode(),
        lambda data: base64.urlsafe_b64encode(data).decode().rstrip("="),
        lambda data: base64.encodebytes(data).decode().replace("\n", "\r\n"),
        lambda data: f" DATA:image/png;charset=utf-8;base64,{quote(encoded(data), safe='')}",
    ],
)
def test_any_spelling_of_base64_is_read(client, photo, spell):
    for data in (photo() + bytes(extra) for extra in range(3)):
        expected = client.post("/classify", content=data).json()
        assert client.post("/classify", json={"inputs": spell(data)}).json() == expected


def test_function_to_apply_turns_logits_into_scores(client, photo):
    def scores(**request):
        return np.array([each["score"] for each in client.post("/classify", **request).json()])

    logits = scores(content=photo(), params={"top_k": 10, "function_to_apply": "none"})
    usual = scores(content=photo(), params={"top_k": 10, "function_to_apply": ""})
    assert usual == pytest.approx(np.exp(logits) / np.exp(logits).sum(), abs=1e-6)
    hub = {"inputs": encoded(photo()), "parameters": {"top_k": 10, "function_to_apply": "sigmoid"}}
    assert scores(json=hub) == pytest.approx(1 / (1 + np.exp(-logits)), abs=1e-6)


def test_options_may_be_form_fields_or_stand_in_a_long_query(client, photo):
    in_form = client.post("/classify?top_k=4", files={"file": photo()}, data={"top_k": 2})
    in_query = client.post(f"/classify?top_k=2&filler={'x' * 30_000}", content=photo())
    assert len(in_form.json()) == len(in_query.json()) == 2


def test_a_bad_picture_in_a_batch_fails_alone(client, photo):
    files = {"a.png": photo(1), "b.txt": b"text", "c.png": photo(2)}
    a, b, c = client.post("/classify/batch", files=[("file", f) for f in files.items()]).json()
    assert a == {"name": "a.png", "predictions": client.post("/classify", content=photo(1)).json()}
    assert (b["name"], "not a picture" in b["error"]) == ("b.txt", True)
    bad, good = client.post("/classify/batch", json={"inputs": ["?", encoded(photo(2))]}).json()
    assert ("base64" in bad["error"], good["predictions"]) == (True, c["predictions"])


def test_every_form_of_a_text_gets_the_same_answer(client, translator):
    fields, expected = {"q": TEXT, "source": "en", "target": "de"}, translator.translate(TEXT, "de")
    assert "\n\n- " in expected
    plain = {"Content-Type": "text/plain; charset=utf-8"}
    for form in [
        {"json": fields | {"alternatives": 0, "api_key": None, "format": None}},
        {"data": fields | {"beam_size": ""}},
        {"params": fields},
        {"files": {name: (None, value) for name, value in fields.items()}},
        {"content": json.dumps(fields)},
        {
            "content": TEXT.encode("utf-8-sig"),
            "headers": plain,
            "params": {"target": "DE-at", "source": "en"},
        },
    ]:
        assert client.post("/translate", **form).json()["translatedText"] == expected
    listed = client.post("/translate", json=fields | {"q": [TEXT, "", " 12 "]})
    assert listed.json()["translatedText"] == [expected, "", " 12 "]
    hub = {"inputs": TEXT, "parameters": {"src_lang": "en", "tgt_lang": "de"}}
    [answer] = client.post("/translate", json=hub).json()
    assert answer["translation_text"] == expected
    assert answer["warnings"] == client.post("/translate", json=fields).json()["warnings"]
    plain = client.post("/translate", json=hub | {"inputs": "1"})
    assert plain.json() == [{"translation_text": "1"}]


def test_a_stream_has_an_event_a_sentence_that_join_to_the_whole(client):
    fields = {"q": f" {TEXT}\u2028" * 30, "target": "de"}
    response = client.post("/translate", json=fields | {"stream": True})
    assert response.headers["Content-Type"].startswith("text/event-stream")
    events = [json.loads(line.removeprefix("data: ")) for line in response.iter_lines() if line]
    whole = client.post("/translate", json=fields).json()
    assert len(events) == 90
    assert "".join(each["translatedText"] for each in events) == whole["translatedText"]
    assert events[0]["detectedLanguage"] == whole["detectedLanguage"]


def test_a_list_gets_a_list_in_each_field(client):
    fields = {"q": ["Good morning to you.", ""], "target": "de", "alternatives": 2}
    found = client.post("/translate", json=fields).json()
    assert [each["language"] for each in found["detectedLanguage"]] == ["en", "en"]
    assert found["alternatives"][1] == []
    assert "detectedLanguage" not in client.post("/translate?source=en", json=fields).json()


def test_the_texts_language_picks_among_models(bundles, checkpoints, command, tmp_path):
    export_bundle(checkpoints / "t5", tmp_path / "french", precisions=[], pair="fr:de:")
    with serving([*command, "serve", bundles / "t5", tmp_path / "french"]) as server:
        for text, model in {"Nous allons au marché demain.": "french", "Hi": "t5"}.items():
            response = httpx.post(f"{server.url}/translate", data={"q": text, "target": "de"})
            assert response.headers["Regard-Model"].startswith(model)
        files = {"q": ['{"a": "Nous allons au marché demain."}'] * 2, "format": "json"}
        response = httpx.post(f"{server.url}/translate?target=de", json=files)
        assert response.headers["Regard-Model"].startswith("french")


@pytest.mark.parametrize(
    ("path", "request_", "status", "message"),
    [
        ("/classify", {}, 400, "empty"),
        ("/classify?top_k=0", {}, 400, "top_k"),
        ("/classify?model=nope", {}, 404, "vit, swin, t5"),
        ("/classify?model=t5", {}, 400, "not a classifier"),
        ("/classify", {"json": {"inputs": "a path?"}}, 400, "base64"),
        ("/classify/batch", {"json": {"inputs": [""] * 257}}, 413, "256 pictures"),
        ("/attention/image?method=nope", {}, 400, "rollout"),
        ("/attention/image?layer=2", {}, 400, "0 to 1"),
        ("/attention/image?model=swin&layer=0&head=2", {}, 400, "0 to 1"),
        ("/attention/image?method=rollout&label=1", {}, 400, "method class"),
        ("/attention/image?method=class&head=1", {}, 400, "method raw"),
        ("/attention/image?label=10", {}, 400, "below 10"),
        ("/attention/text?target=de", {"json": {"q": "a" * 100_001}}, 413, "100000"),
        ("/translate", {"content": "{"}, 400, "not valid JSON"),
        ("/translate", {"content": '{"q": "\\ud800", "target": "de"}'}, 400, "not valid JSON"),
        ("/translate", {"content": '{"q": [' + "0," * 3_000_000}, 413, "commas"),
        ("/translate", {"headers": {"Content-Encoding": "gzip"}}, 400, "Content-Encoding"),
        ("/translate", {"json": ["a"]}, 400, "JSON object"),
        ("/translate", {"json": {"q": "a"}}, 400, "target"),
        ("/translate", {"json": {"q": 1, "target": "de"}}, 400, "q"),
        ("/translate?q=a&target=ja", {}, 400, "en to de; en to fr"),
        ("/translate?q=%FF&target=de", {}, 400, "UTF-8"),
        ("/translate?q=a&target=de&beam_size=9", {}, 400, "1 to 8"),
        ("/translate?q=a&q=b&target=de&stream=true", {}, 400, "not a list"),
        ("/translate?q=a&target=ja&stream=true", {}, 400, "not served"),
        ("/translate?q=a&target=de&alternatives=8", {}, 400, "0 to 7"),
        ("/translate?q=a&target=de&glossary=[", {}, 400, "glossary"),
        ("/translate?q=a&target=de", {"json": {"glossary": {" ": "a"}}}, 400, "empty term"),
        ("/translate?q=a&target=de", {"json": {"glossary": {"a": "b" * 201}}}, 413, "200 char"),
        ("/translate?q=a&target=de&format=pdf", {}, 400, "format"),
        ("/translate?target=fr&q=Das ist ein sehr kleines Haus.", {}, 400, "German"),
        ("/detect", {}, 400, "q"),
        ("/translate?target=de", {"json": {"q": "a" * 1_000_001}}, 413, "1000000 characters"),
        ("/translate?target=de&format=raw", {"json": {"q": "z" * 300}}, 413, "limit of 256"),
        ("/translate?target=de&format=raw", {"json": {"q": "z" * 10**6}}, 413, "1000000 char"),
        ("/translate?target=de", {"json": SWELLING}, 413, "answer would be past"),
        (
            "/attention/text?target=de",
            {"json": {"q": ("a" + "🎉 " * 200 + "a\n") * 240}},
            413,
            "weights",
        ),
        ("/attention/text?q=a&target=de&layer=2", {}, 400, "0 to 1"),
        ("/attention/text?q=a&target=de&kind=nope", {}, 400, "kind"),
        ("/nowhere", {}, 404, "Not Found"),
    ],
)
def test_a_bad_request_gets_its_status_and_cause(client, path, request_, status, message):
    response = client.post(path, **request_)
    assert (response.status_code, list(response.json())) == (status, ["error"])
    assert message in response.json()["error"]


@pytest.mark.parametrize(
    ("model", "method", "cells"), [("vit", "rollout", 4), ("swin", "class", 8)]
)
def test_a_map_explains_the_answer_of_classify(client, photo, model, method, cells):
    found = client.post(f"/attention/image?model={model}", content=photo()).json()
    assert found["prediction"] == client.post(f"/classify?model={model}", content=photo()).json()[0]
    assert (found["model"], found["method"], found["box"]) == (model, method, [0, 0, 60, 40])
    heat = np.array(found["map"])
    assert (heat.shape, heat.min(), heat.max()) == ((cells, cells), 0, 1)


def test_a_map_comes_as_a_png_when_asked_for(client, photo):
    by_query = client.post("/attention/image?format=png", content=photo())
    by_header = client.post("/attention/image", content=photo(), headers={"Accept": "image/png"})
    assert (by_query.headers["Content-Type"], by_query.content) == ("image/png", by_header.content)
    assert Image.open(io.BytesIO(by_query.content)).size == (60, 40)
    smaller = client.post("/attention/image?format=png&size=30", content=photo())
    assert Image.open(io.BytesIO(smaller.content)).size == (30, 20)


@pytest.mark.parametrize(
    ("format", "size", "opened"),
    [("PNG", (2000, 1000), 1), ("JPEG", (500, 375), 1), ("JPEG", (4000, 3000), 2)],
)
def test_a_picture_is_opened_again_only_for_a_larger_scale(
    nearby, photo, monkeypatch, format, size, opened
):
    calls, open_picture, client = [], pictures.open_picture, nearby("vit").client
    monkeypatch.setattr(pictures, "open_picture", lambda *x: calls.append(1) or open_picture(*x))
    drawn = client.post("/attention/image?format=png", content=photo(size=size, format=format))
    assert (Image.open(io.BytesIO(drawn.content)).width, len(calls)) == (min(size[0], 2048), opened)


@pytest.mark.parametrize(
    ("kind", "rows", "columns"),
    [
        ("cross", "target", "source"),
        ("encoder", "source", "source"),
        ("decoder", "target", "target"),
    ],
)
def test_text_attention_points_into_both_texts(client, kind, rows, columns):
    fields = {"q": TEXT, "target": "de"}
    found = client.post(f"/attention/text?kind={kind}", json=fields).json()
    texts = {
        "source": TEXT,
        "target": client.post("/translate", json=fields).json()["translatedText"],
    }
    assert found["translatedText"] == texts["target"]
    assert [word["text"] for word in found["sentences"][2]["source"]] == ["The", "train"]
    for sentence in found["sentences"]:
        for side, text in texts.items():
            assert all(text[word["start"] : word["end"]] == word["text"] for word in sentence[side])
        assert [len(row) for row in sentence["attention"]] == [len(sentence[columns])] * len(
            sentence[rows]
        )
        assert all(sum(row) == pytest.approx(1, abs=1e-3) for row in sentence["attention"])
        assert [target for _, target in sentence["alignment"]] == list(
            range(len(sentence["target"]))
        )


def test_the_server_describes_itself(client):
    cards = [
        (m["name"], m["task"], m["device"], m["precision"]) for m in client.get("/models").json()
    ]
    assert cards[1:] == [
        ("swin", "classification", "cpu", "int8"),
        ("t5", "translation", "cpu", "int8"),
    ]
    english = {"code": "en", "name": "English", "targets": ["de", "fr"]}
    assert client.get("/languages").json()[0] == english
    assert client.get("/healthz").json() == client.get("/health").json() == {"status": "ok"}
    settings = client.get("/frontend/settings").json()
    assert (settings["charLimit"], settings["keyRequired"]) == (1_000_000, False)
    assert settings["language"]["target"] == {"code": "de", "name": "German"}
    assert len(client.get("/openapi.json").json()["paths"]) == 28


def test_answers_are_the_same_alone_and_among_32_clients(server, photo):
    sentences = enumerate(random_sentences(64, np.random.default_rng(0)))
    texts = [{"json": {"q": q, "target": "de", "beam_size": 1 + n % 3}} for n, q in sentences]
    pictures = [{"data": photo(seed)} for seed in range(64)]
    paths = {"/translate": texts, "/classify?model=vit": pictures, "/classify?model=swin": pictures}
    for path, requests in paths.items():
        alone, crowd = (send_all(server.url + path, requests, n).answers for n in (1, 32))
        assert crowd == alone
