"""A random-weight model under check, and how its results are printed."""

import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from regard.bundle import Bundle
from regard.runtime.devices.device import Device
from regard.runtime.devices.graph_files import GraphFiles
from regard.runtime.devices.runner import Runner
from regard.runtime.devices.sessions import Sessions
from regard.runtime.engines import make_engine

LIMITS = {"fp32": 1e-3, "fp16": 2e-2}
WARM_UPS = 3


@dataclass(frozen=True)
class Subject:
    name: str
    checkpoint: Path
    bundle: Bundle
    device: Device
    toy: bool

    def engine(self, precision):
        """On a GPU this fails if any node of any graph would run on the CPU."""
        runner = Runner(Sessions(GraphFiles.of(self.bundle, precision), self.device, strict=True))
        engine = make_engine(runner, self.bundle.manifest.spec)
        engine.warm_up()
        return engine

    def oracle(self, loader):
        return loader.from_pretrained(self.checkpoint).to(self.device.kind).requires_grad_(False)

    def judge(self, precision, what, error):
        passed = error <= LIMITS[precision]
        print(f"{'ok  ' if passed else 'FAIL'} {self.name} {precision}: {what} {error:.1e}")
        return passed

    def compare_speed(self, what, count, contenders, repeats):
        """Each starts from the host's memory and ends there."""
        sides = []
        for name, function in contenders.items():
            times = []
            for _ in range(2 if self.toy else WARM_UPS + repeats):
                started = time.perf_counter()
                function()
                times.append(time.perf_counter() - started)
            seconds = statistics.median(times[-repeats:])
            sides.append(f"{name} {1000 * seconds:.2f} ms ({count / seconds:,.0f}/s)")
        print(f"time {self.name} {what}: {', '.join(sides)}")
