"""The half of a model that owns the device, as the half that prepares inputs sees it."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Protocol

from regard.manifest import Precision
from regard.runtime.devices.device import Device
from regard.runtime.scheduling.pixel_budget import PixelBudget
from regard.runtime.scheduling.work_queue import InferenceRequest, InferenceResult


@dataclass(frozen=True)
class BackendInfo:
    device: Device
    precision: Precision
    capacity: int
    """The rows that all its model instances run at once."""
    inputs_per_s: float
    """Its rough speed, measured at start."""
    device_bytes: int | None = None

    def shared_among(self, workers: int) -> "BackendInfo":
        """Return what one of several processes sees, which has only its part of the cores."""
        threads = -(-self.device.threads // workers)
        return replace(self, device=replace(self.device, threads=threads))


@dataclass(frozen=True)
class BackendStatus:
    fault: str | None
    """Why the model can no longer serve, if it cannot."""
    longest_step_s: float
    """The time of the longest step that is running now."""
    batch_sizes: Counter[int]
    """How many steps have had each size."""


class Backend(Protocol):
    info: BackendInfo
    pixel_budget: PixelBudget
    """The bound on large pictures, which all models and all workers share."""

    async def run(self, request: InferenceRequest) -> InferenceResult: ...

    async def status(self) -> BackendStatus: ...

    def close(self) -> None:
        """Finish the accepted work, then free all that the model holds."""
