"""What every route needs: the server's state, admission and a way to answer."""

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic_core import to_json

from regard.runtime.model import Model
from regard.service.registry import Registry
from regard.service.traffic.admission import Admission
from regard.service.traffic.keys import Keys
from regard.service.traffic.metrics import Metrics
from regard.service.traffic.tally import Tally
from regard.service.traffic.visit import Visit
from regard.settings import ServerSettings

# Keys in a request's scope.
CONTEXT, VISIT = "regard.context", "regard.visit"
# In the tally: how many workers have their models.
READY = "/ready"

Kind = TypeVar("Kind", bound=Model)


@dataclass
class Context:
    settings: ServerSettings
    tally: Tally
    registry: Registry
    keys: Keys
    admission: Admission
    metrics: Metrics
    draining: bool = False


class PlainRoute(APIRoute):
    """Its function takes the request and returns the response, with nothing solved in between."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


def context_of(request: Request) -> Context:
    context: Context = request.scope[CONTEXT]
    return context


def visit_of(request: Request) -> Visit:
    visit: Visit = request.scope[VISIT]
    return visit


def admitted(request: Request, model: Kind, texts: Sequence[str] = ()) -> Kind:
    """Take a place in the model's queue, until the request has been answered."""
    context_of(request).admission.queue(visit_of(request), model, sum(map(len, texts)))
    return model


def answer(content: Any, status: int = 200) -> Response:
    """JSON straight from dataclasses, without FastAPI's second pass over them."""
    return Response(to_json(content, by_alias=True), status, media_type="application/json")
