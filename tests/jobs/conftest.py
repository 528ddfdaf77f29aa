import pytest

from tests.support.jobs import migrated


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
