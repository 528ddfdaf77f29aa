"""Loaded models, and which version each name means, so that a prediction needs no query."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from cachetools import Cache, LRUCache

from barlens.errors import BarlensError, NotFoundError, UnavailableError
from barlens.metrics import CACHE_BYTES, CACHE_LOOKUPS
from barlens.models.file import load_stored_model
from barlens.models.model import Model
from barlens.schema import split_ref
from barlens.store.models import Catalogue, ModelRepository, missing_model

_POLL_SECONDS = 0.2
# Beside its stored arrays, a loaded model keeps float64 and device copies of them.
_LOADED_BYTES_PER_STORED = 5
_HITS, _MISSES = CACHE_LOOKUPS.labels("hit"), CACHE_LOOKUPS.labels("miss")

_Key = tuple[str, int]

log = logging.getLogger(__name__)


@dataclass
class ServedModel:
    name: str
    version: int
    model: Model
    size: int
    is_pinned: bool = False
    """Whether it has been asked for by number, and so may still be wanted once it is replaced."""


class ModelCache:
    """Thread-safe. Versions never change, so only the catalogue can go stale."""

    def __init__(self, repository: ModelRepository, max_bytes: int, is_main: bool = True) -> None:
        """Only the main cache, which bots wait for, loads successors early and has a gauge."""
        self._is_main = is_main
        self._repository = repository
        self._catalogue = Catalogue(revision=-1, active={}, versions={})
        # The newest stays, even if it alone passes the bound.
        self._loaded: LRUCache[_Key, ServedModel] = LRUCache(
            max_bytes, getsizeof=lambda served: min(served.size, max_bytes)
        )
        self._changing = threading.Lock()
        # Held across queries, so the event loop's `peek` never takes it.
        self._refreshing = threading.Lock()
        # Requests that miss together load one copy between them.
        self._loading = threading.Lock()

    @property
    def revision(self) -> int:
        """Of the catalogue as it was last read. It only rises."""
        return self._catalogue.revision

    def peek(self, ref: str) -> ServedModel | None:
        """The model if it is loaded. Never waits for the database."""
        key = self._resolve(ref)
        with self._changing:
            if key is None or (served := self._loaded.get(key)) is None:
                return None
            served.is_pinned |= "@" in ref
        _HITS.inc()
        return served

    def get(self, ref: str) -> ServedModel:
        if served := self.peek(ref):
            return served
        _MISSES.inc()
        while True:
            key = self._resolve_afresh(ref)
            # Not found now means deleted a moment ago, and the name may mean another version.
            with suppress(NotFoundError), self._loading:
                served = self._in_memory().get(key) or self._load(*key)
                served.is_pinned |= "@" in ref
                return served

    def require(self, ref: str) -> None:
        """Refuses an unknown model, and loads nothing."""
        if self._resolve(ref) is None:
            self._resolve_afresh(ref)

    def refresh(self) -> None:
        """Catches up with the database, loading each version that replaces one in use first."""
        if self._repository.revision() == self._catalogue.revision:
            return
        with self._refreshing:
            catalogue = self._repository.catalogue()
            for name, version in catalogue.active.items() - self._in_memory().keys():
                if self._is_main and (name, self._catalogue.active.get(name)) in self._loaded:
                    self._load_successor(name, version)
            self._catalogue = catalogue
            for (name, version), served in self._in_memory().items():
                is_wanted = served.is_pinned or version == catalogue.active.get(name)
                if not (is_wanted and version in catalogue.versions.get(name, ())):
                    with self._changing:
                        self._loaded.pop((name, version), None)
            self._report_size()

    @contextmanager
    def polling(self) -> Iterator[None]:
        stopped = threading.Event()
        poller = threading.Thread(target=self._poll, args=(stopped,), name="catalogue", daemon=True)
        poller.start()
        try:
            yield
        finally:
            stopped.set()
            poller.join()

    def _poll(self, stopped: threading.Event) -> None:
        """While the database is away, the last catalogue stands."""
        was_reachable = True
        while not stopped.wait(_POLL_SECONDS):
            try:
                self.refresh()
                was_reachable = True
            except UnavailableError as error:
                if was_reachable:
                    log.warning("Serving from the last known catalogue: %s", error)
                was_reachable = False
            except Exception:
                # If this thread ended, the process would serve old versions for ever.
                log.exception("The catalogue could not be refreshed")

    def _resolve(self, ref: str) -> _Key | None:
        catalogue, (name, version) = self._catalogue, split_ref(ref)
        version = version or catalogue.active.get(name)
        return (name, version) if version and version in catalogue.versions.get(name, ()) else None

    def _resolve_afresh(self, ref: str) -> _Key:
        self.refresh()
        if (key := self._resolve(ref)) is None:
            name, version = split_ref(ref)
            raise missing_model(name, version, self._catalogue.versions.get(name, frozenset()))
        return key

    def _in_memory(self) -> dict[_Key, ServedModel]:
        """Looked up through the base class, which does not count it as a use."""
        with self._changing:
            return {key: Cache.__getitem__(self._loaded, key) for key in self._loaded}

    def _load_successor(self, name: str, version: int) -> None:
        """A version that cannot load fails its own requests, not the refresh."""
        try:
            self._load(name, version)
        except BarlensError:
            # This raises if the whole database is away, and then the loaded version stays in use.
            self._repository.revision()

    def _load(self, name: str, version: int) -> ServedModel:
        blob = self._repository.blob(name, version)
        model = load_stored_model(blob, name, version)
        served = ServedModel(name, version, model, len(blob) * _LOADED_BYTES_PER_STORED)
        with self._changing:
            self._loaded[name, version] = served
        self._report_size()
        return served

    def _report_size(self) -> None:
        if self._is_main:
            CACHE_BYTES.set(sum(served.size for served in self._in_memory().values()))
