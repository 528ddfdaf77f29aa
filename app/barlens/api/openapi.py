"""Adds to FastAPI's schema what it cannot see: problems, keys, CSV bodies and examples."""

from typing import Any

from fastapi import FastAPI

from barlens.api import examples
from barlens.api.access import OPEN_PATHS
from barlens.api.problems import MEDIA_TYPE, Problem

_SECURITY = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "key": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
}


def complete_schema(app: FastAPI) -> None:
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        schema = generate()
        if "securitySchemes" not in schema["components"]:
            _complete(schema)
        return schema

    app.openapi = openapi  # type: ignore[method-assign]


def _complete(schema: dict[str, Any]) -> None:
    components = schema["components"]
    components["securitySchemes"] = _SECURITY
    components["schemas"]["Problem"] = Problem.model_json_schema()
    for unused in ("HTTPValidationError", "ValidationError"):
        del components["schemas"][unused]
    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            if path not in OPEN_PATHS:
                operation["security"] = [*({name: []} for name in _SECURITY), {}]
            _add_problems(operation["responses"])
            _add_examples(f"{method.upper()} {path}", operation)


def _add_problems(responses: dict[str, Any]) -> None:
    responses.pop("422", None)
    reference = {"$ref": "#/components/schemas/Problem"}
    for status, description, example in (
        ("4XX", "The request is at fault", examples.REFUSED),
        ("503", "The database, disk or device failed", examples.UNAVAILABLE),
    ):
        content = {MEDIA_TYPE: {"schema": reference, "example": example}}
        responses[status] = {"description": description, "content": content}
    # uvicorn answers this itself, before any route is chosen.
    malformed = {**responses["4XX"]["content"], "text/plain": {"schema": {"type": "string"}}}
    responses["400"] = {"description": "Not valid HTTP, or a URL over 64 KiB", "content": malformed}


def _add_examples(route: str, operation: dict[str, Any]) -> None:
    for parameter in operation.get("parameters", ()):
        if example := examples.parameter(route, parameter["name"]):
            parameter["example"] = example
    for media_type, example in examples.BODIES.get(route, {}).items():
        content = operation["requestBody"]["content"]
        content.setdefault(media_type, {"schema": {"type": "string"}})["example"] = example
    if route in examples.REPLIES:
        content = next(iter(operation["responses"]["200"]["content"].values()))
        content["example"] = examples.REPLIES[route]
