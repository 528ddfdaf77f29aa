"""A real `barlens serve`, and a client for it."""

import itertools
import re
import sys
from contextlib import closing

import httpx
import pytest

from barlens.market.synthetic import random_walk
from barlens.models.kinds import KINDS
from tests.support.bars import as_csv
from tests.support.processes import Process, wait_for

BARLENS = (sys.executable, "-m", "barlens")
KEY, READ_KEY = "full-key-4f9a", "read-key-77c1"

# At a low priority, a training on a busy test machine would be slow. Few tests need a bulk process.
QUICK_SETTINGS = {
    "search_processes": 1,
    "backend": "numpy",
    "training_priority": "normal",
    "spare_bulk_processes": 0,
}

_numbers = itertools.count()


class Service(Process):
    """Listens on a free loopback port. `settings` become `BARLENS_…` variables."""

    def __init__(self, folder, *options, command=BARLENS, **settings):
        settings = {"database_url": f"sqlite:///{folder}/barlens.db", **QUICK_SETTINGS, **settings}
        self.database_url = settings["database_url"]
        log_path = folder / f"serve-{next(_numbers)}.log"
        super().__init__([*command, "serve", "--port=0", *options], log_path, **settings)
        key = {"X-API-Key": settings["api_key"]} if "api_key" in settings else {}
        self.http = httpx.Client(headers=key, timeout=300, trust_env=False)
        try:
            self.wait_for_log("Serving:")
            self.url = self.http.base_url = re.search(r"Serving: +(\S+)", self.log)[1]
            wait_for(lambda: self.http.get("/ready").is_success, "the service to be ready")
        except BaseException:
            self.close()
            raise

    def upload(self, name, table, **query):
        return ok(self.http.put(f"/datasets/{name}", content=as_csv(table), params=query))

    def train(self, name, kind, **fields):
        body = {"name": name, "kind": kind, **fields}
        return ok(self.http.post("/models?wait=300", json=body), 201)

    def ask(self, route, model, **fields):
        return ok(self.http.post(f"/{route}", json={"model": model, **fields}))

    def close(self):
        self.http.close()
        super().close()


def ok(response, status=None):
    assert response.status_code == status if status else response.is_success, response.text
    return response.json()


def refused(response, status, code):
    """Checks that the reply is this problem, and returns its detail."""
    assert (response.status_code, response.headers.get("x-error-code")) == (status, code), (
        response.text
    )
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["code"] == code
    return response.json()["detail"]


@pytest.fixture(scope="session")
def walk():
    return random_walk(1500, seed=1)


@pytest.fixture(scope="session")
def shared_service(tmp_path_factory, walk):
    """With dataset `walk` and a model named after each kind. Its `lasting` names outlive a file."""
    with closing(Service(tmp_path_factory.mktemp("service"))) as service:
        service.upload("walk", walk, symbol="WALK")
        for kind in KINDS:
            service.train(kind, kind, dataset="walk", refit=False)
        service.lasting = {"walk", *KINDS}
        yield service


@pytest.fixture(scope="module")
def service(shared_service):
    """What a file adds is deleted after it, since any other file may come next."""
    yield shared_service
    http = shared_service.http
    for listing in ("/watches", "/models", "/datasets"):
        for name in {each["name"] for each in ok(http.get(listing))} - shared_service.lasting:
            assert http.delete(f"{listing}/{name}").is_success


@pytest.fixture(scope="session")
def keyed_service(tmp_path_factory, shared_service):
    """Shared, with both keys set and a copy of `service`'s model `perceptron`."""
    folder = tmp_path_factory.mktemp("keyed")
    with closing(Service(folder, api_key=KEY, read_key=READ_KEY)) as keyed:
        exported = shared_service.http.get("/models/perceptron/export").content
        ok(keyed.http.post("/models/perceptron/import", content=exported))
        yield keyed
