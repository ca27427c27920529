"""Opens a bundle's graphs in ONNX Runtime."""

import threading
from typing import Any

import numpy as np
import onnxruntime

from regard.errors import DeviceError
from regard.manifest import WEIGHTS_FILE
from regard.runtime.devices.cuda import ADVICE
from regard.runtime.devices.device import CUDA_PROVIDER, Device
from regard.runtime.devices.graph_files import GraphFiles

# Failures arrive as exceptions; ONNX Runtime's own log would only repeat them, in colour.
_FATAL_ONLY = 4
onnxruntime.set_default_logger_severity(_FATAL_ONLY)


class Sessions:
    """One model's sessions at one precision. Each opens on first use and serves every lane."""

    def __init__(self, files: GraphFiles, device: Device, strict: bool = False) -> None:
        """`strict` makes it an error, and not just slow, if a GPU leaves a node to the CPU."""
        self.device, self._strict = device, strict
        self.float_type = np.dtype(np.float16 if files.precision == "fp16" else np.float32)
        self.cache_type = np.dtype(np.int8) if files.precision == "int8" else self.float_type
        self._opened: dict[tuple[str, int], Any] = {}
        self.files = files
        self._lock = threading.Lock()

    def get(self, graph: str, *, wide: bool, captured: bool) -> Any:
        """A wide session spreads a run over every core; a narrow one keeps to its caller's."""
        key = graph, self.device.threads if wide and self.device.kind == "cpu" else 1
        if key not in self._opened:
            with self._lock:
                if key not in self._opened:
                    self.files.weights.verify()
                    self._opened[key] = self._open(*key, captured)
                    self.files.weights.release_pages()
        return self._opened[key]

    def _open(self, graph: str, threads: int, captured: bool) -> Any:
        model, weights = self.files.graphs[graph], self.files.weights.buffer
        options = onnxruntime.SessionOptions()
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
        if self.device.kind == "cpu":
            # A planned block would come on top of the first run's memory, and is no quicker.
            options.enable_mem_pattern = False
            # The int8 graphs are final, and its rewrites would only add conversions.
            options.add_session_config_entry("session.disable_quant_qdq", "1")
            return onnxruntime.InferenceSession(
                model,
                options,
                ["CPUExecutionProvider"],
                # On a CPU the fused operator is several times slower than its parts.
                disabled_optimizers=["SkipLayerNormFusion"],
                enable_fallback=False,
            )
        if self._strict:
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        cuda = {
            "enable_cuda_graph": int(captured and self.device.captures),
            "use_tf32": 0,
        }
        providers = [(CUDA_PROVIDER, cuda)]
        session = onnxruntime.InferenceSession(model, options, providers, enable_fallback=False)
        if CUDA_PROVIDER not in session.get_providers():
            raise DeviceError(f"CUDA did not start on the {self.device.name}; {ADVICE}.")
        return session
