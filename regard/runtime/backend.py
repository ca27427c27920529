"""The half of a model that owns the device, as the half that prepares inputs sees it."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Protocol

from regard.manifest import Precision
from regard.runtime.devices.device import Device
from regard.runtime.scheduling.work_queue import Done, Order


@dataclass(frozen=True)
class Facts:
    device: Device
    precision: Precision
    capacity: int
    """The rows of all its lanes."""
    inputs_per_s: float
    """A rough figure, measured at start."""
    device_bytes: int | None = None

    def shared_among(self, workers: int) -> "Facts":
        """As one of several processes sees them, with its part of the cores."""
        threads = -(-self.device.threads // workers)
        return replace(self, device=replace(self.device, threads=threads))


@dataclass(frozen=True)
class Status:
    fault: str | None
    """Why the model can no longer serve, if it cannot."""
    longest_step_s: float
    """Among the steps that are running now."""
    batch_sizes: Counter[int]
    """How many steps have had each size."""


class Backend(Protocol):
    facts: Facts

    async def run(self, order: Order) -> Done: ...

    async def decode_large(self, order: Order) -> Done:
        """Call the order's one item, which decodes as many pixels as the order's size."""

    async def status(self) -> Status: ...

    def close(self) -> None:
        """Finish the accepted work, then free all that the model holds."""
