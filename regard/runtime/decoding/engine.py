"""Runs a translator's graphs for one model instance: one loop for greedy and beam search alike."""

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
from regard.runtime.decoding.sequences import MAX_BEAM_SIZE, Hypothesis, SequenceGroup
from regard.runtime.devices.buffers import Buffer
from regard.runtime.devices.runner import Arrays, Runner, State, finite
from regard.runtime.devices.traits import BUCKETS

# Of the memory that is free when a model starts.
CACHE_SHARE = 0.25
ENCODED_TOKENS = 4096
# A news sentence has fewer, but preparing it, checking it and a second try cost time too.
USUAL_TOKENS = 80
STEPS_PER_TRIM = 512
# An idle instance keeps the cache that a lone sentence needs.
IDLE_ROWS = MAX_BEAM_SIZE


def _cache_rows(runner: Runner, spec: Translation) -> int:
    batching, free_bytes = runner.device.batching, runner.device.traits.free_bytes()
    token_bytes = 2 * spec.decoder_layers * spec.heads * spec.head_size * runner.float_type.itemsize
    budget = min(batching.max_cache_bytes, (free_bytes or math.inf) * CACHE_SHARE)
    fitting = budget / (token_bytes * (spec.max_source_tokens + spec.max_target_tokens))
    return _bucket_below(min(max(fitting, MAX_BEAM_SIZE), batching.decoder_rows))


def _bucket_below(limit: float) -> int:
    return BUCKETS[bisect_right(BUCKETS, limit) - 1]


class SentenceEngine:
    def __init__(self, runner: Runner, spec: Translation) -> None:
        self._runner, self._device, self._spec = runner, runner.device, spec
        self.capacity = rows = _cache_rows(runner, spec)
        self._scheduler = Scheduler(rows)
        self._steps, self._most_rows = itertools.count(1), rows
        self._cross_cache = KeyValueCache(runner, spec, rows, spec.max_source_tokens)
        self._self_cache = KeyValueCache(runner, spec, rows, spec.max_target_tokens)
        self._logits = Buffer(runner.device, runner.float_type, rows * spec.vocabulary_size)

    @property
    def free_slots(self) -> int:
        return min(self._scheduler.free_slots, self._device.batching.joining_rows)

    def advance(
        self, joining: Sequence[SequenceGroup], multi_threaded: bool
    ) -> Iterable[tuple[SequenceGroup, list[Hypothesis]]]:
        self._runner.multi_threaded = multi_threaded
        plan = self._scheduler.plan(joining)
        self._self_cache.move(plan.self_attention_moves)
        self._cross_cache.move(plan.cross_attention_moves)
        self._encode({row: group.source for row, group in plan.to_encode.items()})
        positions = [len(beam.tokens) - 1 for beam in plan.beams]
        lengths = [len(beam.group.source) for beam in plan.beams]
        if self._device.traits.runs_on_host and next(self._steps) % STEPS_PER_TRIM == 0:
            unused = [0] * (self.capacity - len(plan.beams))
            self._self_cache.trim(positions + unused)
            self._cross_cache.trim(lengths + unused)
        outputs = self._step([beam.tokens[-1] for beam in plan.beams], positions, lengths)
        self._choose(finite(outputs)["best"].tolist(), len(plan.beams))
        finished = self._scheduler.retire()
        self._most_rows = max(self._most_rows, len(plan.beams))
        if not self._scheduler.groups and self._most_rows > IDLE_ROWS:
            self._self_cache.release_rows(IDLE_ROWS)
            self._cross_cache.release_rows(IDLE_ROWS)
            self._most_rows = 0
        return [(group, group.results) for group in finished]

    def drop(self, items: Sequence[SequenceGroup]) -> None:
        for group in items:
            group.beams = []
        self._scheduler.retire()

    def clear(self) -> None:
        for group in self._scheduler.groups:
            group.restart()
        self._scheduler = Scheduler(self.capacity)
        self._cross_cache.scrub()
        self._self_cache.scrub()

    def input_cost(self, measure: Callable[[Callable[[], object]], float]) -> float:
        length = min(USUAL_TOKENS, self._spec.max_source_tokens, self._spec.max_target_tokens)
        tokens = [self._spec.generation.end_token]
        rows, batch = self.capacity, self._device.batching.max_batch_size
        encode = partial(self._encode, dict.fromkeys(range(min(batch, rows)), tokens * length))
        step = partial(self._step, tokens * rows, [length // 2] * rows, [length] * rows)
        step()  # the first one pays for the cache's pages
        return measure(encode) / min(batch, rows) + length * measure(step) / rows

    def warm_up(self) -> None:
        token, sizes = self._spec.generation.end_token, self._device.warm_up_sizes
        batching = self._device.batching
        for rows in sizes(min(self.capacity, batching.max_batch_size)):
            for length in sizes(self._spec.max_source_tokens):
                if length >= batching.min_source_tokens and rows <= self._encoded_together(length):
                    self._encode(dict.fromkeys(range(rows), [token] * length))
        self._cross_cache.warm_up()
        self._self_cache.warm_up()
        if self._device.traits.preallocates:
            spec = self._spec
            self.explain([token] * spec.max_source_tokens, [token] * (spec.max_target_tokens - 1))
        for rows in sizes(self.capacity):
            self._step([token] * rows, [0] * rows, [1] * rows)
            self._rank(rows)
            self._best_scores(rows)

    def score(self, inputs: Arrays) -> NDArray[Any]:
        """Compute the logits after each token of `targets`, [sentences, length, vocabulary]."""
        lengths, count = inputs["source_lengths"].tolist(), len(inputs["sources"])
        # Encoding into other rows first puts the move graph to the test as well.
        sources = enumerate(zip(inputs["sources"].tolist(), lengths, strict=True), count)
        self._encode({row: source[:length] for row, (source, length) in sources})
        self._cross_cache.move(
            [Move(count + row, row, length) for row, length in enumerate(lengths)]
        )
        steps = []
        for position, tokens in enumerate(inputs["targets"].T.tolist()):
            self._step(tokens, [position] * count, lengths)
            steps.append(self._logits.read((count, self._spec.vocabulary_size)))
        return np.stack(steps, 1)

    def explain(self, source: list[int], target: list[int]) -> Arrays:
        """Return each kind of attention in a known translation: [layers, heads, queries, keys]."""
        target = [self._spec.generation.start_token, *target]
        feeds = {
            "source": np.array([source]),
            "source_positions": np.arange(len(source)),
            "target": np.array([target]),
            "target_positions": np.arange(len(target)),
        }
        # A page's tags need this for every sentence, while the other cores are busy.
        return finite(self._runner.run_eager("explain", feeds, multi_threaded=False))

    def _choose(self, best: list[int], rows: int) -> None:
        """Let each group take its step, and fetch from the device only what one of them needs."""
        ranks = scores = None
        for group in self._scheduler.groups:
            if (token := group.forced) is not None:
                group.extend(token)
            elif group.needs == "best":
                row, score = group.beams[0].row or 0, 0.0
                if group.scored:
                    scores = scores or self._best_scores(rows)
                    score = scores[row][0]
                group.extend(best[row], score)
            elif group.needs == "ranks":
                group.branch(*(ranks := ranks or self._rank(rows)))
            else:
                size, own = self._spec.vocabulary_size, (beam.row or 0 for beam in group.beams)
                group.choose({row: self._logits.read((size,), row * size) for row in own})

    def _encode(self, sources: dict[int, list[int]]) -> None:
        """Encode each sentence, and write its keys and values to its row of the cross cache."""
        pad, waiting = self._device.pad_rows, sorted(sources, key=lambda row: -len(sources[row]))
        while waiting:
            longest = max(len(sources[waiting[0]]), self._device.batching.min_source_tokens)
            length = self._device.bucket(longest)
            count = self._encoded_together(length)
            rows, waiting = waiting[:count], waiting[count:]
            tokens = [sources[row] + [0] * (length - len(sources[row])) for row in rows]
            feeds = {
                "source": pad(np.array(tokens)),
                "lengths": pad(np.array([len(sources[row]) for row in rows])),
                "positions": np.arange(length),
                "first_lines": pad(self._cross_cache.first_lines(rows, length)),
                "line_offsets": self._cross_cache.line_offsets,
            }
            finite(self._runner.run_cached("encode", None, feeds, self._encode_state))

    def _encoded_together(self, length: int) -> int:
        """Count the sentences in one run; a long one has few others padded to its length."""
        return _bucket_below(
            min(self._device.batching.max_batch_size, max(ENCODED_TOKENS // length, 1))
        )

    def _step(self, tokens: list[int], positions: list[int], lengths: list[int]) -> Arrays:
        """Leave the first rows' logits on the device, and return each row's likeliest token."""
        columns = self._device.pad_rows(np.array([tokens, positions, lengths]).T).T
        feeds = {"tokens": columns[0, :, None], "positions": columns[1], "lengths": columns[2]}
        return self._runner.run_cached("step", columns.shape[1], feeds, self._step_state)

    def _rank(self, rows: int) -> tuple[list[list[int]], list[list[float]]]:
        outputs = self._runner.run_cached("rank", self._device.bucket(rows), {}, self._logits_state)
        return outputs["tokens"].tolist(), outputs["scores"].tolist()

    def _best_scores(self, rows: int) -> list[list[float]]:
        """Return each row's scores, of which the first is its best token's."""
        graph = "confidence" if self._runner.has("confidence") else "rank"  # interface 1 lacks it
        outputs = self._runner.run_cached(graph, self._device.bucket(rows), {}, self._logits_state)
        return list(outputs["scores"].tolist())

    def _encode_state(self, _: None) -> State:
        return {"table": self._cross_cache.table}

    def _logits_state(self, rows: int) -> State:
        return {"logits": self._logits.view((rows, self._spec.vocabulary_size))}

    def _step_state(self, rows: int) -> State:
        caches = {**self._self_cache.views("past", rows), **self._cross_cache.views("memory", rows)}
        return {**caches, **self._logits_state(rows)}
