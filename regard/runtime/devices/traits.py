"""The one table of what differs between a CPU and a GPU."""

import ctypes
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from regard.manifest import Precision
from regard.runtime.devices import cuda

DeviceKind = Literal["cpu", "cuda"]

BUCKETS = (1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)


@dataclass(frozen=True)
class Batching:
    max_batch_size: int
    """The most pictures, or sentences to encode, in one run."""
    buckets: Sequence[int]
    """The sizes to which shapes are padded. With none, a run has its inputs' own shape."""
    max_instances: float
    """The most threads that feed one model; never more than there are cores."""
    decoder_rows: int
    joining_rows: int
    """The most rows that join the decoder at one step."""
    min_source_tokens: int
    """A shorter sentence is padded to this length."""
    max_cache_bytes: float


@dataclass(frozen=True)
class Traits:
    precisions: Sequence[Precision]
    """Those that it can run."""
    auto_precisions: Sequence[Precision]
    """Those that `auto` tries, in order."""
    provider: str
    provider_options: Callable[[bool], dict[str, Any]]
    """Given whether the session's runs are captured."""
    session_entries: Mapping[str, str]
    disabled_optimizers: Sequence[str]
    memory_pattern: bool
    runs_on_host: bool
    """Whether a run can use several cores, and its buffers are pages of the host's memory."""
    preallocates: bool
    """Whether every shape runs once at start, so that memory cannot run out later."""
    staging_memory: Callable[[tuple[int, ...]], NDArray[np.uint8]]
    """Allocates host memory in which to gather a run's input."""
    copy_to_host: Callable[[int, int, int], object]
    free_bytes: Callable[[], int | None]
    worker_share: float
    """The share of the cores that get a server process to prepare inputs."""
    batching: Batching


CPU = Traits(
    precisions=("fp32", "fp16", "int8"),
    auto_precisions=("int8", "fp32"),
    provider="CPUExecutionProvider",
    provider_options=lambda _: {},
    # The int8 graphs are final, and these rewrites would only add conversions.
    session_entries={"session.disable_quant_qdq": "1"},
    # The fused operator is several times slower than its parts.
    disabled_optimizers=("SkipLayerNormFusion",),
    # A planned block would come on top of the first run's memory, and is no quicker.
    memory_pattern=False,
    runs_on_host=True,
    preallocates=False,
    staging_memory=lambda shape: np.zeros(shape, np.uint8),
    copy_to_host=ctypes.memmove,
    free_bytes=lambda: None,
    # The models take nearly all the time, and one interpreter keeps up with them.
    worker_share=0,
    # One input per core is as quick as a batch, and keeps each answer the same under any load.
    batching=Batching(
        max_batch_size=1,
        buckets=(),
        max_instances=math.inf,
        # More would share each read of the weights, but make every step, and a short text, slower.
        decoder_rows=64,
        # Newcomers are encoded one by one, while all the other rows wait.
        joining_rows=8,
        min_source_tokens=1,
        max_cache_bytes=math.inf,
    ),
)

CUDA = Traits(
    precisions=("fp32", "fp16"),
    auto_precisions=("fp16", "fp32"),
    provider="CUDAExecutionProvider",
    provider_options=lambda captured: {"enable_cuda_graph": int(captured), "use_tf32": 0},
    session_entries={},
    disabled_optimizers=(),
    memory_pattern=True,
    runs_on_host=False,
    preallocates=True,
    staging_memory=cuda.pinned_bytes,
    copy_to_host=cuda.copy_to_host,
    free_bytes=cuda.free_bytes,
    worker_share=0.75,
    batching=Batching(
        max_batch_size=64,
        buckets=BUCKETS,
        # CUDA graphs belong to the thread that captured them.
        max_instances=1,
        decoder_rows=256,
        joining_rows=256,
        min_source_tokens=16,
        max_cache_bytes=3 * 2**30,
    ),
)

TRAITS: dict[DeviceKind, Traits] = {"cpu": CPU, "cuda": CUDA}
