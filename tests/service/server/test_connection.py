import json
import socket
import time
import urllib.error
import urllib.request

import httpx
import pytest

from benchmarks.load import serving


def post(path, body, *headers):
    lines = [f"POST {path} HTTP/1.1", "Host: x", f"Content-Length: {len(body)}", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + body


def read_to_end(connection):
    head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
    return int(head.split()[1]), json.loads(body)


@pytest.mark.parametrize("stream", [False, True])
def test_a_disconnect_stops_the_work(nearby, connect, eventually, metric, stream):
    server = nearby("t5")
    body = json.dumps({"q": "Rain.\n" * 150_000, "target": "de", "stream": stream}).encode()
    connection = connect(server.client, post("/translate", body))
    eventually(lambda: metric(server.client, "regard_batch_size_count"))
    connection.close()
    eventually(lambda: metric(server.client, "regard_requests_total", status="499") == 1)
    assert server.depth("t5") == server.service.body_bytes == 0
    steps = metric(server.client, "regard_batch_size_count")
    rows = metric(server.client, "regard_batch_size_sum")
    assert server.client.post("/translate?q=Rain&target=de&format=raw").is_success
    new_steps = metric(server.client, "regard_batch_size_count") - steps
    assert metric(server.client, "regard_batch_size_sum") - rows <= new_steps + 16


@pytest.mark.parametrize("sent", [b"POST /trans", post("/translate", bytes(99))[:-9]])
def test_a_slow_sender_is_cut_off(nearby, connect, eventually, sent):
    server = nearby("t5", client_timeout_s=0.5)
    status, answer = read_to_end(connect(server.client, sent))
    assert (status, "bytes/s" in answer["error"]) == (408, True)
    eventually(lambda: server.requests == 0)


def test_a_client_that_does_not_read_is_cut_off(nearby, connect, eventually, metric):
    server = nearby("t5", client_timeout_s=0.5, max_characters=10**7)
    text = ("Rain.\n" + "\u3000" * 5000 + "\n") * 300  # more than the sockets' buffers hold
    body = json.dumps({"q": text, "source": "en", "target": "de", "stream": True}).encode()
    connect(server.client, post("/translate", body)).setsockopt(
        socket.SOL_SOCKET, socket.SO_RCVBUF, 1
    )
    eventually(lambda: metric(server.client, "regard_requests_total", status="408") == 1)
    assert server.depth("t5") == 0


def test_waiting_for_a_model_is_not_being_slow_or_idle(nearby, decoder_may_step, connect):
    server = nearby("t5", client_timeout_s=0.5, keep_alive_s=1)
    waiting = connect(server.client, post("/translate?q=a&target=de", b"", "Connection: close"))
    assert connect(server.client, b"").recv(1) == b""  # an idle connection has been closed
    decoder_may_step.set()
    assert read_to_end(waiting)[0] == 200


def test_a_refusal_is_readable_to_a_client_that_first_sends_all(server):
    with pytest.raises(urllib.error.HTTPError) as refusal:
        urllib.request.urlopen(f"{server.url}/classify", bytes(80 * 2**20), timeout=30)
    assert (refusal.value.code, b"67108864 bytes" in refusal.value.read()) == (413, True)


def test_a_body_that_will_be_refused_is_not_asked_for(client, connect):
    head = post("/classify", b"", "Expect: 100-continue").replace(b"Length: 0", b"Length: 99999999")
    answer = connect(client, head).recv(4096)
    assert answer.startswith(b"HTTP/1.1 413")
    assert b"connection: close" in answer


@pytest.mark.parametrize(
    ("start", "filler", "status"),
    [(b"nonsense\r\n", b"", 400), (b"GET / HTTP/1.1\r\nX: ", b"x", 413), (b"GET /?", b"x", 413)],
)
def test_a_bad_or_endless_head_gets_a_readable_error(client, connect, start, filler, status):
    connection = connect(client, start + (filler or b"\n") * 20_000_000)
    assert read_to_end(connection)[0] == status
    with pytest.raises(OSError):  # noqa: PT011, PT012
        for _ in range(400):
            connection.sendall(b"x")
            time.sleep(0.05)


@pytest.mark.parametrize("zeros", [30, 5000])
def test_an_absurd_content_length_gets_400(client, connect, zeros):
    head = (
        f"POST /classify HTTP/1.1\r\nHost: x\r\nContent-Length: {'0' * zeros}1\r\nConnection: close"
    )
    status, answer = read_to_end(connect(client, f"{head}\r\n\r\nx".encode()))
    assert (status, "Content-Length" in answer["error"]) == (400, True)


@pytest.mark.parametrize("sent", [b"", b"GET /hea", post("/classify", bytes(99))[:-9]])
def test_connections_past_the_limit_on_open_files_shut_out_no_probe(
    bundles, command, connect, sent
):
    limited = ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh", *command]
    with (
        serving([*limited, "serve", bundles / "vit", "--drain-timeout-s", 0]) as server,
        httpx.Client(base_url=server.url) as client,
    ):
        for _ in range(600):
            connect(client, sent)
        assert [httpx.get(f"{server.url}/healthz").status_code for _ in range(5)] == [200] * 5


def test_a_long_text_fits_in_the_query_string(client, connect):
    request = post("/translate?source=en&target=de&q=" + "1+" * 400_000, b"", "Connection: close")
    assert read_to_end(connect(client, request)) == (200, {"translatedText": "1 " * 400_000})


def test_an_offer_of_http2_is_declined_and_the_body_still_read(client, connect, photo):
    offer = "Connection: Upgrade, HTTP2-Settings, close", "Upgrade: h2c", "HTTP2-Settings: AA"
    answer = read_to_end(connect(client, post("/classify", photo(), *offer)))
    assert answer == (200, client.post("/classify", content=photo()).json())
