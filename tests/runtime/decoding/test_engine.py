from dataclasses import replace

import numpy as np
import pytest
import torch

from regard.bundle import Bundle
from regard.runtime.decoding.engine import SentenceEngine
from regard.runtime.decoding.sequences import ScoringGroup, SequenceGroup
from regard.runtime.devices.device import Device
from regard.runtime.devices.graph_files import GraphFiles
from regard.runtime.devices.runner import Runner
from regard.runtime.devices.sessions import Sessions
from regard.runtime.devices.traits import CPU


def make_engine(bundles, precision, batched=False):
    spec = Bundle.open(bundles / "t5").manifest.spec
    sessions = Sessions(
        GraphFiles.unchecked(bundles / "t5", precision), Device("cpu", "test", 2, batched)
    )
    return SentenceEngine(Runner(sessions), spec), spec.generation


def decode(engine, groups, one_at_a_time):
    waiting, finished, step = list(groups), {}, 0
    while len(finished) < len(groups):
        idle = len(finished) + len(waiting) == len(groups)
        joins = waiting and waiting[0].width <= engine.free_slots and (idle or not one_at_a_time)
        finished.update(
            engine.advance([waiting.pop(0)] if joins else [], multi_threaded=step % 3 == 0)
        )
        step += 1
    return [finished[group][0].tokens for group in groups]


@pytest.mark.parametrize(
    ("precision", "batched"), [("fp32", False), ("int8", False), ("fp32", True)]
)
def test_continuous_batching_equals_one_at_a_time(precision, batched, bundles):
    random = np.random.default_rng(0)
    sources = [random.integers(3, 128, random.integers(1, 60)).tolist() for _ in range(40)]
    shapes = [(int(random.choice([1, 1, 2, 4, 8])), int(random.integers(1, 30))) for _ in sources]

    def run(batched, one_at_a_time):
        engine, generation = make_engine(bundles, precision, batched)
        groups = [
            SequenceGroup(s, *shape, generation) for s, shape in zip(sources, shapes, strict=True)
        ]
        return decode(engine, groups, one_at_a_time)

    expected = run(batched=False, one_at_a_time=True)
    assert any(output[-1] == 1 and len(output) > 2 for output in expected)
    assert run(batched, one_at_a_time=False) == expected


def test_trimming_the_cache_changes_no_translation(bundles, monkeypatch):
    def run():
        engine, generation = make_engine(bundles, "int8")
        sources = [[3 + n * 7 % 120 for n in range(length)] for length in (250, 140, 129, 9)]
        groups = [SequenceGroup(source, 2, 200, generation) for source in sources]
        return decode(engine, groups, one_at_a_time=False)

    expected = run()
    monkeypatch.setattr("regard.runtime.decoding.engine.STEPS_PER_TRIM", 1)
    monkeypatch.setattr("regard.runtime.decoding.cache.KEPT_TOKENS", 0)
    assert run() == expected


def test_dropping_a_search_frees_its_rows_and_changes_no_other(bundles, monkeypatch):
    monkeypatch.setattr(Device, "batching", replace(CPU.batching, decoder_rows=8))
    engine, generation = make_engine(bundles, "int8")
    [expected] = decode(engine, [SequenceGroup([5, 6, 7], 1, 20, generation)], one_at_a_time=True)
    dropped, kept = (
        SequenceGroup([9] * 9, 4, 20, generation),
        SequenceGroup([5, 6, 7], 1, 20, generation),
    )
    assert not engine.advance([dropped, kept], multi_threaded=True)
    assert engine.free_slots == 3
    engine.drop([dropped])
    assert engine.free_slots == 7
    while not (finished := engine.advance([], multi_threaded=True)):
        pass
    [(group, [found])] = finished
    assert (group, found.tokens) == (kept, expected)


def test_a_cpu_fills_its_rows_a_few_at_a_time(bundles):
    engine, generation = make_engine(bundles, "int8")
    endless, joined = generation.model_copy(update={"end_token": -1}), []
    while engine.free_slots:
        joined.append(engine.free_slots)
        engine.advance(
            [SequenceGroup([5], 1, 100, endless) for _ in range(engine.free_slots)],
            multi_threaded=False,
        )
    assert joined == [8] * 8


@pytest.mark.parametrize("width", [1, 3])
def test_a_confidence_is_the_mean_log_probability_of_its_tokens(bundles, width):
    engine, generation = make_engine(bundles, "fp32")

    def run(group):
        finished = engine.advance([group], multi_threaded=True)
        while not finished:
            finished = engine.advance([], multi_threaded=True)
        return group.results[0]

    source = [5, 6, 7]
    found = run(SequenceGroup(source, width, 9, generation, scored=True))
    inputs = {"sources": [source], "source_lengths": [3], "targets": [[0, *found.tokens[:-1]]]}
    [logits] = engine.score({name: np.array(each) for name, each in inputs.items()})
    steps = range(len(found.tokens))
    expected = torch.from_numpy(logits).log_softmax(1)[steps, found.tokens].mean().item()
    assert found.confidence == pytest.approx(expected, abs=1e-4)
    followed = run(ScoringGroup(source, found.tokens, generation))
    assert followed.confidence == pytest.approx(expected, abs=1e-4)
