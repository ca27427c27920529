"""The application for a program that has a server of its own."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any

from fastapi import FastAPI, params

from regard.runtime.devices.device import find_device
from regard.service.app import build_app
from regard.service.core.counters import SharedCounters
from regard.service.core.manager import ModelManager
from regard.service.state import Service
from regard.settings import ServerSettings


def create_app(
    *models: str | Path, dependencies: Sequence[params.Depends] = (), **options: Any
) -> FastAPI:
    """Make the application. Its lifespan loads the models, and frees them at the end.

    `dependencies` run before each route reads its body, and `options` are `ServerSettings`'.
    """
    if models:
        options["models"] = list(map(str, models))
    settings = ServerSettings(**options)
    service = Service(settings, SharedCounters())

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        device = find_device(settings.device, settings.threads)
        manager = await asyncio.to_thread(ModelManager, settings, device)
        manager.serve_in(service.registry)
        async with manager.running():
            yield
        if service.tracer:
            await asyncio.to_thread(service.tracer.close)

    return build_app(service, lifespan, dependencies)
