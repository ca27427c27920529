import json
import urllib.error
import urllib.request

import httpx
import pytest
from pydantic import ValidationError

from benchmarks.load import serving
from regard.settings import ServerSettings

TEXT = {"q": "1", "target": "de"}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def head(length, *headers):
    lines = ["POST /translate HTTP/1.1", "Host: x", f"Content-Length: {length}", *headers]
    return "\r\n".join([*lines, "", ""]).encode()


def keys_of(**options):
    return [key.get_secret_value() for key in ServerSettings(**options).api_key]


def test_every_key_from_flags_and_a_file_works(bundles, command, tmp_path):
    (tmp_path / "keys").write_bytes("c \r\n\r\n# old\r\nd".encode("utf-8-sig"))
    options = ["--api-key", "a", "--api-key", "b", "--api-key-file", tmp_path / "keys"]
    with serving([*command, "serve", bundles / "t5", *options]) as server:
        statuses = [
            httpx.post(f"{server.url}/translate", json=TEXT, headers=bearer(key)).status_code
            for key in ("a", "b", "c", "d", "e", "# old", "a,b")
        ]
    assert statuses == [200] * 4 + [403] * 3


@pytest.mark.parametrize("key", ["a,b", '["a", "b"]', "a b", "123"])
def test_the_variable_is_one_key(monkeypatch, key):
    monkeypatch.setenv("REGARD_API_KEY", f"{key}\n")
    assert keys_of() == [key]


def test_a_file_with_no_key_does_not_open_the_server(tmp_path):
    (tmp_path / "keys").write_text("# none yet\n")
    with pytest.raises(ValidationError, match="holds no key"):
        keys_of(api_key_file=tmp_path / "keys")
    with pytest.raises(ValidationError, match="set but empty"):
        keys_of(api_key_file="")


def test_a_wrong_bearer_key_is_refused_before_the_body(nearby, connect):
    server = nearby("t5", api_key="right")
    answer = connect(server.client, head(10**6, "Authorization: Bearer wrong")).recv(4096)
    assert answer.startswith(b"HTTP/1.1 403")
    assert server.requests == 0
    both = server.client.post("/translate", json=TEXT | {"api_key": "right"}, headers=bearer("no"))
    assert both.status_code == 403


@pytest.mark.parametrize("path", ["/classify", "/v2/models/vit/infer"])
def test_a_client_that_first_sends_all_can_read_its_403(nearby, path):
    url = str(nearby("vit", api_key="right").client.base_url.join(path))
    with pytest.raises(urllib.error.HTTPError) as refusal:
        urllib.request.urlopen(urllib.request.Request(url, bytes(60 * 2**20), bearer("wrong")))
    assert (refusal.value.code, json.load(refusal.value)) == (403, {"error": "The key is wrong."})


@pytest.mark.parametrize("limit", [{"max_held_bytes": 100_000}, {"max_requests": 1}])
def test_strangers_cannot_take_the_room_of_those_with_a_key(nearby, connect, eventually, limit):
    server = nearby("t5", api_key="right", **limit)
    post = server.client.post
    in_body = TEXT | {"api_key": "right"}
    stranger = connect(server.client, head(200_000) + bytes(100_000))
    eventually(lambda: server.service.body_bytes == 100_000)
    assert post("/translate", json=in_body).status_code == 429
    assert post("/translate", json=TEXT, headers=bearer("right")).is_success
    assert post("/translate?api_key=right", json=TEXT).is_success
    stranger.close()
    eventually(lambda: post("/translate", json=in_body).is_success)
    eventually(lambda: (server.requests, server.service.body_bytes) == (0, 0))


def test_a_key_in_the_body_counts_against_the_usual_bounds_once_it_is_read(
    nearby, decoder_may_step, background, eventually
):
    server = nearby("t5", api_key="right", max_requests=1)
    fields = {"q": "Rain.", "target": "de", "api_key": "right"}
    held = background(server.client.post, "/translate", json=fields)
    eventually(lambda: server.depth("t5"))
    assert server.client.post("/translate", json=fields).status_code == 429
    assert server.client.post("/translate", json=TEXT).status_code == 401
    decoder_may_step.set()
    assert held.result().is_success
