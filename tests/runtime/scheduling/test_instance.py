import asyncio
import threading

import pytest

from regard.errors import ModelError, NotReadyError
from regard.runtime.scheduling.instance import ModelInstance, UnbatchedTask
from regard.runtime.scheduling.work_queue import InferenceRequest, WorkQueue

pytestmark = pytest.mark.anyio


class Reciprocals:
    """Takes as many steps as a number is large. A zero breaks the step that it joins."""

    def __init__(self):
        self.left, self.sound = {}, True
        self.stepped, self.dropped = threading.Event(), threading.Event()

    @property
    def free_slots(self):
        return 4 - len(self.left)

    def advance(self, joining, multi_threaded):
        self.left = {n: steps - 1 for n, steps in self.left.items()} | {n: n for n in joining}
        results = {number: 1 / number for number in self.left}
        finished = [number for number, steps in self.left.items() if steps <= 1]
        self.left = {n: steps for n, steps in self.left.items() if steps > 1}
        self.stepped.set()
        return [(number, results[number]) for number in finished]

    def drop(self, items):
        self.left = {n: steps for n, steps in self.left.items() if n not in items}
        self.dropped.set()

    def clear(self):
        self.left = {}

    def check(self):
        assert self.sound


class Task(UnbatchedTask):
    def __init__(self, function):
        self.function = function

    def run(self, engine):
        return self.function(engine)


@pytest.fixture
def parts():
    queue, engine = WorkQueue(), Reciprocals()
    yield queue, engine, ModelInstance("test", queue, 2, lambda: engine, Reciprocals.check)
    queue.close()


async def run_together(queue, instance, *items):
    tasks = [asyncio.create_task(queue.run(InferenceRequest([item]))) for item in items]
    await asyncio.sleep(0)
    instance.start()
    return await asyncio.gather(*tasks, return_exceptions=True)


@pytest.mark.parametrize("poison", [0, Task(lambda _: 1 / 0)])
async def test_what_breaks_a_batch_fails_alone(parts, poison):
    queue, _, instance = parts
    four, failed, free_slots, two = await run_together(
        queue, instance, 4, poison, Task(lambda x: x.free_slots), 2
    )
    assert (four.outputs, free_slots.outputs, two.outputs) == ([0.25], [4], [0.5])
    assert isinstance(failed, ModelError)
    assert "division by zero" in str(failed)
    assert not instance.broken


async def test_an_engine_that_fails_its_check_after_a_fault_is_broken(parts):
    queue, engine, instance = parts
    engine.sound = False
    assert all(isinstance(each, ModelError) for each in await run_together(queue, instance, 2, 0))
    assert instance.broken
    with pytest.raises(ModelError, match="no longer be trusted"):
        await queue.run(InferenceRequest([1]))


async def test_abandoned_work_leaves_the_engine(parts):
    queue, engine, instance = parts
    instance.start()
    endless = asyncio.create_task(queue.run(InferenceRequest([10**12])))
    assert await asyncio.to_thread(engine.stepped.wait, 10)
    endless.cancel()
    assert await asyncio.to_thread(engine.dropped.wait, 10)
    assert engine.left == {}


async def test_a_closed_queue_finishes_its_work_and_takes_no_more(parts):
    queue, _, instance = parts
    accepted = asyncio.create_task(queue.run(InferenceRequest([1, 2, 4, 5, 8])))
    await asyncio.sleep(0)
    queue.close()
    instance.start()
    assert (await accepted).outputs == [1, 0.5, 0.25, 0.2, 0.125]
    with pytest.raises(NotReadyError):
        await queue.run(InferenceRequest([1]))


@pytest.mark.parametrize(("overdue", "largest"), [(False, 4), (True, 2)])
async def test_overdue_work_gets_a_smaller_batch(parts, monkeypatch, overdue, largest):
    monkeypatch.setattr("regard.runtime.scheduling.instance.OVERDUE_BATCH_SIZE", 2)
    queue, engine, instance = parts
    endless = [10**12 + n for n in range(4)]
    first = asyncio.create_task(queue.run(InferenceRequest(endless[:2], overdue=overdue)))
    await asyncio.sleep(0)
    instance.start()
    assert await asyncio.to_thread(engine.stepped.wait, 10)
    others = asyncio.create_task(queue.run(InferenceRequest(endless[2:])))
    await asyncio.sleep(0.2)
    assert max(instance.batch_sizes.copy()) == largest
    first.cancel()
    others.cancel()
