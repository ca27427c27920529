"""How a start on a GPU goes wrong, played on a CPU that is batched and captures as a GPU does."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from regard.bundle import Bundle
from regard.errors import DeviceError
from regard.runtime.devices.device import Device
from regard.runtime.devices.runner import Runner
from regard.runtime.devices.traits import CPU, CUDA, TRAITS
from regard.runtime.loading import load_model
from regard.runtime.precision import start_backend
from regard.runtime.vision.engine import PictureEngine
from regard.settings import ModelSettings

LIKE_A_GPU = Device("cpu", "test device", 2, batched=True, captures=True)


def start(folder):
    backend = start_backend(
        "mine", Bundle.open(folder), ModelSettings(precision="fp16"), LIKE_A_GPU
    )
    backend.close()
    return backend.info


def refuse(_):
    raise RuntimeError("operation not permitted when stream is capturing")


def garble(outputs):
    return {name: -array for name, array in outputs.items()}


@pytest.mark.parametrize(("fault", "reason"), [(refuse, "is capturing"), (garble, "from PyTorch")])
def test_graphs_that_fail_their_check_give_way_to_plain_runs(
    bundles, monkeypatch, caplog, fault, reason
):
    assert start(bundles / "vit").device.captures
    run_cached = Runner.run_cached

    def faulty(runner, *arguments):
        outputs = run_cached(runner, *arguments)
        return fault(outputs) if runner.device.captures else outputs

    monkeypatch.setattr(Runner, "run_cached", faulty)
    info = start(bundles / "vit")
    assert (info.precision, info.device.captures) == ("fp16", False)
    assert "without CUDA graphs" in caplog.text
    assert reason in caplog.text


def test_too_little_device_memory_is_a_clear_error(bundles, monkeypatch):
    def allocate(*_):
        raise RuntimeError("Failed to allocate memory for requested buffer of size 77463552")

    monkeypatch.setitem(TRAITS, "cpu", replace(CPU, free_bytes=lambda: 300 * 2**20))
    monkeypatch.setattr(Runner, "run_cached", allocate)
    with pytest.raises(DeviceError, match="mine needs more than the 300 MiB that are free"):
        start(bundles / "vit")


def test_the_decoders_cache_shrinks_to_the_free_memory(bundles, monkeypatch):
    assert start(bundles / "t5").capacity == CUDA.batching.decoder_rows
    monkeypatch.setitem(TRAITS, "cpu", replace(CPU, free_bytes=lambda: 20 * 2**20))
    assert 8 <= start(bundles / "t5").capacity < 64


def test_a_translator_whose_fp16_is_not_finite_starts_in_fp32(bundles, monkeypatch, caplog):
    run_cached = Runner.run_cached

    def overflowing(runner, *arguments):
        outputs = run_cached(runner, *arguments)
        return outputs | {"overflow": np.array(np.inf if runner.float_type == "float16" else 0)}

    monkeypatch.setattr(Runner, "run_cached", overflowing)
    monkeypatch.setitem(TRAITS, "cpu", replace(CPU, auto_precisions=CUDA.auto_precisions))
    backend = start_backend("mine", Bundle.open(bundles / "t5"), ModelSettings(), LIKE_A_GPU)
    backend.close()
    assert (backend.info.precision, backend.info.device.captures) == ("fp32", True)
    assert "mine in fp16 gives numbers that are not finite" in caplog.text


def test_other_models_pause_while_one_captures(bundles, monkeypatch, photo):
    def load(name):
        return load_model(name, Bundle.open(bundles / name), ModelSettings(), LIKE_A_GPU)

    capturing, may_end = threading.Event(), threading.Event()
    with load("vit") as serving, ThreadPoolExecutor(2) as pool:
        expected = serving.classify(photo())
        monkeypatch.setattr(PictureEngine, "warm_up", lambda _: capturing.set() or may_end.wait(30))
        loading = pool.submit(load, "swin")
        assert capturing.wait(30)
        paused = pool.submit(serving.classify, photo())
        with pytest.raises(TimeoutError):
            paused.result(0.5)
        may_end.set()
        assert paused.result(30) == expected
        loading.result(30).close()
