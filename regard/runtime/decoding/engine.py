"""Runs a translator's graphs on one lane: one loop for greedy and beam search alike."""

import itertools
import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regard.manifest import Translation
from regard.runtime.decoding.cache import KeyValueCache
from regard.runtime.decoding.scheduler import Move, Scheduler
from regard.runtime.decoding.search import MAX_BEAM_SIZE, Hypothesis, Search
from regard.runtime.devices.buffers import Buffer
from regard.runtime.devices.device import BUCKETS
from regard.runtime.devices.runner import Arrays, Runner, State, finite

# More rows would share each read of the weights, but make every step, and a short text, slower.
CPU_ROWS = 64
GPU_ROWS = 256
GPU_CACHE_BYTES = 3 * 2**30
# Of the memory that is free when a model starts.
GPU_CACHE_SHARE = 0.25
ENCODED_TOKENS = 4096
SHORTEST_PADDED_SOURCE = 16
# A news sentence has fewer, but preparing it and a second try now and then cost time too.
USUAL_TOKENS = 64
STEPS_PER_TRIM = 512
# An idle lane keeps the cache that a lone sentence needs.
IDLE_ROWS = MAX_BEAM_SIZE


def _cache_rows(runner: Runner, spec: Translation) -> int:
    if not runner.device.batched:
        return CPU_ROWS
    token_bytes = 2 * spec.decoder_layers * spec.heads * spec.head_size * runner.float_type.itemsize
    budget = min(GPU_CACHE_BYTES, (runner.device.free_bytes() or math.inf) * GPU_CACHE_SHARE)
    fitting = budget / (token_bytes * (spec.max_source_tokens + spec.max_target_tokens))
    return _bucket_below(min(max(fitting, MAX_BEAM_SIZE), GPU_ROWS))


def _bucket_below(limit: float) -> int:
    return BUCKETS[bisect_right(BUCKETS, limit) - 1]


class SentenceEngine:
    def __init__(self, runner: Runner, spec: Translation) -> None:
        self._runner, self._device, self._spec = runner, runner.device, spec
        self.capacity = rows = _cache_rows(runner, spec)
        self._scheduler = Scheduler(rows)
        self._steps, self._most_rows = itertools.count(1), rows
        self._memory = KeyValueCache(runner, spec, rows, spec.max_source_tokens)
        self._past = KeyValueCache(runner, spec, rows, spec.max_target_tokens)
        self._logits = Buffer(runner.device, runner.float_type, rows * spec.vocabulary_size)

    @property
    def room(self) -> int:
        # A CPU encodes newcomers one by one, while all the other rows wait.
        return min(self._scheduler.room, self.capacity if self._device.batched else MAX_BEAM_SIZE)

    def advance(
        self, joining: Sequence[Search], alone: bool
    ) -> Iterable[tuple[Search, list[Hypothesis]]]:
        self._runner.wide = alone
        plan = self._scheduler.plan(joining)
        self._past.move(plan.past_moves)
        self._memory.move(plan.memory_moves)
        self._encode({row: search.source for row, search in plan.to_encode.items()})
        positions = [len(beam.tokens) - 1 for beam in plan.beams]
        lengths = [len(beam.search.source) for beam in plan.beams]
        if not self._device.batched and next(self._steps) % STEPS_PER_TRIM == 0:
            unused = [0] * (self.capacity - len(plan.beams))
            self._past.trim(positions + unused)
            self._memory.trim(lengths + unused)
        outputs = self._step([beam.tokens[-1] for beam in plan.beams], positions, lengths)
        self._choose(finite(outputs)["best"].tolist(), len(plan.beams))
        finished = self._scheduler.retire()
        self._most_rows = max(self._most_rows, len(plan.beams))
        if not self._scheduler.searches and self._most_rows > IDLE_ROWS:
            self._past.release_rows(IDLE_ROWS)
            self._memory.release_rows(IDLE_ROWS)
            self._most_rows = 0
        return [(search, search.results) for search in finished]

    def drop(self, items: Sequence[Search]) -> None:
        for search in items:
            search.beams = []
        self._scheduler.retire()

    def clear(self) -> None:
        for search in self._scheduler.searches:
            search.restart()
        self._scheduler = Scheduler(self.capacity)
        self._memory.scrub()
        self._past.scrub()

    def input_cost(self, measure: Callable[[Callable[[], object]], float]) -> float:
        length = min(USUAL_TOKENS, self._spec.max_source_tokens, self._spec.max_target_tokens)
        tokens = [self._spec.generation.end_token]
        rows, batch = self.capacity, self._device.max_batch
        encode = partial(self._encode, dict.fromkeys(range(min(batch, rows)), tokens * length))
        step = partial(self._step, tokens * rows, [length // 2] * rows, [length] * rows)
        step()  # the first one pays for the cache's pages
        return measure(encode) / min(batch, rows) + length * measure(step) / rows

    def warm_up(self) -> None:
        token, sizes = self._spec.generation.end_token, self._device.captured_sizes
        for rows in sizes(min(self.capacity, self._device.max_batch)):
            for length in sizes(self._spec.max_source_tokens):
                if length >= SHORTEST_PADDED_SOURCE and rows <= self._encoded_together(length):
                    self._encode(dict.fromkeys(range(rows), [token] * length))
        self._memory.warm_up()
        self._past.warm_up()
        if self._device.kind == "cuda":  # so that its memory is taken now, and cannot fail later
            spec = self._spec
            self.explain([token] * spec.max_source_tokens, [token] * (spec.max_target_tokens - 1))
        for rows in sizes(self.capacity):
            self._step([token] * rows, [0] * rows, [1] * rows)
            self._rank(rows)
            self._best_scores(rows)

    def score(self, inputs: Arrays) -> NDArray[Any]:
        """Logits after each token of `targets`, [sentences, length, vocabulary], step by step."""
        lengths, count = inputs["source_lengths"].tolist(), len(inputs["sources"])
        # Encoding into other rows first puts the move graph to the test as well.
        sources = enumerate(zip(inputs["sources"].tolist(), lengths, strict=True), count)
        self._encode({row: source[:length] for row, (source, length) in sources})
        self._memory.move([Move(count + row, row, length) for row, length in enumerate(lengths)])
        steps = []
        for position, tokens in enumerate(inputs["targets"].T.tolist()):
            self._step(tokens, [position] * count, lengths)
            steps.append(self._logits.read((count, self._spec.vocabulary_size)))
        return np.stack(steps, 1)

    def explain(self, source: list[int], target: list[int]) -> Arrays:
        """Each kind of attention, [layers, heads, queries, keys], for a known translation."""
        target = [self._spec.generation.start_token, *target]
        feeds = {
            "source": np.array([source]),
            "source_positions": np.arange(len(source)),
            "target": np.array([target]),
            "target_positions": np.arange(len(target)),
        }
        # A page's tags need this for every sentence, while the other cores are busy.
        return finite(self._runner.once("explain", feeds, wide=False))

    def _choose(self, best: list[int], rows: int) -> None:
        """Let each search take its step, and fetch from the device only what one of them needs."""
        ranks = scores = None
        for search in self._scheduler.searches:
            if (token := search.forced) is not None:
                search.extend(token)
            elif search.needs == "best":
                row, score = search.beams[0].row or 0, 0.0
                if search.scored:
                    scores = scores or self._best_scores(rows)
                    score = scores[row][0]
                search.extend(best[row], score)
            elif search.needs == "ranks":
                search.branch(*(ranks := ranks or self._rank(rows)))
            else:
                size, own = self._spec.vocabulary_size, (beam.row or 0 for beam in search.beams)
                search.choose({row: self._logits.read((size,), row * size) for row in own})

    def _encode(self, sources: dict[int, list[int]]) -> None:
        """Encode each sentence, and write its keys and values to its row of the memory."""
        pad, waiting = self._device.pad_rows, sorted(sources, key=lambda row: -len(sources[row]))
        while waiting:
            length = len(sources[waiting[0]])
            if self._device.batched:
                length = self._device.bucket(max(length, SHORTEST_PADDED_SOURCE))
            count = self._encoded_together(length)
            rows, waiting = waiting[:count], waiting[count:]
            tokens = [sources[row] + [0] * (length - len(sources[row])) for row in rows]
            feeds = {
                "source": pad(np.array(tokens)),
                "lengths": pad(np.array([len(sources[row]) for row in rows])),
                "positions": np.arange(length),
                "first_lines": pad(self._memory.first_lines(rows, length)),
                "line_offsets": self._memory.line_offsets,
            }
            finite(self._runner.repeat("encode", None, feeds, self._encode_state))

    def _encoded_together(self, length: int) -> int:
        """A long sentence has few others padded to its length."""
        return _bucket_below(min(self._device.max_batch, max(ENCODED_TOKENS // length, 1)))

    def _step(self, tokens: list[int], positions: list[int], lengths: list[int]) -> Arrays:
        """Leave the first rows' logits on the device, and return each row's likeliest token."""
        columns = self._device.pad_rows(np.array([tokens, positions, lengths]).T).T
        feeds = {"tokens": columns[0, :, None], "positions": columns[1], "lengths": columns[2]}
        return self._runner.repeat("step", columns.shape[1], feeds, self._step_state)

    def _rank(self, rows: int) -> tuple[list[list[int]], list[list[float]]]:
        outputs = self._runner.repeat("rank", self._device.bucket(rows), {}, self._logits_state)
        return outputs["tokens"].tolist(), outputs["scores"].tolist()

    def _best_scores(self, rows: int) -> list[list[float]]:
        """Each row's scores, of which the first is its best token's."""
        graph = "confidence" if self._runner.has("confidence") else "rank"  # interface 1 lacks it
        outputs = self._runner.repeat(graph, self._device.bucket(rows), {}, self._logits_state)
        return list(outputs["scores"].tolist())

    def _encode_state(self, _: None) -> State:
        return {"table": self._memory.table}

    def _logits_state(self, rows: int) -> State:
        return {"logits": self._logits.view((rows, self._spec.vocabulary_size))}

    def _step_state(self, rows: int) -> State:
        caches = {**self._past.views("past", rows), **self._memory.views("memory", rows)}
        return {**caches, **self._logits_state(rows)}
