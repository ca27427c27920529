"""/embed, the protocol's `embedding`, and which model answers when not all can do a job."""

import base64
import shutil

import numpy as np
import pytest
import torch
import tritonclient.http as triton

from regard.export import export_bundle


@pytest.fixture(scope="module")
def others(checkpoints, tmp_path_factory):
    """A backbone with no head, and a module that went through torch.onnx."""
    folder = tmp_path_factory.mktemp("others")
    export_bundle(checkpoints / "vit", folder / "backbone", precisions=[], ignore="classifier")
    (labels := folder / "labels.txt").write_text("cat\ndog\n")
    module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48, 2))
    options = {"resize": "4x4", "interpolation": "bilinear", "mean": 0, "std": 1}
    export_bundle(module, folder / "module", labels=labels, **options)
    return folder


def infer(client, model, picture, *outputs):
    data = [base64.b64encode(picture).decode()]
    body = {"inputs": [{"name": "image", "datatype": "BYTES", "shape": [1], "data": data}]}
    body["outputs"] = [{"name": name} for name in outputs]
    return client.post(f"/v2/models/{model}/infer", json=body)


def names(tensors):
    return [each["name"] for each in tensors]


def answering(response):
    return response.raise_for_status().headers["Regard-Model"].partition("@")[0]


def test_embed_answers_as_python_does(client, classifier, photo):
    expected = classifier.embed(photo()).tolist()
    assert client.post("/embed", content=photo()).json() == {"embedding": expected}
    assert client.post("/embed?model=swin", content=photo()).json()["embedding"] != expected
    assert client.post("/embed?model=t5", content=photo()).status_code == 400
    files = [("file", ("a.png", photo())), ("file", ("b.png", b""))]
    assert client.post("/embed/batch", files=files).json() == [
        {"name": "a.png", "embedding": expected},
        {"name": "b.png", "error": "The picture is empty."},
    ]


def test_the_protocol_sends_an_embedding_only_when_asked(server, client, classifier, photo):
    assert names(infer(client, "vit", photo()).json()["outputs"]) == ["label", "score"]
    [alone] = infer(client, "vit", photo(), "embedding").json()["outputs"]
    assert (alone["shape"], alone["data"]) == ([1, 32], classifier.embed(photo()).tolist())

    pictures = [photo(1), photo(2)]
    image = triton.InferInput("image", [2], "BYTES").set_data_from_numpy(np.array(pictures, object))
    outputs = [triton.InferRequestedOutput(name) for name in ("score", "embedding")]
    with triton.InferenceServerClient(server.url.removeprefix("http://")) as tritonclient:
        both = tritonclient.infer("vit", [image], outputs=outputs)
    assert np.array_equal(both.as_numpy("embedding"), classifier.embed_batch(pictures))
    assert both.as_numpy("score")[1, 0] == classifier.classify(pictures[1])[0].score


def test_each_job_goes_to_the_first_model_that_can_do_it(nearby, others, photo):
    client = nearby(others / "backbone", others / "module", "vit").client
    paths = "/embed", "/classify", "/attention/image", "/attention/image?method=class"
    found = [answering(client.post(path, content=photo())) for path in paths]
    assert found == ["backbone", "module", "backbone", "vit"]
    cards = client.get("/models").json()
    assert [(each["capabilities"], each["embedding_size"]) for each in cards] == [
        (["embed", "attention"], 32),
        (["classify", "embed"], 48),
        (["classify", "embed", "attention"], 32),
    ]
    for refusal, reason in [
        (client.post("/classify?model=backbone", content=photo()), "no classification head"),
        (infer(client, "backbone", photo(), "label"), "no classification head"),
        (client.post("/attention/image?model=module", content=photo()), "no attention maps"),
    ]:
        assert (refusal.status_code, reason in refusal.json()["error"]) == (400, True)
    assert names(infer(client, "backbone", photo()).json()["outputs"]) == ["embedding"]
    assert client.get("/v2/models/backbone/config").json()["output"] == [
        {"name": "embedding", "data_type": "TYPE_FP32", "dims": [-1, 32]}
    ]


def test_a_reload_hands_no_job_to_another_model(nearby, others, bundles, tmp_path, photo):
    def put(source, name):
        shutil.rmtree(tmp_path / name, ignore_errors=True)
        return shutil.copytree(source, tmp_path / name)

    server = nearby(put(others / "backbone", "first"), put(bundles / "vit", "second"))
    put(bundles / "vit", "first")
    server.reload()
    assert answering(server.client.post("/classify", content=photo())) == "second"
    assert answering(server.client.post("/classify?model=first", content=photo())) == "first"
    put(others / "backbone", "second")
    server.reload()
    refusal = server.client.post("/classify", content=photo())
    assert "second has no classification head" in refusal.json()["error"]
