"""What every route needs: the server's state, the key check, admission and a way to answer."""

import hashlib
import hmac
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic_core import to_json

from regard.runtime.model import Model
from regard.service.registry import Registry
from regard.service.traffic.admission import Admission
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


def check_key(request: Request, field: object) -> None:
    """The key comes as a bearer token, or as the request's `api_key` field."""
    if (key := context_of(request).settings.api_key) is None:
        return
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    bearer = token.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
    offered = [each for each in (bearer, str(field or "").encode()) if each]
    if not offered:
        message = "A key is required: send it as Authorization: Bearer, or as api_key."
        raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
    # Digests are of one length, so that the time taken does not tell the key's.
    wanted = hashlib.sha256(key.get_secret_value().encode()).digest()
    if not any(hmac.compare_digest(hashlib.sha256(each).digest(), wanted) for each in offered):
        raise HTTPException(403, "The key is wrong.")


def answer(content: Any, status: int = 200) -> Response:
    """JSON straight from dataclasses, without FastAPI's second pass over them."""
    return Response(to_json(content, by_alias=True), status, media_type="application/json")
