import pytest

from barlens.market.synthetic import trending_walk
from tests.support.browser import chromium, watched_page
from tests.support.watches import CHEAP_MODEL


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, service):
    with watched_page(browser, service.url) as page:
        yield page


@pytest.fixture(scope="session")
def trends(shared_service):
    """A proven model `trends`, of the datasets `trend-a` and `trend-b`."""
    service = shared_service
    service.lasting |= {"trends", "trend-a", "trend-b"}
    for seed, (name, symbol) in enumerate({"trend-a": 'A, "<b>"', "trend-b": "B"}.items()):
        service.upload(name, trending_walk(1500, seed), symbol=symbol)
    return service.train("trends", datasets=["trend-a", "trend-b"], holdout=0.4, **CHEAP_MODEL)
