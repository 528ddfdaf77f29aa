"""`python -m tests.frozen.freeze` records what this release stores, for later ones to open."""

import gzip
import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from barlens.market.synthetic import random_walk
from barlens.models.file import FORMAT
from tests.support.bars import as_json_bars
from tests.support.models import KINDS
from tests.support.service import Service, ok


def record(service, folder):
    bars = random_walk(900, seed=7)
    service.upload("bars", bars, symbol="FROZEN")
    fields = {"dataset": "bars", "recipe": {"window": 2}}
    for kind in KINDS:
        service.train(kind, kind, **fields)
        (folder / f"{kind}.barlens").write_bytes(service.http.get(f"/models/{kind}/export").content)
    service.train("kmeans", "kmeans", **fields, seed=1, activate=False)
    body = {"train": {"kind": "kmeans", **fields}, "folds": 1}
    job = ok(service.http.post("/evaluations?wait=300", json=body), 200)
    question = {"bars": as_json_bars(bars)[-202:]}
    paths = ["/datasets", "/datasets/bars/bars?limit=3", "/models/kmeans/versions", "/models"]
    return {
        "question": question,
        "answers": {
            model["name"]: {
                route: service.ask(route, model["name"], **question) for route in model["serves"]
            }
            for model in ok(service.http.get("/models"))
        },
        "stored": {path: ok(service.http.get(path)) for path in [*paths, f"/jobs/{job['id']}"]},
    }


def main():
    with tempfile.TemporaryDirectory() as scratch, closing(Service(Path(scratch))) as service:
        with closing(sqlite3.connect(f"{scratch}/barlens.db")) as database:
            (revision,) = database.execute("SELECT version_num FROM barlens_version").fetchone()
            folder = Path(__file__).with_name(f"schema-{revision}-format-{FORMAT}")
            # A released format's files are never written again.
            folder.mkdir()
            (folder / "recorded.json").write_text(json.dumps(record(service, folder)) + "\n")
            service.terminate()
            database.execute("VACUUM INTO ?", [f"{scratch}/copy.db"])
        copy = Path(scratch, "copy.db").read_bytes()
        (folder / "barlens.db.gz").write_bytes(gzip.compress(copy, mtime=0))


if __name__ == "__main__":
    main()
