import base64
import json

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

TEXTS = ["Good morning to you.", "", "The 🎉 train."]


@pytest.fixture
def tritonclient(server):
    with triton.InferenceServerClient(server.url.removeprefix("http://")) as client:
        yield client


def tensor(name, elements, binary=True):
    array = np.array(elements, object)
    return triton.InferInput(name, list(array.shape), "BYTES").set_data_from_numpy(array, binary)


def test_the_server_and_its_models_describe_themselves(tritonclient, classifier):
    assert tritonclient.is_server_live()
    assert tritonclient.is_server_ready()
    assert tritonclient.get_server_metadata()["extensions"] == [
        "binary_tensor_data",
        "model_configuration",
    ]
    assert tritonclient.is_model_ready("vit", classifier.version)
    assert not tritonclient.is_model_ready("vit", "1")
    assert not tritonclient.is_model_ready("nope")
    card = tritonclient.get_model_metadata("vit")
    assert [each["name"] for each in card["inputs"] + card["outputs"]] == [
        "image",
        "label",
        "score",
        "embedding",
    ]


def test_tritonclient_reads_a_models_config_and_the_repositorys_index(tritonclient, classifier):
    config = tritonclient.get_model_config("vit")
    assert config == tritonclient.get_model_config("vit", classifier.version)
    assert (config["name"], config["max_batch_size"]) == ("vit", 0)
    assert config["input"] == [{"name": "image", "data_type": "TYPE_STRING", "dims": [-1]}]
    index = tritonclient.get_model_repository_index()
    assert [each["name"] for each in index] == ["vit", "swin", "t5"]
    assert index[0] == {"name": "vit", "version": classifier.version, "state": "READY"}


@pytest.mark.parametrize("binary", [True, False])
def test_tritonclient_classifies(tritonclient, classifier, photo, binary):
    files = [photo(1), photo(2)]
    image = tensor("image", files if binary else list(map(base64.b64encode, files)), binary)
    outputs = (
        None
        if binary
        else [triton.InferRequestedOutput(x, x == "score") for x in ("label", "score")]
    )
    result = tritonclient.infer("vit", [image], outputs=outputs, parameters={"top_k": 3})
    expected = classifier.classify_batch(files, 3)
    assert result.as_numpy("label").astype(str).tolist() == [[p.label for p in x] for x in expected]
    assert result.as_numpy("score").tolist() == [[p.score for p in x] for x in expected]


@pytest.mark.parametrize("binary", [True, False])
def test_tritonclient_translates(tritonclient, translator, binary):
    text = tensor("text", [[each.encode()] for each in TEXTS], binary)
    result = tritonclient.infer("t5", [text], request_id="7", parameters={"target": "fr"})
    found = [each.decode() for each in result.as_numpy("translation")]
    assert found == translator.translate_batch(TEXTS, "fr")
    assert result.get_response()["id"] == "7"


def test_a_bad_picture_is_named(tritonclient, photo):
    with pytest.raises(InferenceServerException, match=r"400.*image\[1\]: The file is not"):
        tritonclient.infer("vit", [tensor("image", [photo(), b"text"])])


@pytest.mark.parametrize(
    ("change", "binary", "status", "message"),
    [
        ({"name": "words"}, b"", 400, "called text"),
        ({"datatype": "FP32"}, b"", 400, "BYTES"),
        ({"shape": [2]}, b"", 400, "as many elements"),
        ({"shape": [10**9]}, b"", 413, "100000 elements"),
        ({}, b"left over", 400, "binary_data_size"),
        ({"parameters": {"binary_data_size": 5}}, b"\x09\0\0\0a", 400, "cut off"),
        ({"parameters": {"binary_data_size": 5}}, b"\x01\0\0\0\xff", 400, "UTF-8"),
    ],
)
def test_a_malformed_tensor_gets_its_cause(client, change, binary, status, message):
    text = {"name": "text", "datatype": "BYTES", "shape": [1], "data": ["a"]} | change
    head = json.dumps({"inputs": [text], "parameters": {"target": "de"}}).encode()
    headers = {"Inference-Header-Content-Length": str(len(head))}
    response = client.post("/v2/models/t5/infer", content=head + binary, headers=headers)
    assert (response.status_code, message in response.json()["error"]) == (status, True)
