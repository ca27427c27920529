"""A backend in another process: how a worker calls it, and how its owner answers."""

from collections.abc import Mapping
from typing import Any

from regard.runtime.backend import Backend, BackendInfo, BackendStatus
from regard.runtime.scheduling.pixel_budget import PixelBudget, PixelClaim, process_pixel_budget
from regard.runtime.scheduling.work_queue import InferenceRequest, InferenceResult
from regard.service.core.messages import (
    AcquirePixels,
    BackendMessage,
    GetStatus,
    Infer,
    RegistryMessage,
    ReleasePixels,
)
from regard.service.server.channel import Channel

ToOwner = Channel[BackendMessage, RegistryMessage]
ToWorker = Channel[RegistryMessage, BackendMessage]


class RemoteBackend:
    def __init__(self, channel: ToOwner, model_id: int, info: BackendInfo) -> None:
        self.info, self._channel, self._model_id = info, channel, model_id
        self.pixel_budget: PixelBudget = RemotePixelBudget(channel)

    async def run(self, request: InferenceRequest) -> InferenceResult:
        result: InferenceResult = await self._channel.call(Infer(self._model_id, request))
        return result

    async def status(self) -> BackendStatus:
        status: BackendStatus = await self._channel.call(GetStatus(self._model_id))
        return status

    def close(self) -> None:
        """The owner stops the backend, once every worker has let go of it."""


class RemotePixelBudget:
    """Workers decode large pictures themselves, within one budget that the owner keeps."""

    def __init__(self, channel: ToOwner) -> None:
        self._channel = channel

    async def acquire(self, claim: PixelClaim) -> None:
        await self._channel.call(AcquirePixels(claim))

    def release(self, claim: PixelClaim) -> None:
        self._channel.post(ReleasePixels(claim))


async def answer_worker(channel: ToWorker, backends: Mapping[int, Backend]) -> None:
    """Run one worker's messages on the backends, until that worker is gone."""
    budget, claims = process_pixel_budget(), set[PixelClaim]()

    async def handle(message: BackendMessage) -> Any:
        match message:
            case Infer(model_id, request):
                return await backends[model_id].run(request)
            case GetStatus(model_id):
                return await backends[model_id].status()
            case AcquirePixels(claim):
                claims.add(claim)
                await budget.acquire(claim)
            case ReleasePixels(claim):
                claims.discard(claim)
                budget.release(claim)
        return None

    await channel.listen(handle)
    for claim in claims:  # or the other workers could not finish their pictures
        budget.release(claim)
