import numpy as np
import pytest
import torch

from regard.bundle import Bundle
from regard.runtime.decoding.engine import SentenceEngine
from regard.runtime.decoding.search import Scoring, Search
from regard.runtime.devices.device import Device
from regard.runtime.devices.graph_files import GraphFiles
from regard.runtime.devices.runner import Runner
from regard.runtime.devices.sessions import Sessions


def make_engine(bundles, precision, batched=False):
    spec = Bundle.open(bundles / "t5").manifest.spec
    sessions = Sessions(
        GraphFiles.unchecked(bundles / "t5", precision), Device("cpu", "test", 2, batched)
    )
    return SentenceEngine(Runner(sessions), spec), spec.generation


def decode(engine, searches, one_at_a_time):
    waiting, finished, step = list(searches), {}, 0
    while len(finished) < len(searches):
        idle = len(finished) + len(waiting) == len(searches)
        joins = waiting and waiting[0].width <= engine.room and (idle or not one_at_a_time)
        finished.update(engine.advance([waiting.pop(0)] if joins else [], alone=step % 3 == 0))
        step += 1
    return [finished[search][0].tokens for search in searches]


@pytest.mark.parametrize(
    ("precision", "batched"), [("fp32", False), ("int8", False), ("fp32", True)]
)
def test_continuous_batching_equals_one_at_a_time(precision, batched, bundles):
    random = np.random.default_rng(0)
    sources = [random.integers(3, 128, random.integers(1, 60)).tolist() for _ in range(40)]
    shapes = [(int(random.choice([1, 1, 2, 4, 8])), int(random.integers(1, 30))) for _ in sources]

    def run(batched, one_at_a_time):
        engine, generation = make_engine(bundles, precision, batched)
        searches = [Search(s, *shape, generation) for s, shape in zip(sources, shapes, strict=True)]
        return decode(engine, searches, one_at_a_time)

    expected = run(batched=False, one_at_a_time=True)
    assert any(output[-1] == 1 and len(output) > 2 for output in expected)
    assert run(batched, one_at_a_time=False) == expected


def test_trimming_the_cache_changes_no_translation(bundles, monkeypatch):
    def run():
        engine, generation = make_engine(bundles, "int8")
        sources = [[3 + n * 7 % 120 for n in range(length)] for length in (250, 140, 129, 9)]
        searches = [Search(source, 2, 200, generation) for source in sources]
        return decode(engine, searches, one_at_a_time=False)

    expected = run()
    monkeypatch.setattr("regard.runtime.decoding.engine.STEPS_PER_TRIM", 1)
    monkeypatch.setattr("regard.runtime.decoding.cache.KEPT_TOKENS", 0)
    assert run() == expected


def test_dropping_a_search_frees_its_rows_and_changes_no_other(bundles, monkeypatch):
    monkeypatch.setattr("regard.runtime.decoding.engine.CPU_ROWS", 8)
    engine, generation = make_engine(bundles, "int8")
    [expected] = decode(engine, [Search([5, 6, 7], 1, 20, generation)], one_at_a_time=True)
    dropped, kept = Search([9] * 9, 4, 20, generation), Search([5, 6, 7], 1, 20, generation)
    assert not engine.advance([dropped, kept], alone=True)
    assert engine.room == 3
    engine.drop([dropped])
    assert engine.room == 7
    while not (finished := engine.advance([], alone=True)):
        pass
    [(search, [found])] = finished
    assert (search, found.tokens) == (kept, expected)


def test_a_cpu_fills_its_rows_a_few_at_a_time(bundles):
    engine, generation = make_engine(bundles, "int8")
    endless, joined = generation.model_copy(update={"end_token": -1}), []
    while engine.room:
        joined.append(engine.room)
        engine.advance([Search([5], 1, 100, endless) for _ in range(engine.room)], alone=False)
    assert joined == [8] * 8


@pytest.mark.parametrize("width", [1, 3])
def test_a_confidence_is_the_mean_log_probability_of_its_tokens(bundles, width):
    engine, generation = make_engine(bundles, "fp32")

    def run(search):
        finished = engine.advance([search], alone=True)
        while not finished:
            finished = engine.advance([], alone=True)
        return search.results[0]

    source = [5, 6, 7]
    found = run(Search(source, width, 9, generation, scored=True))
    inputs = {"sources": [source], "source_lengths": [3], "targets": [[0, *found.tokens[:-1]]]}
    [logits] = engine.score({name: np.array(each) for name, each in inputs.items()})
    steps = range(len(found.tokens))
    expected = torch.from_numpy(logits).log_softmax(1)[steps, found.tokens].mean().item()
    assert found.confidence == pytest.approx(expected, abs=1e-4)
    followed = run(Scoring(source, found.tokens, generation))
    assert followed.confidence == pytest.approx(expected, abs=1e-4)
