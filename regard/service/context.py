"""What every route needs: the models, the settings, the key check and a way to answer."""

import hmac
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from fastapi import HTTPException, Request, Response
from pydantic_core import to_json

from regard.runtime.model import Model
from regard.service.registry import Registry
from regard.settings import ServerSettings


@dataclass(frozen=True)
class Context:
    registry: Registry
    settings: ServerSettings


def context_of(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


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
    if not any(hmac.compare_digest(each, key.get_secret_value().encode()) for each in offered):
        raise HTTPException(403, "The key is wrong.")


def answer(content: Any, model: Model | None = None, status: int = 200) -> Response:
    """JSON straight from dataclasses, without FastAPI's second pass over them."""
    headers = model_header(model) if model else None
    return Response(to_json(content, by_alias=True), status, headers, "application/json")


def model_header(model: Model) -> dict[str, str]:
    return {"Regard-Model": f"{quote(model.name)}@{model.version}"}
