"""What users stored with each released format still opens, and answers as it did."""

import gzip
import json
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.service import Service, ok

FOLDERS = sorted(Path(__file__).parent.glob("schema-*"))
MIGRATIONS = Path(__file__).parents[2] / "migrations/versions"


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


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_database_and_its_model_files_give_their_recorded_answers(folder, tmp_path):
    recorded = json.loads((folder / "recorded.json").read_text())
    (tmp_path / "barlens.db").write_bytes(gzip.decompress((folder / "barlens.db.gz").read_bytes()))
    with closing(Service(tmp_path)) as service:
        for path, reply in recorded["stored"].items():
            assert_holds(ok(service.http.get(path)), reply)
        for kind, by_route in recorded["answers"].items():
            file = (folder / f"{kind}.barlens").read_bytes()
            ok(service.http.post(f"/models/imported-{kind}/import", content=file), 201)
            for route, answer in by_route.items():
                for name in (kind, f"imported-{kind}"):
                    reply = service.ask(route, name, **recorded["question"])
                    assert_holds(reply, answer | {"model": name})
        assert service.train("kmeans", "kmeans", dataset="bars")["version"] == 3
