"""The life of a server's models: finds them, starts them, and reloads them when it is time."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from functools import partial

from regard import catalog
from regard.runtime.devices.device import Device
from regard.service.core.registry import Registry
from regard.service.core.repository import Repository
from regard.service.core.watching import POLL_S, Watcher
from regard.settings import ServerSettings

TICK_S = 0.1


class ModelManager:
    def __init__(self, settings: ServerSettings, device: Device) -> None:
        """This exports any checkpoint that has no bundle yet, and so may take minutes."""
        locations = catalog.locate(settings.models)
        # Before the bundles are opened, so that no later change is missed.
        self._watcher = Watcher(locations) if settings.watch else None
        self.entries = catalog.open_entries(locations)
        self.repository = Repository(settings, device, locations)
        self._reload_wanted = False

    def serve_in(self, registry: Registry) -> None:
        """Give the models to a registry in this process."""
        backends = self.repository.backends
        handle = partial(registry.handle, backend_of=lambda deployment: backends[deployment.id])
        self.repository.subscribers.append(handle)

    def request_reload(self) -> None:
        """Reload soon. A signal handler may call this, even while the models are loading."""
        self._reload_wanted = True

    async def start(self) -> None:
        await self.repository.start(self.entries)

    async def keep_current(self) -> None:
        """Reload whenever that is asked for or the watcher sees a change, until cancelled."""
        polled_at = time.monotonic()
        while True:
            await asyncio.sleep(TICK_S)
            if self._watcher and time.monotonic() - polled_at >= POLL_S:
                if await asyncio.to_thread(self._watcher.poll):
                    self.request_reload()
                polled_at = time.monotonic()
            if self._reload_wanted:
                self._reload_wanted = False
                await self.repository.reload()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Serve the models for the length of a block, and then free them."""
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self.repository.close)
            await self.start()
            stack.callback(asyncio.create_task(self.keep_current()).cancel)
            yield
