import asyncio
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from regard import load_classifier
from regard.bundle import checksum
from regard.errors import BundleError, DeviceError
from regard.manifest import MANIFEST_FILE
from regard.runtime.devices import cuda
from regard.runtime.devices.traits import CPU, CUDA, TRAITS


@pytest.fixture
def bundle(bundles, tmp_path):
    return shutil.copytree(bundles / "vit", tmp_path / "vit")


def edit_manifest(bundle, change):
    manifest = json.loads((bundle / MANIFEST_FILE).read_text())
    change(manifest)
    (bundle / MANIFEST_FILE).write_text(json.dumps(manifest))


def scramble(path):
    path.write_bytes(np.roll(np.fromfile(path, np.uint8), 64).tobytes())


def test_a_cpu_runs_int8_by_default(classifier):
    assert (classifier.device.kind, classifier.precision) == ("cpu", "int8")


def test_a_precision_that_fails_its_golden_vectors_never_serves(bundle):
    scramble(weights := bundle / "int8/weights.bin")
    edit_manifest(bundle, lambda m: m["checksums"].update({"int8/weights.bin": checksum(weights)}))
    with load_classifier(bundle) as classifier:
        assert classifier.precision == "fp32"
    with pytest.raises(BundleError, match="from PyTorch on this cpu device"):
        load_classifier(bundle, precision="int8")


def test_a_damaged_file_is_named(bundle):
    scramble(bundle / "int8/weights.bin")
    with pytest.raises(BundleError, match=r"weights\.bin is missing or damaged"):
        load_classifier(bundle)


def test_a_newer_format_is_refused(bundle):
    edit_manifest(bundle, lambda manifest: manifest.update(format_version=99))
    with pytest.raises(BundleError, match=r"format 99.*upgrade"):
        load_classifier(bundle)


def test_a_gpu_that_cannot_run_is_an_error_and_not_a_silent_cpu(bundle, monkeypatch):
    monkeypatch.setattr(cuda, "find_gpu", lambda: "Imaginary GPU")
    memory = {"free_bytes": lambda: 2**30, "staging_memory": CPU.staging_memory}
    monkeypatch.setitem(TRAITS, "cuda", replace(CUDA, **memory))
    with pytest.raises(DeviceError, match="--device cpu"):
        load_classifier(bundle)


def test_blocking_calls_work_inside_a_running_loop(classifier, photo):
    async def notebook_cell():
        return classifier.classify(photo())

    assert asyncio.run(notebook_cell()) == classifier.classify(photo())
