"""Puts the FastAPI application together."""

from collections.abc import Sequence
from importlib.metadata import version

from fastapi import FastAPI, params
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.types import Lifespan

from regard.service.routes import inference_protocol, operations, pages, pictures, texts
from regard.service.state import Service
from regard.service.web.disconnects import CancelOnDisconnectMiddleware
from regard.service.web.errors import HANDLED, handle_error
from regard.service.web.lingering import LingerMiddleware
from regard.service.web.openapi import ANY_FAILURE, complete_openapi
from regard.service.web.queries import LongQueryMiddleware
from regard.service.web.requests import RequestContextMiddleware
from regard.service.web.root_path import RootPathMiddleware


def build_app(
    service: Service,
    lifespan: Lifespan[FastAPI] | None = None,
    dependencies: Sequence[params.Depends] = (),
) -> FastAPI:
    settings = service.settings
    app = FastAPI(
        title="regard",
        version=version("regard"),
        summary="Classify pictures, translate text, and see what the model looked at.",
        lifespan=lifespan,
        dependencies=dependencies,
        middleware=[
            Middleware(LingerMiddleware),
            Middleware(RequestContextMiddleware, service),
            Middleware(LongQueryMiddleware),
            Middleware(CancelOnDisconnectMiddleware),
        ],
        exception_handlers=dict.fromkeys(HANDLED, handle_error),
        responses=ANY_FAILURE,
        generate_unique_id_function=lambda route: route.name,
        # The stock documentation pages would load scripts from another host.
        docs_url=None,
        redoc_url=None,
        # Its own traces would carry query strings to whichever collector the environment names.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = service
    for routes in (pictures, texts, inference_protocol, operations, pages):
        app.include_router(routes.router)
    complete_openapi(app, service.keys.required)
    if settings.root_path:
        app.add_middleware(RootPathMiddleware, settings.root_path)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["Regard-Model", "Retry-After", "Server-Timing", "X-Request-Id"],
        )
    return app
