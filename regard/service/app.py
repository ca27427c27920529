"""Puts the routes and what surrounds them together."""

from importlib.metadata import version

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from regard.service import failures
from regard.service.context import Context
from regard.service.routes import inference, operations, pictures, playground, texts
from regard.service.traffic.gate import Gate


def create_app(context: Context) -> ASGIApp:
    app = FastAPI(
        title="regard",
        version=version("regard"),
        summary="Classify pictures, translate text, and see what the model looked at.",
        responses=failures.DOCUMENTED,
        exception_handlers=dict.fromkeys((HTTPException, Exception), failures.leave_to_gate),
        # The stock documentation pages would load scripts from another host.
        docs_url=None,
        redoc_url=None,
        # Traces would carry query strings to whichever collector the environment names.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    routers = [each.router for each in (pictures, texts, inference, operations, playground)]
    for router in routers:
        app.include_router(router)
    gate = Gate(app, context, [route for router in routers for route in router.routes])
    if not (origins := context.settings.cors_origins):
        return gate
    return CORSMiddleware(
        gate,
        allow_origins=origins,
        allow_methods=["GET", "POST"],
        allow_headers=["*"],
        expose_headers=["Regard-Model", "Retry-After", "Server-Timing", "X-Request-Id"],
    )
