from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa

from barlens.errors import ConflictError, NotFoundError
from barlens.store.database import Store


def add(store, name="a", activate=True):
    return store.models.add(name, b"blob", {}, activate)


def test_a_version_keeps_its_bytes_and_info(store):
    info = {"features": ["цена", "nul\0"], "seed": 2**63 - 1, "skill": 0.1 + 0.2}
    first = store.models.add("a", bytes(range(256)), info, True)
    second = add(store)
    assert (first.version, first.active, second.version) == (1, True, 2)
    assert store.models.get("a") == second
    assert store.models.get("a", 1).info == info
    assert store.models.blob("a", 1) == bytes(range(256))
    assert [(r.version, r.active) for r in store.models.versions("a")] == [(1, False), (2, True)]


def test_a_list_shows_the_active_version_or_else_the_newest(store):
    for name, activate in [("b", True), ("b", False), ("a", False), ("a", False)]:
        add(store, name, activate)
    shown = [(r.name, r.version, r.active) for r in store.models.list()]
    assert shown == [("a", 2, False), ("b", 1, True)]
    with pytest.raises(NotFoundError, match="a@2") as refusal:
        store.models.get("a")
    assert refusal.value.code == "no_active_version"


def test_only_blob_reads_blobs(store):
    add(store)
    statements = []
    sa.event.listen(store.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    store.models.list(), store.models.get("a"), store.models.versions("a"), store.models.catalogue()
    assert "blob" not in " ".join(statements)
    store.models.blob("a", 1)
    assert "blob" in " ".join(statements)


def test_the_active_version_goes_last_and_no_number_is_used_twice(store):
    add(store), add(store)
    with pytest.raises(ConflictError, match="a@2 is the active version"):
        store.models.delete("a", 2)
    store.models.activate("a", 1)
    store.models.delete("a", 2)
    store.models.delete("a", 1)
    assert store.models.list() == []
    assert [add(store).version, add(store).version] == [3, 4]
    store.models.delete("a")
    assert add(store, activate=False).version == 5
    assert store.models.catalogue().active == {}


def test_what_is_absent_is_not_found(store):
    add(store)
    models = store.models
    for name, version in [("b", 1), ("a", 2), ("a", 10**30)]:
        for call in (models.get, models.blob, models.activate, models.delete):
            with pytest.raises(NotFoundError):
                call(name, version)
    for call in (models.get, models.versions, models.delete):
        with pytest.raises(NotFoundError, match="no model 'b'"):
            call("b")


def test_every_change_raises_the_revision(store):
    revisions = [store.models.revision()]
    for change in (
        lambda: add(store),
        lambda: add(store, activate=False),
        lambda: add(store, "b", activate=False),
        lambda: store.models.activate("a", 2),
        lambda: store.models.delete("a", 1),
    ):
        change()
        revisions.append(store.models.revision())
    assert revisions == sorted(set(revisions))
    catalogue = store.models.catalogue()
    assert (catalogue.revision, catalogue.active) == (revisions[-1], {"a": 2})
    assert catalogue.versions == {"a": {2}, "b": {1}}


def test_concurrent_additions_to_one_name_get_distinct_versions(store, database_url):
    def add_five(writer):
        with closing(Store(database_url)) as replica:
            return [replica.models.add("a", bytes([writer]), {}, True).version for _ in range(5)]

    with ThreadPoolExecutor(6) as threads:
        by_writer = list(threads.map(add_five, range(6)))
    assert sorted(v for versions in by_writer for v in versions) == list(range(1, 31))
    for writer, versions in enumerate(by_writer):
        assert {store.models.blob("a", version) for version in versions} == {bytes([writer])}
