"""Records a release's bundles and their answers, which every later release must still give.

Run `python -m tests.released.record` once, on the commit that is released.
"""

import json
import shutil
import sys
import tempfile
from base64 import b64encode
from importlib.metadata import version
from pathlib import Path

import httpx

from benchmarks.load import serving
from benchmarks.random_models import TOY, save_random_model
from regard.bundle import Bundle
from regard.export import export_bundle
from regard.export.probes import built_in_pictures

PRECISIONS = ("fp32", "fp16", "int8")
SENTENCES = ["Good morning.", "You read the book", "The train to town."]


def requests():
    """Each is a path and a JSON body. Texts are raw, so that only the bundle decides the answer."""
    picture = b64encode(min(built_in_pictures(), key=len)).decode()
    tensor = {"shape": [1], "datatype": "BYTES"}
    for model in ("vit", "swin"):
        yield f"/classify?model={model}&top_k=10", {"inputs": picture}
        yield f"/classify/batch?model={model}&top_k=1", {"inputs": [picture]}
        for method in ("rollout", "class", "raw"):
            yield f"/attention/image?model={model}&method={method}", {"inputs": picture}
        image = tensor | {"name": "image", "data": [picture]}
        yield f"/v2/models/{model}/infer", {"inputs": [image], "parameters": {"top_k": 1}}
    options = {"source": "en", "target": "de", "format": "raw"}
    yield "/translate", options | {"q": SENTENCES}
    yield "/translate", options | {"q": SENTENCES, "target": "fr", "beam_size": 3}
    for kind in ("cross", "encoder", "decoder"):
        yield f"/attention/text?kind={kind}", options | {"q": SENTENCES[0]}
    text = tensor | {"name": "text", "data": SENTENCES[:1]}
    yield "/v2/models/t5/infer", {"inputs": [text], "parameters": options}


def record(folder):
    bundles, answers = folder / "bundles", {}
    for name, config in TOY.items():
        export_bundle(save_random_model(folder / name, name, **config), bundles / name)
    for precision in PRECISIONS:
        command = [sys.executable, "-m", "regard", "serve", bundles, "--precision", precision]
        with serving(command) as server, httpx.Client(base_url=server.url) as client:
            responses = [client.post(path, json=body) for path, body in requests()]
        answers[precision] = [each.raise_for_status().json() for each in responses]
    recorded = {"requests": list(requests()), "answers": answers}
    (bundles / "recorded.json").write_text(json.dumps(recorded))

    release = Path(__file__).with_name(version("regard"))
    release.mkdir()
    shutil.make_archive(str(release / "bundles"), "xztar", bundles, owner="root", group="root")
    versions = {name: Bundle.open(bundles / name).version for name in TOY}
    (release / "versions.json").write_text(json.dumps(versions, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(Path(scratch))
