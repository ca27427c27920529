"""The dependencies that give a route the service, the request's context and `infer`."""

from functools import partial
from typing import Annotated, Protocol

from fastapi import Depends, Request

from regard.runtime.scheduling.context import RequestContext
from regard.service.core.requests import Answer, PictureRequest, TextRequest
from regard.service.state import Service

# The key under which a request's scope holds its context.
CONTEXT = "regard.context"


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def context_of(request: Request) -> RequestContext:
    context: RequestContext = request.scope[CONTEXT]
    return context


class BoundInfer(Protocol):
    async def __call__(self, request: PictureRequest[Answer] | TextRequest[Answer]) -> Answer: ...


# These are coroutines because FastAPI would hand a plain function to a thread.
async def _service(request: Request) -> Service:
    return service_of(request)


async def _context(request: Request) -> RequestContext:
    return context_of(request)


async def _infer(request: Request) -> BoundInfer:
    return partial(service_of(request).inference.infer, context=context_of(request))


CurrentService = Annotated[Service, Depends(_service)]
CurrentContext = Annotated[RequestContext, Depends(_context)]
Infer = Annotated[BoundInfer, Depends(_infer)]
