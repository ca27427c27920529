"""Puts the routes and the error handlers together."""

from importlib.metadata import version

from fastapi import FastAPI

from regard.service import failures
from regard.service.context import Context
from regard.service.registry import Registry
from regard.service.routes import operations, pictures, playground, texts
from regard.settings import ServerSettings


def create_app(registry: Registry, settings: ServerSettings) -> FastAPI:
    app = FastAPI(
        title="regard",
        version=version("regard"),
        summary="Classify pictures, translate text, and see what the model looked at.",
        responses=failures.DOCUMENTED,
        # The stock documentation pages would load scripts from another host.
        docs_url=None,
        redoc_url=None,
    )
    app.state.context = Context(registry, settings)
    for routes in (pictures, texts, operations, playground):
        app.include_router(routes.router)
    failures.install(app)
    return app
