"""Records what a release stores, on SQLite and on Postgres, for later releases to open.

`python -m tests.frozen.freeze [PATH]` freezes this checkout, or the `barlens` program at PATH.
"""

import hashlib
import json
import lzma
import re
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import safetensors.numpy

from barlens.market.synthetic import random_walk, trending_walk
from barlens.market.table import Table
from tests.support.bars import as_json_bars
from tests.support.databases import Postgres
from tests.support.service import BARLENS, Service, ok

ON_BARS = {"dataset": "bars", "recipe": {"window": 2}, "from": "2021-07-01"}
ON_TABLE = {"dataset": "table", "columns": ["x0", "x1", "x2"], "side": "side"}
BARRIER = {"label": {"type": "barrier", "horizon": 4}}
MODELS = {
    "kmeans": {"kind": "kmeans", **ON_BARS, "params": {"clusters": 8}},
    "frel": {"kind": "frel", **ON_BARS},
    "fptree": {"kind": "fptree", **ON_BARS},
    "perceptron": {
        "kind": "perceptron",
        **ON_BARS,
        **BARRIER,
        "params": {"clusters": 8, "hidden": [8, 4, 4]},
    },
}


def rows_digest(table):
    arrays = [*table.columns.values(), *([] if table.time is None else [table.time])]
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def _datasets():
    """Three chunks each, of values that compress well."""
    walk = random_walk(11_000, seed=7)
    prices = {name: values.round(4) for name, values in walk.columns.items()}
    bars = Table(prices | {"volume": prices["volume"] // 200, "spread": np.ones(11_000)}, walk.time)
    x = np.random.default_rng(7).integers(0, 9, (3, 1100)).astype(float)
    columns = {f"x{number}": x[number % 3] for number in range(70)}
    return {"bars": bars, "table": Table(columns | {"side": np.sign(x[0] + x[1] - 8)})}


def _record_finished(service, folder):
    datasets = _datasets()
    service.upload("bars", datasets["bars"], symbol="FROZEN")
    service.upload("table", datasets["table"])
    for name, fields in MODELS.items():
        service.train(name, **fields)
        (folder / f"{name}.barlens").write_bytes(service.http.get(f"/models/{name}/export").content)
    question = {"bars": as_json_bars(datasets["bars"])[-700:]}
    answers = {
        model["name"]: {
            route: service.ask(route, model["name"], threshold=0.5, **question)
            for route in model["serves"]
        }
        for model in ok(service.http.get("/models"))
    }
    service.train("kmeans", **MODELS["kmeans"], seed=1, activate=False)
    service.train("of-table", "fptree", **ON_TABLE)
    of_table = service.ask("probability", "of-table", threshold=0.5, features=[7, 6, 1])
    evaluations = [
        {"model": "perceptron", "dataset": "bars", "from": "2021-01-01", "to": "2021-06-30"},
        {"train": MODELS["kmeans"] | {"from": "2021-09-15"}, "folds": 2},
    ]
    jobs = [ok(service.http.post("/evaluations?wait=300", json=body), 200) for body in evaluations]
    paths = [
        *("/datasets", "/datasets/bars/bars?limit=3", "/models", "/models/kmeans/versions"),
        *("/models/fptree/rules", "/models/kmeans/clusters", "/models/perceptron/loss"),
        *(f"/jobs/{job['id']}" for job in jobs),
    ]
    signals = f"/jobs/{jobs[-1]['id']}/signals"
    return {
        "question": question,
        "answers": answers,
        "vectors": [{"features": [7, 6, 1], "answer": of_table}],
        "stored": {path: ok(service.http.get(path)) for path in paths},
        "files": {signals: hashlib.sha256(service.http.get(signals).content).hexdigest()},
        "rows": {name: rows_digest(table) for name, table in datasets.items()},
    }


def _record_live(service, recorded):
    """Formulas, a search, and a watch's journal."""
    walk, train = trending_walk(1530, seed=7), {"dataset": "live", **BARRIER, "cost_bps": 1}
    service.upload("live", walk.take(slice(1500)))
    recipe = {"add": {"stretch": "(close - sma(close, 50)) / atr(14)"}}
    service.train("live", "kmeans", **train, recipe=recipe)
    ok(service.http.put("/watches/live", json={"model": "live", "dataset": "live"}))
    for bar in as_json_bars(walk)[1500:]:
        ok(service.http.post("/datasets/live/rows", json=[bar]))
    search = {"train": train | {"kind": "kmeans"}, "vary": {"label.horizon": [2, 4]}, "folds": 2}
    job = ok(service.http.post("/searches?wait=300", json=search), 200)["id"]
    paths = ["/datasets", "/models", "/watches/live/signals", f"/jobs/{job}"]
    recorded["stored"] |= {path: ok(service.http.get(path)) for path in paths}
    for path in ("/models/live/trades", f"/jobs/{job}/trades"):
        recorded["files"][path] = hashlib.sha256(service.http.get(path).content).hexdigest()


def _queue_jobs(service):
    requests = [
        ("/models", {"name": "queued", **MODELS["perceptron"]}),
        ("/evaluations", {"model": "fptree", "dataset": "bars", "to": "2020-03-01"}),
        ("/evaluations", {"train": {"kind": "fptree", **ON_TABLE}, "folds": 1}),
    ]
    return [ok(service.http.post(path, json=body), 202)["id"] for path, body in requests]


def _fill(scratch, folder, command, **settings):
    folder.mkdir()
    with closing(Service(scratch, command=command, **settings)) as service:
        recorded = _record_finished(service, folder)
        _record_live(service, recorded)
        service.terminate()
    with closing(Service(scratch, "--no-trainer", command=command, **settings)) as service:
        recorded["queued"] = _queue_jobs(service)
        service.terminate()
    (folder / "recorded.json").write_text(json.dumps(recorded) + "\n")


def _portable(dump):
    """Without psql's own commands, and the settings that only some versions know."""
    return re.sub(r"(?m)^(\\|--|SET (?!check_function_bodies)).*\n", "", dump)


def main(command):
    with tempfile.TemporaryDirectory() as name, closing(Postgres()) as postgres:
        scratch = Path(name)
        _fill(scratch, scratch / "sqlite", command)
        with closing(sqlite3.connect(scratch / "barlens.db")) as database:
            (revision,) = database.execute("SELECT version_num FROM barlens_version").fetchone()
            database.execute("VACUUM INTO ?", [f"{scratch}/copy.db"])
        copy = (scratch / "copy.db").read_bytes()
        (scratch / "sqlite/barlens.db.xz").write_bytes(lzma.compress(copy))

        url = postgres.create_database()
        _fill(scratch, scratch / "postgres", command, database_url=url)
        dump = _portable(postgres.dump(url)).encode()
        (scratch / "postgres/barlens.sql.xz").write_bytes(lzma.compress(dump))

        manifest = safetensors.numpy.load_file(scratch / "sqlite/frel.barlens")["manifest"]
        formats = f"schema-{revision}-format-{json.loads(manifest.tobytes())['format']}"
        for kind in ("sqlite", "postgres"):
            folder = Path(__file__).with_name(f"{formats}-{kind}")
            # A released format's files are never written again.
            folder.mkdir()
            for file in (scratch / kind).iterdir():
                (folder / file.name).write_bytes(file.read_bytes())


if __name__ == "__main__":
    main(sys.argv[1:] or BARLENS)
