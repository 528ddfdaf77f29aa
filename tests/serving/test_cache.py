import pytest
import sqlalchemy as sa

from barlens.errors import NotFoundError, UnavailableError
from barlens.models.file import dump_model
from barlens.serving.cache import ModelCache
from tests.support.models import fit, planted


@pytest.fixture(scope="module")
def blob(numpy_compute):
    return dump_model(fit(planted(), numpy_compute, "kmeans"))


def test_a_cached_model_needs_no_query(store, blob):
    cache, queries = ModelCache(store.models, 1 << 30), []
    sa.event.listen(store.engine, "before_cursor_execute", lambda *event: queries.append(event))
    store.models.add("a", blob, {}, activate=True)
    loaded, queries_to_load = cache.get("a"), len(queries)
    assert cache.get("a") is cache.get("a@1") is loaded
    assert len(queries) == queries_to_load > 0


def test_a_successor_is_loaded_before_it_is_served(store, blob):
    cache = ModelCache(store.models, 1 << 30)
    store.models.add("a", blob, {}, activate=True)
    cache.get("a")
    store.models.add("a", blob, {}, activate=True)
    assert cache.peek("a").version == 1
    cache.refresh()
    assert cache.peek("a").version == 2
    store.models.delete("a")
    cache.refresh()
    with pytest.raises(NotFoundError):
        cache.get("a@2")


def test_a_replaced_version_stays_loaded_only_if_it_was_asked_for_by_number(store, blob):
    cache = ModelCache(store.models, 1 << 30)
    for ref in ("a", "a@2", "a"):
        store.models.add("a", blob, {}, activate=True)
        cache.refresh()
        cache.get(ref)
    assert [cache.peek(f"a@{version}") is not None for version in (1, 2, 3)] == [False, True, True]


def test_the_least_recently_used_model_makes_room(store, blob):
    for name in "abc":
        store.models.add(name, blob, {}, activate=True)
    cache = ModelCache(store.models, 2 * ModelCache(store.models, 1).get("a").size)
    for name in "abac":
        cache.get(name)
    assert [cache.peek(name) is not None for name in "abc"] == [True, False, True]


def test_a_corrupt_version_fails_alone(store, blob):
    cache = ModelCache(store.models, 1 << 30)
    store.models.add("a", blob, {}, activate=True)
    cache.get("a")
    store.models.add("a", blob[:-9], {}, activate=True)
    cache.refresh()
    with pytest.raises(UnavailableError, match="a@2"):
        cache.get("a")
    assert cache.get("a@1").version == 1
