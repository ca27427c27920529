"""The decoder's keys and values, which stay on the device and are updated in place."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from regard.manifest import Translation
from regard.runtime.decoding.scheduler import Move
from regard.runtime.devices.buffers import Buffer
from regard.runtime.devices.runner import Runner, State

# In one run, whose scratch memory grows with them.
MOVED_TOKENS = 1024
# Most sentences would take these again at once.
KEPT_TOKENS = 48


class KeyValueCache:
    """One buffer of [layers * 2, rows, heads, capacity, head size].

    A decoder step sees the first rows of each layer's part. Graphs that write to any row see a
    table of lines, a line being one head's key or value for one token.
    """

    def __init__(self, runner: Runner, spec: Translation, rows: int, capacity: int) -> None:
        self._runner, self._layers = runner, spec.decoder_layers
        self._row_shape = spec.heads, capacity, spec.head_size
        self._row_lines = spec.heads * capacity
        part_starts = np.arange(2 * self._layers) * rows * self._row_lines
        self._part_size = rows * math.prod(self._row_shape)
        self._buffer = Buffer(runner.device, runner.cache_type, len(part_starts) * self._part_size)
        self.table = self._buffer.view((len(part_starts) * rows * self._row_lines, spec.head_size))
        self.line_offsets = (part_starts[:, None] + np.arange(spec.heads) * capacity).reshape(-1, 1)
        """From a token's first line to its line for each layer's keys and values, by head."""

    def first_lines(self, rows: Sequence[int], length: int) -> NDArray[np.int64]:
        """Find the first line of each of these rows' first tokens: [rows, length]."""
        return np.asarray(np.array(rows)[:, None] * self._row_lines + np.arange(length))

    def views(self, name: str, rows: int) -> State:
        parts = [f"{name}_{kind}_{n}" for n in range(self._layers) for kind in ("keys", "values")]
        return {
            part: self._buffer.view((rows, *self._row_shape), index * self._part_size)
            for index, part in enumerate(parts)
        }

    def trim(self, lengths: Sequence[int]) -> None:
        """Free what lies past each row's length, or each would keep its longest sentence's."""
        _, capacity, head_size = self._row_shape
        starts = self.line_offsets + np.arange(len(lengths)) * self._row_lines
        kept = np.maximum(lengths, KEPT_TOKENS)
        self._buffer.release((starts + kept) * head_size, (starts + capacity) * head_size)

    def release_rows(self, first: int) -> None:
        """Free every row from this one on."""
        starts = np.arange(2 * self._layers) * self._part_size
        self._buffer.release(starts + first * math.prod(self._row_shape), starts + self._part_size)

    def scrub(self) -> None:
        self._buffer.scrub()

    def move(self, moves: Sequence[Move]) -> None:
        if not moves:
            return
        sources, targets, lengths = zip(*moves, strict=True)
        longest = max(lengths)
        used = np.arange(longest) < np.array(lengths)[:, None]
        pairs = np.stack([self.first_lines(rows, longest)[used] for rows in (sources, targets)], 1)
        device, state = self._runner.device, {"table": self.table}
        for start in range(0, len(pairs), MOVED_TOKENS):
            part = device.pad_rows(pairs[start : start + MOVED_TOKENS])
            feeds = {"source_lines": part[:, :1], "target_lines": part[:, 1:]}
            feeds["line_offsets"] = self.line_offsets
            if device.batching.buckets:  # only then do shapes recur
                self._runner.run_cached("move", self.table, feeds, lambda _: state)
            else:
                self._runner.run_eager("move", feeds, state, multi_threaded=False)

    def warm_up(self) -> None:
        for tokens in self._runner.device.warm_up_sizes(MOVED_TOKENS):
            self.move([Move(0, 1, 1)] * tokens)
