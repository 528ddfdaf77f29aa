"""What users stored with each released format opens whole, and answers as it did."""

import gzip
import hashlib
import json
import lzma
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psycopg
import pytest

from barlens.datasets import Datasets, chunks
from barlens.market.files import Reading
from barlens.market.table import Table
from barlens.store.database import Store
from tests.frozen.freeze import rows_digest
from tests.support.reading import assert_same_table
from tests.support.service import Service, ok

FOLDERS = sorted(Path(__file__).parent.glob("schema-*"))


def assert_holds(found, recorded):
    """Later releases may add fields, and other processors round differently."""
    if isinstance(recorded, dict):
        for name, value in recorded.items():
            assert_holds(found[name], value)
    elif isinstance(recorded, list):
        for pair in zip(found, recorded, strict=True):
            assert_holds(*pair)
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, rel=1e-5, abs=1e-5)
    else:
        assert found == recorded


def restore(folder, scratch, request):
    """The URL of a new copy of the folder's database."""
    (file,) = folder.glob("barlens.*")
    content = {".gz": gzip, ".xz": lzma}[file.suffix].decompress(file.read_bytes())
    if file.stem == "barlens.db":
        (scratch / "barlens.db").write_bytes(content)
        return f"sqlite:///{scratch}/barlens.db"
    server = request.getfixturevalue("postgres_server")
    url = server.create_database()
    request.addfinalizer(lambda: server.drop_database(url))
    with psycopg.connect(url) as connection:
        connection.execute(content)
    return url


def recorded_in(folder):
    return json.loads((folder / "recorded.json").read_text())


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_database_and_its_model_files_give_their_recorded_answers(folder, tmp_path, request):
    recorded = recorded_in(folder)
    url = restore(folder, tmp_path, request)
    with closing(Service(tmp_path, database_url=url)) as service:
        for job in recorded.get("queued", ()):
            ended = ok(service.http.get(f"/jobs/{job}?wait=300"))
            assert ended["state"] == "succeeded", ended
            if ended["kind"] == "training":
                ok(service.http.get(f"/probability?model={ended['model']}&dataset=bars&latest=1"))
                assert service.http.delete(f"/models/{ended['model']}").is_success
        for path, reply in recorded["stored"].items():
            assert_holds(ok(service.http.get(path)), reply)
        for path, sha256 in recorded.get("files", {}).items():
            assert hashlib.sha256(service.http.get(path).content).hexdigest() == sha256
        for vector in recorded.get("vectors", ()):
            name, features = vector["answer"]["model"], vector["features"]
            reply = service.ask("probability", name, threshold=0.5, features=features)
            assert_holds(reply, vector["answer"])
        for kind, by_route in recorded["answers"].items():
            file = (folder / f"{kind}.barlens").read_bytes()
            ok(service.http.post(f"/models/imported-{kind}/import", content=file), 201)
            for route, answer in by_route.items():
                for name in (kind, f"imported-{kind}"):
                    reply = service.ask(route, name, threshold=0.5, **recorded["question"])
                    assert_holds(reply, answer | {"model": name})
        trained = service.train("kmeans", "kmeans", dataset="bars", params={"clusters": 8})
        assert trained["version"] == 3


@pytest.mark.parametrize("chunk_values", [1 << 12, 1 << 16])
@pytest.mark.parametrize(
    "folder", [each for each in FOLDERS if "rows" in recorded_in(each)], ids=lambda each: each.name
)
def test_every_row_is_there_whatever_the_chunk_size_has_become(
    folder, chunk_values, tmp_path, request, monkeypatch
):
    monkeypatch.setattr(chunks, "_CHUNK_VALUES", chunk_values)
    recorded = recorded_in(folder)
    with closing(Store(restore(folder, tmp_path, request))) as store:
        store.migrate()
        datasets = Datasets(store)
        stored = {each["name"]: SimpleNamespace(**each) for each in recorded["stored"]["/datasets"]}
        for was in map(stored.get, recorded["rows"]):
            info, encoded = datasets.snapshot(was.name)
            whole = datasets.load(was.name).table
            assert (info.sha256, len(encoded)) == (was.sha256, 3)
            assert rows_digest(whole) == recorded["rows"][was.name]
            assert_same_table(datasets.tail(was.name, 700).table, whole.take(slice(-700, None)))

            last = whole.take(slice(-1, None))
            time = None if last.time is None else last.time + np.timedelta64(1, "h")
            grown = datasets.append(was.name, Reading(Table(last.columns, time), []))
            rows = datasets.load(was.name).table
            assert grown.rows == len(rows) == was.rows + 1
            assert_same_table(rows.take(slice(-1)), whole)
