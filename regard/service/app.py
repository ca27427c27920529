"""Puts the routes and what surrounds them together."""

from importlib.metadata import version

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from regard.service import failures
from regard.service.context import Context
from regard.service.routes import inference, operations, pictures, playground, texts
from regard.service.traffic.gate import Gate


def create_app(context: Context) -> FastAPI:
    app = FastAPI(
        title="regard",
        version=version("regard"),
        summary="Classify pictures, translate text, and see what the model looked at.",
        responses=failures.DOCUMENTED,
        exception_handlers={HTTPException: failures.handle},
        # The stock documentation pages would load scripts from another host.
        docs_url=None,
        redoc_url=None,
        # Traces would carry query strings to whichever collector the environment names.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.context = context
    routers = [each.router for each in (pictures, texts, inference, operations, playground)]
    for router in routers:
        app.include_router(router)
    app.add_middleware(Gate, context, [route for router in routers for route in router.routes])
    if origins := context.settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["Regard-Model", "Retry-After", "Server-Timing", "X-Request-Id"],
        )
    return app
