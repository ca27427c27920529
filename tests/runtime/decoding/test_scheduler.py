from hypothesis import given
from hypothesis import strategies as st

from regard.manifest import Generation
from regard.runtime.decoding.scheduler import Scheduler
from regard.runtime.decoding.sequences import CANDIDATES, SequenceGroup

GENERATION = Generation(start_token=0, end_token=1)
ROWS = 12


@given(st.lists(st.integers(1, 4), min_size=1, max_size=12), st.randoms(use_true_random=True))
def test_each_beam_finds_its_own_history_in_its_row(widths, random):
    waiting = [SequenceGroup([n] * (n + 1), width, 9, GENERATION) for n, width in enumerate(widths)]
    scheduler, past, memory = Scheduler(ROWS), {}, {}
    while waiting or scheduler.groups:
        fits = waiting and waiting[0].width <= scheduler.free_slots
        plan = scheduler.plan([waiting.pop(0)] if fits else [])
        for cache, moves in (
            (past, plan.self_attention_moves),
            (memory, plan.cross_attention_moves),
        ):
            for source, target, length in moves:
                cache[target] = cache[source][:length]
        memory |= {row: group.source for row, group in plan.to_encode.items()}
        assert len(plan.beams) <= ROWS
        for row, beam in enumerate(plan.beams):
            past[row] = past.get(row, [])[: len(beam.tokens) - 1] + beam.tokens[-1:]
            assert (past[row], memory[row]) == (beam.tokens, beam.group.source)

        tokens = [random.sample(range(1, 20), CANDIDATES) for _ in plan.beams]
        scores = [sorted((-random.random() for _ in row), reverse=True) for row in tokens]
        for group in scheduler.groups:
            group.branch(tokens, scores)
        scheduler.retire()


def test_a_newcomer_takes_a_free_row_and_nothing_is_copied():
    first, second, third = (SequenceGroup([5], 1, 9, GENERATION) for _ in range(3))
    scheduler = Scheduler(ROWS)
    scheduler.plan([first, second])
    first.extend(GENERATION.end_token)
    second.extend(7)
    assert scheduler.retire() == [first]
    plan = scheduler.plan([third])
    assert (plan.to_encode, plan.self_attention_moves, plan.cross_attention_moves) == (
        {0: third},
        [],
        [],
    )
