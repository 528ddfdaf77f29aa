import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from tests.faults.traps import Traps
from tests.support.databases import DATABASES, new_database
from tests.support.service import Service
from tests.support.workers import Worker

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]

_names = itertools.count()


class Site:
    """The processes around one database. They all obey `traps`, and all end with the site."""

    def __init__(self, database_url, folder):
        self.database_url = database_url
        self.folder = folder
        self.traps = Traps(folder)
        self._numbers = itertools.count()
        self._processes = ExitStack()

    def serve(self, *options, **settings):
        settings |= {"database_url": self.database_url, "command": self.traps.command}
        return self._processes.enter_context(closing(Service(self.folder, *options, **settings)))

    def worker(self, **settings):
        log_path = self.folder / f"worker-{next(self._numbers)}.log"
        worker = Worker(self.database_url, log_path, self.traps.command, **settings)
        return self._processes.enter_context(closing(worker))

    def close(self):
        self._processes.close()


@pytest.fixture
def site(database_url, tmp_path):
    with closing(Site(database_url, tmp_path)) as site:
        yield site


@pytest.fixture(scope="module", params=DATABASES)
def shared_site(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with new_database(request, folder) as url, closing(Site(url, folder)) as site:
        yield site


@pytest.fixture(scope="module")
def served(shared_site):
    """A `serve` with its own worker, shared by a file's tests."""
    return shared_site.serve()


@pytest.fixture
def traps(shared_site):
    return shared_site.traps


@pytest.fixture
def name():
    """For a model or dataset that no other test has."""
    return f"name-{next(_names)}"


@pytest.fixture
def in_background():
    """`submit` of a thread pool."""
    threads = ThreadPoolExecutor(64)
    yield threads.submit
    threads.shutdown(wait=False)
