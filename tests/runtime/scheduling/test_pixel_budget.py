import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from regard.runtime.scheduling.context import RequestContext
from regard.runtime.scheduling.pixel_budget import DECODING_PIXELS, LocalPixelBudget, PixelClaim
from regard.runtime.vision.large import decode_large

pytestmark = pytest.mark.anyio


async def are_done(*tasks):
    await asyncio.wait(tasks, timeout=0.1)
    return [task.done() for task in tasks]


async def test_pictures_wait_for_room_and_none_overtakes():
    budget = LocalPixelBudget()
    sizes = DECODING_PIXELS // 2, 2 * DECODING_PIXELS, 1
    half, huge, small = claims = [PixelClaim(n, size, n, None) for n, size in enumerate(sizes)]
    tasks = [asyncio.create_task(budget.acquire(each)) for each in claims]
    assert await are_done(*tasks) == [True, False, False]
    budget.release(half)
    assert await are_done(*tasks) == [True, True, False]
    budget.release(huge)
    await tasks[2]
    budget.release(small)


async def test_an_abandoned_picture_counts_until_its_thread_ends():
    budget, began, may_end = LocalPixelBudget(), threading.Event(), threading.Event()
    with ThreadPoolExecutor(2) as threads:

        def start(decode):
            work = decode_large(decode, DECODING_PIXELS, budget, threads, RequestContext())
            return asyncio.create_task(work)

        abandoned = start(lambda: began.set() or may_end.wait(20))
        await asyncio.to_thread(began.wait, 20)
        never_begun, following = start(lambda: 1 / 0), start(lambda: "decoded")
        await asyncio.sleep(0)
        abandoned.cancel()
        never_begun.cancel()
        assert await are_done(abandoned, following) == [True, False]
        may_end.set()
        assert await following == "decoded"
