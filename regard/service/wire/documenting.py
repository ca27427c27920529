"""Describes, for the OpenAPI document, what the routes read by themselves."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel


def query_parameters(fields: type[BaseModel]) -> dict[str, Any]:
    properties = _schema(fields)["properties"]
    return {"parameters": [{"name": k, "in": "query", "schema": v} for k, v in properties.items()]}


def path_parameters(names: Sequence[str]) -> dict[str, Any]:
    described = {"in": "path", "required": True, "schema": {"type": "string"}}
    return {"parameters": [{"name": name, **described} for name in names]}


def body_examples(
    examples: Mapping[str, Any], fields: type[BaseModel] | None = None
) -> dict[str, Any]:
    """Given an example for each media type. Those that are objects have the `fields`."""
    objects = _schema(fields) if fields else {"type": "object"}
    media = {
        kind: {"schema": objects if isinstance(x, dict) else {"type": "string"}, "example": x}
        for kind, x in examples.items()
    }
    return {"requestBody": {"content": media}}


def _schema(fields: type[BaseModel]) -> dict[str, Any]:
    """With its definitions written out, since their references would point into the document."""
    schema = fields.model_json_schema()
    definitions = schema.pop("$defs", {})

    def inline(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(inline, part))
        if not isinstance(part, dict):
            return part
        if reference := part.get("$ref"):
            return inline(definitions[reference.rpartition("/")[2]])
        return {name: inline(value) for name, value in part.items()}

    return dict(inline(schema))
