"""Runs the models' backends, and keeps them in step with the bundles on disk."""

import asyncio
import gc
import itertools
import logging
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from regard.bundle import Bundle, has_manifest
from regard.catalog import Entry, Location, warn_left_out
from regard.errors import InputError, RegardError
from regard.runtime.backend import Backend
from regard.runtime.devices.device import Device
from regard.runtime.devices.host_memory import return_free_memory
from regard.runtime.precision import start_backend
from regard.service.core.counters import QUEUE_DEPTHS
from regard.service.core.messages import (
    ActivateModels,
    Deployment,
    LoadModel,
    RegistryMessage,
    ReloadCounts,
    UnloadModel,
)
from regard.settings import ServerSettings

logger = logging.getLogger(__name__)

Subscriber = Callable[[RegistryMessage], Awaitable[None]]


class Repository:
    def __init__(
        self, settings: ServerSettings, device: Device, locations: Sequence[Location]
    ) -> None:
        self.subscribers: list[Subscriber] = []
        """The way to each process's registry."""
        self.backends: dict[int, Backend] = {}
        self._settings, self._device, self._locations = settings, device, locations
        self._ids, self._reloads = itertools.count(), ReloadCounts()
        self._running: dict[int, Deployment] = {}
        self._active: dict[str, Deployment] = {}
        self._location_of: dict[str, Location] = {}
        self._unloading: set[asyncio.Task[None]] = set()

    async def start(self, entries: Sequence[Entry]) -> None:
        """Load the first models. None serves until all are up, and any failure is an error."""
        for entry in entries:
            self._active[entry.name] = await self._load(entry.name, entry.bundle, entry.rank)
            self._location_of[entry.name] = self._locations[entry.rank]
        await self._publish()

    async def reload(self) -> None:
        """Replace, add and remove models. Whatever goes wrong leaves the old one serving."""
        for location in self._locations:
            try:
                folders = await asyncio.to_thread(location.list_models)
            except (RegardError, OSError) as error:
                self._report_failure(location.name, error)
            else:
                await self._follow(location, folders)
        await self._publish()
        await asyncio.to_thread(_free_memory)  # of the models that failed

    async def close(self) -> None:
        self._active = {}
        await self._publish()
        await asyncio.gather(*self._unloading)
        for deployment in list(self._running.values()):
            await self._unload(deployment)

    async def _follow(self, location: Location, folders: dict[str, Path]) -> None:
        for name, folder in folders.items():
            try:
                await self._update(name, folder, location)
            except Exception as error:
                self._report_failure(name, error)
        served = [name for name, own in self._location_of.items() if own is location]
        gone = [name for name in served if name not in folders]
        if gone != served:  # or the folder is as good as empty
            for name in gone:
                await self._remove(name)

    async def _update(self, name: str, folder: Path, location: Location) -> None:
        old = self._active.get(name)
        if not old and not has_manifest(folder):
            warn_left_out(folder)
            return
        if self._location_of.get(name, location) is not location:
            raise InputError(f"Two models are called {name}; rename {folder}.")
        bundle = await asyncio.to_thread(Bundle.open, folder)
        if old and old.bundle.version == bundle.version and await self._is_sound(old):
            return
        self._active[name] = await self._load(name, bundle, rank=None)
        self._location_of[name] = location
        self._reloads[name, "loaded"] += 1
        await self._publish()
        logger.info("%s serves version %s", name, bundle.version)
        if old:
            self._retire(old)

    async def _is_sound(self, deployment: Deployment) -> bool:
        return not (await self.backends[deployment.id].status()).fault

    async def _remove(self, name: str) -> None:
        old = self._active.pop(name)
        del self._location_of[name]
        self._reloads[name, "removed"] += 1
        await self._publish()
        logger.info("%s is no longer served", name)
        self._retire(old)

    async def _load(self, name: str, bundle: Bundle, rank: int | None) -> Deployment:
        """Start a backend, and have every registry ready for it. With no rank it comes last."""
        model_id, counter = next(self._ids), self._depth_counter(name)
        if rank is None:
            rank = len(self._locations) + model_id
        # Where bundles are watched they are meant to change, perhaps by a copy over their files.
        arguments = name, bundle, self._settings, self._device, self._settings.watch
        backend = self.backends[model_id] = await asyncio.to_thread(start_backend, *arguments)
        deployment = Deployment(model_id, name, bundle, backend.info, rank, counter)
        self._running[model_id] = deployment
        try:
            await self._tell_all(LoadModel(deployment))
        except Exception:
            await self._unload(deployment)
            raise
        return deployment

    def _retire(self, deployment: Deployment) -> None:
        """Unload it in the background, since a long request must not hold up the next reload."""
        task = asyncio.create_task(self._unload(deployment))
        self._unloading.add(task)
        task.add_done_callback(self._unloading.discard)

    async def _unload(self, deployment: Deployment) -> None:
        message = UnloadModel(deployment.id)
        # A worker that is gone has no requests left.
        await asyncio.gather(*(tell(message) for tell in self.subscribers), return_exceptions=True)
        del self._running[deployment.id]
        await asyncio.to_thread(self.backends.pop(deployment.id).close)
        await asyncio.to_thread(_free_memory)

    async def _publish(self) -> None:
        model_ids = [each.id for each in self._active.values()]
        await self._tell_all(ActivateModels(model_ids, self._reloads.copy()))

    async def _tell_all(self, message: RegistryMessage) -> None:
        """Wait for every registry, even if one fails, so that none is left in mid-change."""
        calls = (tell(message) for tell in self.subscribers)
        for outcome in await asyncio.gather(*calls, return_exceptions=True):
            if outcome:
                raise outcome

    def _depth_counter(self, name: str) -> int:
        taken = {each.name: each.depth_counter for each in self._running.values()}
        if name in taken:
            return taken[name]
        if free := set(QUEUE_DEPTHS) - set(taken.values()):
            return min(free)
        raise InputError(f"A server holds at most {len(QUEUE_DEPTHS)} models.")

    def _report_failure(self, name: str, error: Exception) -> None:
        self._reloads[name, "failed"] += 1
        if isinstance(error, RegardError | OSError):
            logger.error("%s was not reloaded: %s", name, str(error))
        else:
            logger.error("%s was not reloaded", name, exc_info=error)


def _free_memory() -> None:
    gc.collect()  # a server makes so little garbage that a full collection may never come
    return_free_memory()
