import asyncio
import time

import pytest

from regard.errors import WaitError
from regard.runtime.scheduling.work_queue import Order, WorkQueue

pytestmark = pytest.mark.anyio


async def place(queue, *orders):
    tasks = [asyncio.create_task(queue.run(order)) for order in orders]
    await asyncio.sleep(0)
    return tasks


def taken(queue, room):
    return [job.item for job in queue.take(room, wait=False)]


async def test_callers_take_turns_however_many_orders_they_place():
    queue = WorkQueue()
    await place(queue, Order("aa", caller=1), Order("bb", caller=1), Order("cc", caller=2))
    assert "".join(taken(queue, 6)) == "aaccbb"


@pytest.mark.parametrize(("others", "turn"), [(1, 2), (3, 4), (50, 8)])
async def test_a_turn_is_longer_in_a_longer_queue(others, turn):
    queue = WorkQueue()
    await place(queue, Order("a" * 99), *(Order("b", caller=n) for n in range(others)))
    assert "".join(taken(queue, turn + others + 1)) == "a" * turn + "b" * others + "a"


async def test_a_follow_up_does_not_wait_again():
    queue = WorkQueue()
    await place(queue, Order("a", caller=1), Order("b", caller=2, follows_up=True))
    assert taken(queue, 2) == ["b", "a"]


async def test_nothing_overtakes_a_job_that_needs_more_room():
    queue = WorkQueue()
    await place(queue, Order(["wide"], size=4, caller=1), Order(["narrow"], caller=2))
    assert taken(queue, 3) == []
    assert taken(queue, 5) == ["wide", "narrow"]


async def test_a_cancelled_order_leaves_the_queue():
    queue = WorkQueue()
    first, _ = await place(queue, Order("aa"), Order("b"))
    first.cancel()
    assert taken(queue, 9) == ["b"]
    assert not queue.has_work()


async def test_a_deadline_ends_only_work_that_has_not_begun():
    queue, now = WorkQueue(), time.monotonic()
    begun, late = await place(queue, Order("a", deadline=now + 0.1), Order("b", deadline=now + 0.1))
    [job] = queue.take(1, wait=False)
    with pytest.raises(WaitError):
        await late
    job.finish("done")
    assert (await begun).results == ["done"]
    assert taken(queue, 9) == []


async def test_a_callers_small_order_passes_its_own_large_one():
    queue = WorkQueue()
    orders = Order(range(10), caller="same"), Order(["retry"], caller="same")
    waiting = [asyncio.create_task(queue.run(order)) for order in orders]
    await asyncio.sleep(0)
    assert [job.item for job in queue.take(3, wait=False)] == ["retry", 0, 1]
    for task in waiting:
        task.cancel()
