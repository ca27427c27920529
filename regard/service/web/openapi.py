"""Adds to FastAPI's OpenAPI document the errors, and the bodies that dependencies read."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI
from pydantic import TypeAdapter

from regard.service.wire.schemas import Failure

Responses = dict[int | str, dict[str, Any]]


def _failures(descriptions: Mapping[int | str, str]) -> Responses:
    return {key: {"model": Failure, "description": text} for key, text in descriptions.items()}


ANY_FAILURE = _failures({"default": "The request failed; `error` names the cause."})
NOT_READY = _failures({503: "The models are loading, or one can no longer serve."})
UNKNOWN_MODEL = _failures({404: "No model has this name or version."})
INFERENCE_FAILURES = (
    NOT_READY
    | UNKNOWN_MODEL
    | _failures(
        {
            400: "The request is malformed, or asks for something that is not served.",
            401: "The key is missing.",
            403: "The key is wrong.",
            408: "The request came too slowly.",
            413: "The request is past a limit.",
            429: "The server is overloaded; see `Retry-After`.",
            500: "The model failed.",
            504: "The request waited too long for its turn.",
        }
    )
)


def request_body(forms: Mapping[str, Any]) -> dict[str, Any]:
    """Make a route's `openapi_extra`, given the type of its body for each media type."""
    template = "#/components/schemas/{model}"
    content = {
        media_type: {"schema": TypeAdapter(kind).json_schema(ref_template=template)}
        for media_type, kind in forms.items()
    }
    return {"requestBody": {"required": True, "content": content}}


def complete_openapi(app: FastAPI, key_required: bool) -> None:
    """Have the document name its bodies' models, and say whether the key is optional."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        if not app.openapi_schema:
            document = generate()
            operations = [x for methods in document["paths"].values() for x in methods.values()]
            for operation in operations:
                for form in operation.get("requestBody", {}).get("content", {}).values():
                    form["schema"] = _refer(form["schema"], document["components"]["schemas"])
                if "security" in operation and not key_required:
                    operation["security"].append({})
        return generate()

    app.openapi = openapi  # type: ignore[method-assign]


def _refer(schema: dict[str, Any], components: dict[str, Any]) -> dict[str, Any]:
    """Move a model's schema to the components, with those that it uses."""
    own = dict(schema)
    components.update(own.pop("$defs", {}))
    if "title" not in own:
        return own
    components[own["title"]] = own
    return {"$ref": f"#/components/schemas/{own['title']}"}
