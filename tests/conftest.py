import io
import itertools
import os
import sys
import time
from pathlib import Path

import httpx
import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

from benchmarks.load import serving
from benchmarks.random_models import TOY, save_random_model
from regard import load_classifier, load_translator
from regard.errors import ExportError
from regard.export import export_bundle
from regard.export.checkpoints.finding import find_checkpoint

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _isolated_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("REGARD_")]:
            patch.delenv(name)
        patch.setenv("REGARD_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("REGARD_DRAIN_DELAY_S", "0")
        # A random model's every sentence is unsound, and would come back untranslated.
        patch.setenv("REGARD_FALLBACK", "draft")
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        yield


@pytest.fixture(scope="session")
def checkpoints(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    for name, config in TOY.items():
        save_random_model(folder / name, name, **config)
    return folder


@pytest.fixture(scope="session")
def bundles(checkpoints, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    for name in TOY:
        export_bundle(checkpoints / name, folder / name)
    return folder


@pytest.fixture(scope="session")
def classifier(bundles):
    with load_classifier(bundles / "vit") as model:
        yield model


@pytest.fixture(scope="session")
def translator(bundles):
    with load_translator(bundles / "t5") as model:
        yield model


@pytest.fixture(scope="session")
def photo():
    """Makes the file of a smooth random picture."""

    def make(seed=0, size=(60, 40), format="PNG", **options):
        cells = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
        file = io.BytesIO()
        Image.fromarray(cells).resize(size).save(file, format, **options)
        return file.getvalue()

    return make


@pytest.fixture(scope="session")
def scores_of():
    """A bundle's fp32 scores for some files: [files, classes]."""

    def run(bundle, files):
        with load_classifier(bundle.folder, precision="fp32") as model:
            answers = model.classify_batch(files, len(model.spec.labels))
        return np.array([[p.score for p in sorted(a, key=lambda p: p.index)] for a in answers])

    return run


@pytest.fixture(scope="session")
def from_hub(tmp_path_factory):
    """Exports a real model, or skips where it cannot be downloaded."""

    def export(name, **options):
        try:
            find_checkpoint(name)
        except ExportError as error:
            pytest.skip(str(error))
        return export_bundle(name, tmp_path_factory.mktemp("real") / "model", **options)

    return export


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the sample files are not part of regard; DATA names their folder")
    return folder


@pytest.fixture(scope="session")
def command():
    return [sys.executable, "-m", "regard"]


@pytest.fixture(scope="session")
def server(bundles, command):
    with serving([*command, "serve", *(bundles / name for name in TOY)]) as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    with httpx.Client(base_url=server.url, timeout=60) as session:
        yield session


@pytest.fixture(scope="session")
def eventually():
    def wait(condition, timeout_s=20):
        deadline = time.monotonic() + timeout_s
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    return wait


@pytest.fixture(scope="session")
def count_work():
    """Counts the lines of Python that a call runs. Unlike its time, that is always the same."""

    def count(function, *arguments):
        lines = itertools.count()

        def trace(*_):
            next(lines)
            return trace

        function(*arguments)  # fills the caches
        before = sys.gettrace()
        sys.settrace(trace)
        try:
            function(*arguments)
        finally:
            sys.settrace(before)
        return next(lines)

    return count


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"
