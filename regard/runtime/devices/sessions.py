"""Opens a bundle's graphs in ONNX Runtime."""

import threading
from typing import Any

import numpy as np
import onnxruntime

from regard.errors import DeviceError
from regard.manifest import WEIGHTS_FILE
from regard.runtime.devices.cuda import ADVICE
from regard.runtime.devices.device import Device
from regard.runtime.devices.graph_files import GraphFiles

# Failures arrive as exceptions; ONNX Runtime's own log would only repeat them, in colour.
_FATAL_ONLY = 4
onnxruntime.set_default_logger_severity(_FATAL_ONLY)


class Sessions:
    """One model's sessions at one precision. Each opens on first use, for all instances."""

    def __init__(self, files: GraphFiles, device: Device, strict: bool = False) -> None:
        """`strict` makes it an error, and not just slow, if a GPU leaves a node to the CPU."""
        self.device, self._strict = device, strict
        self.float_type = np.dtype(np.float16 if files.precision == "fp16" else np.float32)
        self._opened: dict[tuple[str, int], Any] = {}
        self.files = files
        self._lock = threading.Lock()

    @property
    def cache_type(self) -> np.dtype[Any]:
        """The type of a translator's key-value cache, which int8 may keep in floating point."""
        if self.files.precision == "int8":
            move = self.get("move", multi_threaded=False, captured=False)
            if any(each.type == "tensor(int8)" for each in move.get_inputs()):
                return np.dtype(np.int8)
        return self.float_type

    def get(self, graph: str, *, multi_threaded: bool, captured: bool) -> Any:
        """A multi-threaded session spreads a run over every core; another keeps to its caller's."""
        spreads = multi_threaded and self.device.traits.runs_on_host
        key = graph, self.device.threads if spreads else 1
        if key not in self._opened:
            with self._lock:
                if key not in self._opened:
                    self.files.weights.verify()
                    self._opened[key] = self._open(*key, captured)
                    self.files.weights.release_pages()
        return self._opened[key]

    def _open(self, graph: str, threads: int, captured: bool) -> Any:
        model, weights = self.files.graphs[graph], self.files.weights.buffer
        options, traits = onnxruntime.SessionOptions(), self.device.traits
        options.add_external_initializers_from_files_in_memory(
            [WEIGHTS_FILE], [weights], [len(weights)]
        )
        # Or each session would keep a copy of the embeddings. The buffer must outlive it.
        options.add_session_config_entry(
            "session.use_external_initializer_file_buffers_directly", "1"
        )
        options.intra_op_num_threads = threads
        options.log_severity_level = _FATAL_ONLY
        # Threads that spin between runs would take the cores from other sessions.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.enable_mem_pattern = traits.memory_pattern
        for name, value in traits.session_entries.items():
            options.add_session_config_entry(name, value)
        if self._strict and not traits.runs_on_host:
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        session = onnxruntime.InferenceSession(
            model,
            options,
            [(traits.provider, traits.provider_options(captured and self.device.captures))],
            disabled_optimizers=list(traits.disabled_optimizers),
            enable_fallback=False,
        )
        if traits.provider not in session.get_providers():
            raise DeviceError(f"CUDA did not start on the {self.device.name}; {ADVICE}.")
        return session
