import json
import shutil
import subprocess

import numpy as np
import onnx
import pytest

from regard.bundle import checksum
from regard.export import export_bundle
from regard.manifest import MANIFEST_FILE
from regard.runtime.decoding.engine import SentenceEngine
from regard.runtime.devices.runner import Runner
from regard.runtime.translation.codec import Vocabulary

TEXT = {"q": "Rain.", "target": "de"}


def statuses(client):
    paths = "/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"
    return [client.get(path).status_code for path in paths]


def fail(*_):
    raise RuntimeError("CUDA failure 700: an illegal memory access was encountered")


def test_a_loading_server_is_alive_but_not_ready(nearby):
    client = nearby().client
    assert statuses(client) == [200, 503, 200, 503]
    assert client.post("/translate", json=TEXT).status_code == 503
    assert client.get("/metrics").is_success


def test_a_fatal_device_error_is_a_logged_500_and_fails_the_probes(nearby, monkeypatch, caplog):
    client = nearby("t5").client
    monkeypatch.setattr(Runner, "run_cached", fail)
    response = client.post("/translate", json=TEXT)
    assert response.status_code == 500
    [record] = [each for each in caplog.records if each.exc_info]
    assert record.fields["request_id"] == response.headers["X-Request-Id"]
    assert record.fields["request_id"] in response.json()["error"]
    assert "CUDA failure 700" in str(record.exc_info[1])
    assert statuses(client) == [503] * 4


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_dead_thread_fails_the_probes(nearby, monkeypatch, connect, eventually):
    client = nearby("t5").client
    monkeypatch.setattr(SentenceEngine, "advance", lambda *_: exit())
    connection = connect(client, b"POST /translate?q=a&target=de HTTP/1.1\r\nHost: x\r\n\r\n")
    eventually(lambda: statuses(client) == [503] * 4)
    connection.close()


def test_a_step_that_does_not_return_fails_the_probes(
    nearby, decoder_may_step, background, eventually
):
    client = nearby("t5", max_step_s=0.3).client
    assert statuses(client) == [200] * 4
    stuck = background(client.post, "/translate", json=TEXT)
    eventually(lambda: statuses(client) == [503] * 4)
    decoder_may_step.set()
    assert stuck.result().is_success
    eventually(lambda: statuses(client) == [200] * 4)


@pytest.fixture
def poisoned(checkpoints, tmp_path):
    """A translator whose embedding of the word w7 is not a number."""
    bundle = export_bundle(checkpoints / "t5", tmp_path / "t5")
    token = Vocabulary.of(bundle, bundle.manifest.spec).source.encode("w7", "en")[0]
    manifest = json.loads((bundle.folder / MANIFEST_FILE).read_text())
    for precision in bundle.manifest.precisions:
        graph = onnx.load(bundle.folder / precision / "encode.onnx", load_external_data=False).graph
        name = next(node.input[0] for node in graph.node if "source" in node.input)
        table = next(each for each in graph.initializer if each.name == name)
        offset = int({each.key: each.value for each in table.external_data}["offset"])
        dtype = onnx.helper.tensor_dtype_to_np_dtype(table.data_type)
        weights = bundle.folder / precision / "weights.bin"
        np.memmap(weights, dtype, "r+", offset, tuple(table.dims))[token] = np.nan
        manifest["checksums"][f"{precision}/weights.bin"] = checksum(weights)
    (bundle.folder / MANIFEST_FILE).write_text(json.dumps(manifest))
    return bundle.folder


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_numbers_that_are_not_finite_fail_their_own_request_only(
    nearby, poisoned, decoder_may_step, background, eventually, precision
):
    server = nearby(poisoned, precision=precision)
    texts = ["good morning", "the train", "a book of the town w7 to read", "you read"]

    def post(text):
        return server.client.post("/translate", json={"q": text, "target": "de", "format": "raw"})

    together = [background(post, text) for text in texts]
    eventually(lambda: server.depth("t5") == len(texts))
    decoder_may_step.set()
    answers = [each.result() for each in together]
    assert [each.status_code for each in answers] == [200, 200, 500, 200]
    assert [post(texts[n]).json() for n in (0, 1, 3)] == [answers[n].json() for n in (0, 1, 3)]
    assert statuses(server.client) == [200] * 4


@pytest.mark.parametrize("file", ["int8/step.onnx", "tokenizer.json", "golden.npz", MANIFEST_FILE])
def test_a_damaged_bundle_stops_the_start_with_the_cause(bundles, command, tmp_path, file):
    path = shutil.copytree(bundles / "t5", tmp_path / "t5") / file
    path.write_bytes(path.read_bytes()[:-9])
    arguments = [*command, "serve", tmp_path, "--port", "0"]
    ended = subprocess.run(arguments, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1
    [line] = ended.stderr.splitlines()
    assert (str(path) in line, "damaged" in line) == (True, True)


def test_weights_overwritten_in_place_fail_requests_and_probes(nearby, bundles, photo, tmp_path):
    client = nearby(folder := shutil.copytree(bundles / "vit", tmp_path / "vit")).client
    shutil.copyfile(bundles / "swin/int8/weights.bin", folder / "int8/weights.bin")
    assert statuses(client) == [503] * 4
    response = client.post("/attention/image", content=photo())
    assert (response.status_code, "overwritten in place" in response.text) == (503, True)
