"""The examples in the OpenAPI schema. They use the names that `serve --demo` creates."""

from typing import Any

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

REFUSED = {
    "title": "Not Found",
    "status": 404,
    "code": "model_not_found",
    "detail": "There is no model 'rules'. GET /models lists the models.",
}
UNAVAILABLE = {
    "title": "Service Unavailable",
    "status": 503,
    "code": "database_unavailable",
    "detail": "The database cannot be reached.",
}

BODIES: dict[str, dict[str, Any]] = {
    "PUT /datasets/{name}": {_CSV: _BARS},
    "POST /datasets/{name}/rows": {_CSV: _BARS},
    "POST /features": {_JSON: {"dataset": _DATASET, "latest": True, "recipe": {"window": 2}}},
    "POST /models": {_JSON: {"name": "rules", "kind": "fptree", "dataset": _DATASET}},
    "POST /models/{name}/activate": {_JSON: {"version": 1}},
    "POST /evaluations": {
        _JSON: {"train": {"kind": "fptree", "dataset": _DATASET}, "folds": 2, "cost_bps": 1}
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

REPLIES: dict[str, Any] = {
    "GET /datasets": [],
    "GET /models": [],
    "GET /jobs": [],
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
    },
}


def parameter(route: str, name: str) -> object:
    """An example of a path parameter, or of what a GET of a prediction needs in its query."""
    method, path = route.split()
    model = _MODELS.get(path.rpartition("/")[2], "demo-fptree")
    if f"{{{name}}}" in path:
        dataset = _DATASET if method == "GET" else "eurusd"
        return {"datasets": dataset, "models": model, "jobs": "0" * 32}[path.split("/")[1]]
    if method == "GET" and f"POST {path}" in BODIES:
        return {"model": model, "dataset": _DATASET, "latest": True}.get(name)
    return None
