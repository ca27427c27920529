import asyncio
import time

import pytest

from regard.errors import WaitError
from regard.runtime.scheduling.work_queue import InferenceRequest, WorkQueue

pytestmark = pytest.mark.anyio


async def place(queue, *requests):
    tasks = [asyncio.create_task(queue.run(request)) for request in requests]
    await asyncio.sleep(0)
    return tasks


def taken(queue, free_slots):
    return [job.item for job in queue.take(free_slots, wait=False)]


async def test_callers_take_turns_however_many_requests_they_place():
    queue = WorkQueue()
    await place(
        queue,
        InferenceRequest("aa", caller=1),
        InferenceRequest("bb", caller=1),
        InferenceRequest("cc", caller=2),
    )
    assert "".join(taken(queue, 6)) == "aaccbb"


@pytest.mark.parametrize(("others", "turn"), [(1, 2), (3, 4), (50, 8)])
async def test_a_turn_is_longer_in_a_longer_queue(others, turn):
    queue = WorkQueue()
    await place(
        queue, InferenceRequest("a" * 99), *(InferenceRequest("b", caller=n) for n in range(others))
    )
    assert "".join(taken(queue, turn + others + 1)) == "a" * turn + "b" * others + "a"


async def test_a_follow_up_does_not_wait_again():
    queue = WorkQueue()
    await place(
        queue, InferenceRequest("a", caller=1), InferenceRequest("b", caller=2, follows_up=True)
    )
    assert taken(queue, 2) == ["b", "a"]


async def test_nothing_overtakes_a_job_that_needs_more_slots():
    queue = WorkQueue()
    await place(
        queue,
        InferenceRequest(["wide"], slots_each=4, caller=1),
        InferenceRequest(["narrow"], caller=2),
    )
    assert taken(queue, 3) == []
    assert taken(queue, 5) == ["wide", "narrow"]


async def test_a_cancelled_request_leaves_the_queue():
    queue = WorkQueue()
    first, _ = await place(queue, InferenceRequest("aa"), InferenceRequest("b"))
    first.cancel()
    assert taken(queue, 9) == ["b"]
    assert not queue.has_work()


async def test_a_deadline_ends_only_work_that_has_not_begun():
    queue, now = WorkQueue(), time.monotonic()
    begun, late = await place(
        queue, InferenceRequest("a", deadline=now + 0.1), InferenceRequest("b", deadline=now + 0.1)
    )
    [job] = queue.take(1, wait=False)
    with pytest.raises(WaitError):
        await late
    job.finish("done")
    assert (await begun).outputs == ["done"]
    assert taken(queue, 9) == []


async def test_a_callers_small_request_passes_its_own_large_one():
    queue = WorkQueue()
    requests = (
        InferenceRequest(range(10), caller="same"),
        InferenceRequest(["retry"], caller="same"),
    )
    waiting = [asyncio.create_task(queue.run(request)) for request in requests]
    await asyncio.sleep(0)
    assert [job.item for job in queue.take(3, wait=False)] == ["retry", 0, 1]
    for task in waiting:
        task.cancel()
