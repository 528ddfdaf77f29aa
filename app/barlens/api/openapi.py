"""Adds to FastAPI's schema what it cannot see: problems, keys, CSV bodies and examples."""

import threading
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.routing import Route

from barlens.api.gate import OPEN_PATHS
from barlens.api.problems import MEDIA_TYPE, Problem
from barlens.market.features.indicators import FUNCTIONS
from barlens.writers import write_json

# The examples use the names that `serve --demo` creates.
_DATASET = "demo-synthetic"
_JSON, _CSV = "application/json", "text/csv"
_MODELS = {
    "softmax": "demo-kmeans",
    "clusters": "demo-kmeans",
    "weights": "demo-frel",
    "loss": "demo-perceptron",
}
_BARS = (
    "time,open,high,low,close\n"
    "2024-01-02T03:00:00,1.1038,1.1041,1.1029,1.1032\n"
    "2024-01-02T04:00:00,1.1032,1.1036,1.1021,1.1025\n"
)

_REFUSED = {
    "title": "Not Found",
    "status": 404,
    "code": "model_not_found",
    "detail": "There is no model 'rules'. GET /models lists the models.",
}
_UNAVAILABLE = {
    "title": "Service Unavailable",
    "status": 503,
    "code": "database_unavailable",
    "detail": "The database cannot be reached.",
}

_BODIES: dict[str, dict[str, Any]] = {
    "PUT /datasets/{name}": {_CSV: _BARS},
    "POST /datasets/{name}/rows": {_CSV: _BARS},
    "POST /features": {_JSON: {"dataset": _DATASET, "latest": True, "recipe": {"window": 2}}},
    "POST /models": {_JSON: {"name": "rules", "kind": "fptree", "dataset": _DATASET}},
    "POST /models/{name}/activate": {_JSON: {"version": 1}},
    "PUT /watches/{name}": {_JSON: {"model": "demo-fptree", "dataset": _DATASET}},
    "POST /evaluations": {
        _JSON: {"train": {"kind": "fptree", "dataset": _DATASET}, "folds": 2, "cost_bps": 1}
    },
    "POST /searches": {
        _JSON: {
            "train": {"kind": "fptree", "dataset": _DATASET, "select": None, "cost_bps": 1},
            "vary": {"recipe.window": [1, 2], "threshold": [0.5, 0.55]},
            "folds": 2,
        }
    },
    **{
        f"POST /{route}": {
            _JSON: {
                "model": _MODELS.get(route, "demo-fptree"),
                "dataset": _DATASET,
                "latest": True,
            },
            _CSV: _BARS,
        }
        for route in ("softmax", "weights", "probability")
    },
}

_REPLIES: dict[str, Any] = {
    "GET /datasets": [],
    "GET /features/functions": [FUNCTIONS["atr"].model_dump()],
    "GET /models": [],
    "GET /jobs": [],
    "GET /watches": [],
    "GET /health": {"backend": "numpy", "device": None, "pool": None, "reason": "No device."},
    "GET /ready": {"status": "ready", "database": True, "trainer": True, "workers": 1},
    "GET /metrics": 'barlens_jobs{state="queued"} 0.0\n',
    "POST /probability": {
        "model": "demo-fptree",
        "version": 1,
        "buy": 0.61,
        "sell": 0.04,
        "signal": "buy",
        "unfamiliar": False,
        "buy_confidence": 0.64,
        "sell_confidence": None,
        "proven": False,
        **dict.fromkeys(("stop", "target", "exit_after", "doubt")),
    },
}

_SECURITY = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "key": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
}


def complete_schema(app: FastAPI) -> None:
    generate, lock = app.openapi, threading.Lock()

    def openapi() -> dict[str, Any]:
        with lock:
            schema = generate()
            if "securitySchemes" not in schema["components"]:
                _complete(schema)
        return schema

    def send_schema(request: Request) -> Response:
        return Response(write_json(openapi()), media_type="application/json")

    app.openapi = openapi  # type: ignore[method-assign]
    # FastAPI's own route would hold the event loop for the 0.1 s that the first call takes.
    place = [getattr(route, "path", None) for route in app.routes].index(app.openapi_url)
    app.routes[place] = Route("/openapi.json", send_schema, include_in_schema=False)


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
        ("4XX", "The request is at fault", _REFUSED),
        ("503", "The database, disk or device failed", _UNAVAILABLE),
    ):
        content = {MEDIA_TYPE: {"schema": reference, "example": example}}
        responses[status] = {"description": description, "content": content}
    # uvicorn answers this itself, before any route is chosen.
    malformed = {**responses["4XX"]["content"], "text/plain": {"schema": {"type": "string"}}}
    responses["400"] = {"description": "Not valid HTTP, or a URL over 64 KiB", "content": malformed}


def _add_examples(route: str, operation: dict[str, Any]) -> None:
    for parameter in operation.get("parameters", ()):
        if example := _parameter_example(route, parameter["name"]):
            parameter["example"] = example
    for media_type, example in _BODIES.get(route, {}).items():
        content = operation["requestBody"]["content"]
        content.setdefault(media_type, {"schema": {"type": "string"}})["example"] = example
    if route in _REPLIES:
        content = next(iter(operation["responses"]["200"]["content"].values()))
        content["example"] = _REPLIES[route]


def _parameter_example(route: str, name: str) -> object:
    """An example of a path parameter, or of what a GET of a prediction needs in its query."""
    method, path = route.split()
    model = _MODELS.get(path.rpartition("/")[2], "demo-fptree")
    if "{cluster}" in path:
        return {"ref": "demo-kmeans", "cluster": 1, "dataset": _DATASET}[name]
    if f"{{{name}}}" in path:
        dataset = _DATASET if method == "GET" else "eurusd"
        names = {"datasets": dataset, "models": model, "jobs": "0" * 32, "watches": "live"}
        return names[path.split("/")[1]]
    if method == "GET" and f"POST {path}" in _BODIES:
        return {"model": model, "dataset": _DATASET, "latest": True}.get(name)
    return None
