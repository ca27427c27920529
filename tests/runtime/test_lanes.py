"""How a start on a GPU goes wrong, played on a CPU that is batched and captures as a GPU does."""

import numpy as np
import pytest

from regard.bundle import Bundle
from regard.errors import DeviceError
from regard.runtime import lanes
from regard.runtime.decoding import engine
from regard.runtime.devices.device import Device
from regard.runtime.devices.runner import Runner
from regard.runtime.lanes import start_backend
from regard.settings import ModelSettings

LIKE_A_GPU = Device("cpu", "test device", 2, batched=True, captures=True)


def start(folder):
    backend = start_backend(
        "mine", Bundle.open(folder), ModelSettings(precision="fp16"), LIKE_A_GPU
    )
    backend.close()
    return backend.facts


def refuse(_):
    raise RuntimeError("operation not permitted when stream is capturing")


def garble(outputs):
    return {name: -array for name, array in outputs.items()}


@pytest.mark.parametrize(("fault", "reason"), [(refuse, "is capturing"), (garble, "from PyTorch")])
def test_graphs_that_fail_their_check_give_way_to_plain_runs(
    bundles, monkeypatch, caplog, fault, reason
):
    assert start(bundles / "vit").device.captures
    repeat = Runner.repeat

    def faulty(runner, *arguments):
        outputs = repeat(runner, *arguments)
        return fault(outputs) if runner.device.captures else outputs

    monkeypatch.setattr(Runner, "repeat", faulty)
    facts = start(bundles / "vit")
    assert (facts.precision, facts.device.captures) == ("fp16", False)
    assert "without CUDA graphs" in caplog.text
    assert reason in caplog.text


def test_too_little_device_memory_is_a_clear_error(bundles, monkeypatch):
    def allocate(*_):
        raise RuntimeError("Failed to allocate memory for requested buffer of size 77463552")

    monkeypatch.setattr(Device, "free_bytes", lambda _: 300 * 2**20)
    monkeypatch.setattr(Runner, "repeat", allocate)
    with pytest.raises(DeviceError, match="mine needs more than the 300 MiB that are free"):
        start(bundles / "vit")


def test_the_decoders_cache_shrinks_to_the_free_memory(bundles, monkeypatch):
    assert start(bundles / "t5").capacity == engine.GPU_ROWS
    monkeypatch.setattr(Device, "free_bytes", lambda _: 20 * 2**20)
    assert 8 <= start(bundles / "t5").capacity < 64


def test_a_translator_whose_fp16_is_not_finite_starts_in_fp32(bundles, monkeypatch, caplog):
    repeat = Runner.repeat

    def overflowing(runner, *arguments):
        outputs = repeat(runner, *arguments)
        return outputs | {"overflow": np.array(np.inf if runner.float_type == "float16" else 0)}

    monkeypatch.setattr(Runner, "repeat", overflowing)
    monkeypatch.setitem(lanes.PREFERRED, "cpu", lanes.PREFERRED["cuda"])
    backend = start_backend("mine", Bundle.open(bundles / "t5"), ModelSettings(), LIKE_A_GPU)
    backend.close()
    assert (backend.facts.precision, backend.facts.device.captures) == ("fp32", True)
    assert "mine in fp16 gives numbers that are not finite" in caplog.text
