"""Runs graphs with their inputs and outputs bound to fixed memory."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from onnxruntime import OrtValue, RunOptions

from regard.errors import ModelError
from regard.runtime.devices.buffers import View
from regard.runtime.devices.sessions import Sessions

Arrays = Mapping[str, NDArray[Any]]
State = Mapping[str, View]
"""Inputs and outputs that stay on the device. An output `new_x` overwrites the input `x`."""

Variant = TypeVar("Variant", bound=Hashable)

_NO_CAPTURE = -1


class _Binding:
    def __init__(self, session: Any, device: str, feeds: Arrays, state: State, number: int) -> None:
        self._session, self._io = session, session.io_binding()
        self._options = RunOptions()
        self._options.add_run_config_entry("gpu_graph_id", str(number))
        self._inputs = {
            name: OrtValue.ortvalue_from_shape_and_type(array.shape, array.dtype, device, 0)
            for name, array in feeds.items()
        }
        for name in (each.name for each in session.get_inputs()):
            if view := state.get(name):
                self._io.bind_input(name, device, 0, view.dtype, view.shape, view.address)
            else:
                self._io.bind_ortvalue_input(name, self._inputs[name])
        self._returned: dict[str, int] = {}
        for place, name in enumerate(each.name for each in session.get_outputs()):
            if view := state.get(name.removeprefix("new_")):
                self._io.bind_output(name, device, 0, view.dtype, view.shape, view.address)
            else:
                self._io.bind_output(name, device)
                self._returned[name] = place

    def run(self, feeds: Arrays) -> Arrays:
        for name, array in feeds.items():
            self._inputs[name].update_inplace(array)
        self._session.run_with_iobinding(self._io, self._options)
        outputs = self._io.get_outputs_as_ortvaluevector()
        # Copied, because the next run writes to the same memory.
        return {name: np.array(outputs[place].numpy()) for name, place in self._returned.items()}


def finite(outputs: Arrays) -> Arrays:
    if not all(np.isfinite(each).all() for each in outputs.values()):
        raise ModelError("The model gave numbers that are not finite.")
    return outputs


class Runner:
    """Runs the model's sessions for one model instance, on that instance's thread."""

    def __init__(self, sessions: Sessions) -> None:
        self.device, self.float_type = sessions.device, sessions.float_type
        self.multi_threaded = True
        """Whether runs may take every core; the instance decides before each step."""
        self._sessions = sessions
        self._bindings: dict[Hashable, _Binding] = {}

    @property
    def cache_type(self) -> np.dtype[Any]:
        return self._sessions.cache_type

    def has(self, graph: str) -> bool:
        return graph in self._sessions.files.graphs

    def run_cached(
        self,
        graph: str,
        variant: Variant,
        feeds: Arrays,
        state: Callable[[Variant], State] | None = None,
    ) -> Arrays:
        """Run a graph whose shapes recur: each is bound once, and is a CUDA graph on a GPU.

        `variant` tells apart the runs whose feeds have the same shapes, and whose state differs.
        """
        session = self._sessions.get(graph, multi_threaded=self.multi_threaded, captured=True)
        key = session, variant, *(array.shape for array in feeds.values())
        if key not in self._bindings:
            views, number = state(variant) if state else {}, len(self._bindings) + 1
            self._bindings[key] = _Binding(session, self.device.kind, feeds, views, number)
        return self._bindings[key].run(feeds)

    def run_eager(
        self, graph: str, feeds: Arrays, state: State | None = None, multi_threaded: bool = True
    ) -> Arrays:
        """Run a graph of any shape, and keep nothing. Load is ignored, to spare a session."""
        session = self._sessions.get(graph, multi_threaded=multi_threaded, captured=False)
        return _Binding(session, self.device.kind, feeds, state or {}, _NO_CAPTURE).run(feeds)
