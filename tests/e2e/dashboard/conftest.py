import pytest

from barlens.market.synthetic import trending_walk
from tests.support.browser import chromium, clear, new_page, watched
from tests.support.watches import CHEAP_MODEL


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def shared_page(browser, shared_service):
    """A new page would load the modules and Plotly again, which takes longer than most tests."""
    with new_page(browser, shared_service.url) as page:
        yield page


@pytest.fixture
def page(shared_page, service):
    try:
        with watched(shared_page, service.url):
            yield shared_page
    finally:
        clear(shared_page)


@pytest.fixture(scope="session")
def trends(shared_service):
    """A proven model `trends`, of the datasets `trend-a` and `trend-b`."""
    service = shared_service
    service.lasting |= {"trends", "trend-a", "trend-b"}
    for seed, (name, symbol) in enumerate({"trend-a": '@A, "<b>"', "trend-b": "B"}.items()):
        service.upload(name, trending_walk(1500, seed), symbol=symbol)
    return service.train("trends", datasets=["trend-a", "trend-b"], holdout=0.4, **CHEAP_MODEL)
