import threading

from regard.runtime.scheduling import pixel_budget
from regard.runtime.vision.pictures import OpenedPicture

TEXT = {"q": "Rain.", "target": "de"}


def head(path, length):
    return f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n\r\n".encode()


def test_a_full_queue_refuses_before_the_body_and_spares_other_models(
    nearby, decoder_may_step, background, eventually, connect, photo, metric
):
    server = nearby("vit", "t5", max_queue=2)
    held = [background(server.client.post, "/translate", json=TEXT) for _ in range(2)]
    eventually(lambda: metric(server.client, "regard_queue_depth", model="t5") == 2)
    refusal = connect(server.client, head("/translate", 50)).recv(4096)
    assert refusal.startswith(b"HTTP/1.1 429")
    assert b"retry-after: 1\r\n" in refusal
    assert server.client.post("/classify", content=photo()).is_success
    decoder_may_step.set()
    assert [each.result().status_code for each in held] == [200, 200]
    assert server.client.post("/translate", json=TEXT).is_success


def test_a_default_queue_follows_its_models_speed_and_share(nearby):
    service = nearby("vit", "t5").service
    vit, t5 = map(service.registry.named, ("vit", "t5"))

    def limit_at(rate):
        object.__setattr__(vit.deployment.info, "inputs_per_s", rate)
        return service.admission.limit(vit)

    assert [limit_at(rate) for rate in (1, 20, 10_000)] == [32, 120, 1024]
    service.counters.add(t5.deployment.depth_counter, 1)
    assert limit_at(20) == 60


def test_requests_are_bounded_while_their_bodies_arrive(nearby, connect, eventually):
    server = nearby("t5", max_requests=1)
    slow = connect(server.client, head("/translate", 50))
    eventually(lambda: server.requests == 1)
    assert server.client.post("/translate", json=TEXT).status_code == 429
    assert server.client.get("/readyz").is_success
    slow.close()
    eventually(lambda: server.client.post("/translate", json=TEXT).is_success)


def test_large_bodies_are_bounded_and_leave_room_for_small_ones(nearby, connect, eventually, photo):
    server = nearby("vit", max_held_bytes=100_000)
    post = server.client.post
    assert post("/classify", content=photo() + bytes(200_000)).is_success  # alone, any size goes
    connect(server.client, head("/classify", 50_000) + bytes(49_000))
    eventually(lambda: server.service.body_bytes == 49_000)
    for body in (bytes(30_000), iter([bytes(10_000)] * 3)):
        assert post("/classify", content=body).status_code == 429
    assert post("/classify", content=photo()).is_success
    eventually(lambda: server.service.body_bytes == 49_000)


def test_pixels_are_bounded_before_decoding_and_small_pictures_pass(
    nearby, background, photo, monkeypatch
):
    began, may_decode, decode = threading.Event(), threading.Event(), OpenedPicture.decode

    def slowly(opened):
        if opened.large_pixels:
            began.set()
            may_decode.wait(30)
        return decode(opened)

    monkeypatch.setattr(OpenedPicture, "decode", slowly)
    monkeypatch.setattr(pixel_budget, "WAITING_PIXELS", 3_000_000)
    post, picture = nearby("vit").client.post, photo(size=(2000, 1000))
    first = background(post, "/classify", content=picture)
    assert began.wait(20)
    refusal = post("/classify", content=picture)
    assert (refusal.status_code, "large pictures" in refusal.text) == (429, True)
    assert post("/classify", content=photo()).is_success
    may_decode.set()
    assert first.result().is_success
    batch = post("/classify/batch", files=[("file", picture)] * 6)  # once begun, never refused
    assert ["predictions" in each for each in batch.json()] == [True] * 6


def test_a_request_that_waits_too_long_gets_504_but_one_under_way_finishes(
    nearby, decoder_may_step, background, eventually, metric
):
    client = nearby("t5", max_wait_s=0.5).client
    begun = background(client.post, "/translate", json=TEXT)
    eventually(lambda: metric(client, "regard_batch_size_count"))
    assert client.post("/translate", json=TEXT).status_code == 504
    decoder_may_step.set()
    assert begun.result().is_success


def test_a_short_request_passes_a_long_one(nearby, background, eventually, metric):
    client = nearby("t5").client
    long = background(client.post, "/translate", json={"q": "Rain.\n" * 1000, "target": "de"})
    eventually(lambda: metric(client, "regard_batch_size_count"))
    assert client.post("/translate", json=TEXT).is_success
    steps_before = metric(client, "regard_batch_size_count")
    assert long.result().is_success
    assert steps_before < metric(client, "regard_batch_size_count") / 2
