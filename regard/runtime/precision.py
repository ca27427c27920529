"""Starts a backend at the best precision that gives PyTorch's answers on this device."""

import gc
import logging
import re
from dataclasses import replace

from regard.bundle import Bundle
from regard.errors import DeviceError, RegardError, first_line
from regard.manifest import Precision
from regard.runtime.devices.device import Device
from regard.runtime.devices.graph_files import GraphFiles
from regard.runtime.devices.host_memory import loading_weights
from regard.runtime.local_backend import LocalBackend, UnfitPrecisionError
from regard.settings import ModelSettings

logger = logging.getLogger(__name__)

_OUT_OF_MEMORY = re.compile("out of memory|failed to allocate|alloc_failed", re.IGNORECASE)


def start_backend(
    name: str, bundle: Bundle, settings: ModelSettings, device: Device, copy_weights: bool = False
) -> LocalBackend:
    """With `copy_weights`, the bundle's files may be overwritten while the model runs."""
    bundle.verify_shared_files()

    def start(precision: Precision) -> LocalBackend:
        _require_precision(name, bundle, precision, device)
        files = GraphFiles.of(bundle, precision, copy_weights)
        with device.capturing(), loading_weights():
            return _start(name, bundle, files, device)

    if settings.precision != "auto":
        return start(settings.precision)
    *preferred, last = device.traits.auto_precisions
    for precision in preferred:
        try:
            return start(precision)
        except UnfitPrecisionError as reason:
            logger.warning("%s Using %s.", str(reason), last)
    return start(last)


def _require_precision(name: str, bundle: Bundle, precision: Precision, device: Device) -> None:
    if precision not in bundle.manifest.precisions:
        held = ", ".join(bundle.manifest.precisions)
        raise UnfitPrecisionError(f"{name} has no {precision} graphs, only {held}.")
    if precision not in device.traits.precisions:
        raise UnfitPrecisionError(f"{precision} runs on a CPU only; use fp16, or --device cpu.")


def _start(name: str, bundle: Bundle, files: GraphFiles, device: Device) -> LocalBackend:
    """Start with CUDA graphs where they pass the check, and else with plain runs."""
    free = device.traits.free_bytes()
    try:
        return LocalBackend(name, bundle, files, device)
    except DeviceError:
        raise
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base
        if free is not None and _OUT_OF_MEMORY.search(str(error)):
            raise DeviceError(
                f"{name} needs more than the {free // 2**20} MiB that are free on the "
                f"{device.name}; free some, or serve fewer models."
            ) from error
        if not device.captures:
            if isinstance(error, RegardError):
                raise
            raise DeviceError(f"{name} cannot run on this device: {first_line(error)}") from error
        logger.warning("%s runs without CUDA graphs, which failed: %s", name, first_line(error))
    gc.collect()  # frees the first try's device memory
    return _start(name, bundle, files, replace(device, captures=False))
