"""Builds the images with buildah, which needs no engine, on a base that debootstrap makes."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import psutil
import pytest

pytestmark = pytest.mark.deploy

# What leads this machine to its package mirrors leads the build there too.
PASSED_ON = ("PIP_", "HF_HUB_", "HF_ENDPOINT", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")
TOKEN = "hf_notARealTokenForTheBuildTest"


@pytest.fixture(scope="module")
def buildah(run, tmp_path_factory):
    storage = tmp_path_factory.mktemp("images")
    command = ["env", "BUILDAH_ISOLATION=chroot", "buildah", "--storage-driver=vfs"]
    yield [*command, "--root", storage / "root", "--runroot", storage / "run"]
    run("rm", "-rf", storage)


@pytest.fixture(scope="module")
def build(run, buildah, tmp_path_factory):
    base = run(*buildah, "from", "scratch")
    packages = "--include=python3-venv,ca-certificates"
    root = Path(run(*buildah, "mount", base))
    run("debootstrap", "--variant=minbase", packages, "bookworm", root)
    run("sh", "-c", f"rm -rf {root}/var/cache/apt {root}/var/lib/apt/lists {root}/dev/*")
    run(*buildah, "config", "--env", "PATH=/usr/sbin:/usr/bin", base)
    run(*buildah, "commit", "--rm", base, "base")

    passed = {name: value for name, value in os.environ.items() if name.startswith(PASSED_ON)}
    passed["HF_HUB_DISABLE_IMPLICIT_TOKEN"] = "1"  # the made-up token stays on this machine
    secrets = tmp_path_factory.mktemp("secrets")
    (secrets / "env").write_text("".join(f"{k}={shlex.quote(v)}\n" for k, v in passed.items()))
    (secrets / "hf_token").write_text(TOKEN)
    options = [f"--secret=id={each.name},src={each}" for each in secrets.iterdir()]
    options += [f"--volume={x}:{x}:ro" for x in set(passed.values()) if x.startswith("/")]
    options += ["--build-arg=TORCH_INDEX="] * ("PIP_FIND_LINKS" in passed)

    def image(tag, *more):
        run(
            *buildah,
            "bud",
            "--pull-never",
            "--build-arg=BASE=base",
            f"--tag={tag}",
            *options,
            *more,
            ".",
        )
        container = run(*buildah, "from", "--pull-never", tag)
        config = json.loads(run(*buildah, "inspect", container))["OCIv1"]["config"]
        return container, config, Path(run(*buildah, "mount", container))

    return image


@pytest.fixture(scope="module")
def cpu_image(build):
    return build("cpu", "--target=cpu")


def test_the_cpu_image_is_small_and_holds_no_torch_or_token(run, cpu_image):
    _, config, root = cpu_image
    whole, models = (int(run("du", "-sb", x).split()[0]) for x in (root, root / "models"))
    print(f"The CPU image has {(whole - models) / 1e6:.0f} MB, and {models / 1e6:.0f} of models.")
    assert whole - models < 600e6
    assert not list(root.glob("opt/regard/lib/*/site-packages/torch"))
    assert TOKEN not in json.dumps(config)
    assert subprocess.run(["grep", "-rqF", "--devices=skip", TOKEN, root]).returncode == 1


def test_the_cpu_image_answers_with_no_network_no_root_and_no_disk(
    run, start, buildah, cpu_image, eventually, photo, tmp_path
):
    container, config, _ = cpu_image
    (empty := tmp_path / "empty").mkdir()
    (picture := tmp_path / "picture.png").write_bytes(photo())
    # Everything else belongs to root, so nothing can be written once these are read-only.
    read_only = [f"--volume={empty}:{path}:ro" for path in ("/tmp", "/var/tmp")]
    serve = [*buildah, "run", *read_only, container, *config["Entrypoint"], *config["Cmd"]]
    process = start("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-", *serve)
    curl = ["nsenter", f"--target={process.pid}", "--net", "curl", "--silent", "--fail"]
    url = "http://127.0.0.1:8000"
    eventually(lambda: subprocess.run([*curl, f"{url}/readyz"]).returncode == 0, timeout_s=120)

    assert [each["name"] for each in json.loads(run(*curl, f"{url}/models"))] == [
        "vit",
        "swin",
        "t5",
    ]
    assert len(json.loads(run(*curl, "--data-binary", f"@{picture}", f"{url}/classify"))) == 5
    translated = run(*curl, "-d", "q=Good morning.", "-d", "target=de", f"{url}/translate")
    assert json.loads(translated)["translatedText"] == "Guten Morgen."
    server = next(x for x in psutil.Process(process.pid).children(True) if x.name() == "regard")
    assert server.uids().effective == 65532
    server.terminate()
    assert process.wait(60) == 0


def test_the_gpu_image_takes_given_bundles_and_fails_without_a_gpu(build, buildah, bundles):
    container, config, root = build(
        "gpu", f"--build-context=bundles={bundles}", "--build-arg=MODELS=t5,vit"
    )
    manifest = "t5/manifest.json"
    assert (root / "models" / manifest).read_bytes() == (bundles / manifest).read_bytes()
    assert {"REGARD_MODELS=t5,vit", "REGARD_DEVICE=cuda"} <= set(config["Env"])
    assert list(root.glob("opt/regard/lib/*/site-packages/nvidia/**/libcudnn.so*"))
    command = [*buildah, "run", container, "env", "CUDA_VISIBLE_DEVICES=", "regard", "serve"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (ended.returncode, "No NVIDIA GPU is visible" in ended.stderr) == (1, True)
