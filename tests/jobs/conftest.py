import itertools
from contextlib import ExitStack, closing

import pytest

from tests.support.jobs import migrated
from tests.support.workers import Worker


@pytest.fixture
def service(database_url):
    with migrated(database_url) as store_and_jobs:
        yield store_and_jobs


@pytest.fixture
def store(service):
    return service[0]


@pytest.fixture
def jobs(service):
    return service[1]


@pytest.fixture
def start_worker(service, database_url, tmp_path):
    numbers = itertools.count()
    with ExitStack() as workers:

        def start(**settings):
            log_path = tmp_path / f"worker-{next(numbers)}.log"
            return workers.enter_context(closing(Worker(database_url, log_path, **settings)))

        yield start
