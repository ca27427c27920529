"""The models that one process gives requests to. The repository tells it when they change."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Self

from regard.errors import NotReadyError, UnknownModelError
from regard.runtime.backend import Backend, BackendStatus
from regard.runtime.loading import make_model
from regard.runtime.model import Model
from regard.runtime.translation.translator import Translator
from regard.service.core.counters import READY_WORKERS, SharedCounters
from regard.service.core.messages import (
    ActivateModels,
    Deployment,
    LoadModel,
    RegistryMessage,
    ReloadCounts,
    UnloadModel,
)
from regard.settings import ModelSettings

LOADING = "The models are still loading; try again shortly."


class ServedModel:
    """A model is not freed while a request is inside its `with` block."""

    def __init__(self, deployment: Deployment, model: Model) -> None:
        self.deployment, self.model = deployment, model
        self._users = 0
        self._unused = asyncio.Event()

    def __enter__(self) -> Self:
        self._users += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._users -= 1
        if not self._users:
            self._unused.set()

    async def close_when_unused(self) -> None:
        while self._users:
            self._unused.clear()
            await self._unused.wait()
        await asyncio.to_thread(self.model.close)


class Registry:
    def __init__(
        self,
        settings: ModelSettings,
        counters: SharedCounters,
        on_activate: Callable[[Deployment], None],
    ) -> None:
        self.reloads = ReloadCounts()
        self._settings, self._counters, self._on_activate = settings, counters, on_activate
        self._loaded: dict[int, ServedModel] = {}
        self._active: dict[str, ServedModel] = {}

    @property
    def is_ready(self) -> bool:
        return bool(self._active)

    async def handle(
        self, message: RegistryMessage, backend_of: Callable[[Deployment], Backend]
    ) -> None:
        match message:
            case LoadModel(deployment):
                parts = deployment.name, deployment.bundle, self._settings, backend_of(deployment)
                model = await asyncio.to_thread(make_model, *parts)
                self._loaded[deployment.id] = ServedModel(deployment, model)
            case ActivateModels(model_ids, reloads):
                self._activate([self._loaded[each] for each in model_ids])
                self.reloads = reloads
            case UnloadModel(model_id):
                if served := self._loaded.pop(model_id, None):
                    await served.close_when_unused()

    def active(self) -> list[ServedModel]:
        if not self._active:
            raise NotReadyError(LOADING)
        return list(self._active.values())

    def find(self, name: str) -> ServedModel | None:
        return self._active.get(name)

    def named(self, name: str, version: str | None = None) -> ServedModel:
        if not (served := self.find(name)):
            known = ", ".join(each.model.name for each in self.active())
            raise UnknownModelError(f"No model is called {name[:80]!r}; the models are {known}.")
        if version not in (None, served.model.version):
            raise UnknownModelError(f"The version of {name} is {served.model.version}.")
        return served

    def translators(self) -> list[Translator]:
        return [each.model for each in self.active() if isinstance(each.model, Translator)]

    async def statuses(self) -> dict[ServedModel, BackendStatus]:
        with contextlib.ExitStack() as stack:
            in_use = [stack.enter_context(each) for each in self._active.values()]
            return {each: await each.model.backend.status() for each in in_use}

    def _activate(self, models: list[ServedModel]) -> None:
        was_ready = self.is_ready
        self._active = {each.model.name: each for each in models}
        for each in models:
            self._on_activate(each.deployment)
        if self.is_ready != was_ready:
            self._counters.add(READY_WORKERS, -1 if was_ready else 1)
