"""Decodes large pictures on threads of their own, so that small ones never wait behind them."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Executor
from typing import TypeVar

from regard.runtime.devices.host_memory import return_free_memory
from regard.runtime.scheduling.cancellation import call_while_wanted
from regard.runtime.scheduling.context import RequestContext, unique_number
from regard.runtime.scheduling.pixel_budget import DECODING_PIXELS, PixelBudget, PixelClaim

Result = TypeVar("Result")


async def decode_large(
    decode: Callable[[], Result],
    pixels: int,
    budget: PixelBudget,
    threads: Executor,
    context: RequestContext,
) -> Result:
    """Call `decode` on one of the threads, once the budget has room for its pixels."""
    claim = PixelClaim(unique_number(), pixels, context.caller, context.claim_deadline())
    queued_at, wanted = time.monotonic(), True

    def work() -> Result:
        if pixels > DECODING_PIXELS // 2:  # such a picture sets the process's peak
            return_free_memory()
        return call_while_wanted(decode, lambda: wanted)

    try:
        await budget.acquire(claim)
        decoding = threads.submit(work)
    except BaseException:
        budget.release(claim)
        raise
    # A thread outlives a caller that leaves, and its pixels count until it ends.
    decoding.add_done_callback(lambda _: budget.release(claim))
    begun_at = time.monotonic()
    context.record("queue", queued_at, begun_at)
    try:
        return await asyncio.wrap_future(decoding)
    finally:
        wanted = False
        context.record("prepare", begun_at, time.monotonic())
