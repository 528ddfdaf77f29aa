from contextlib import closing

import pytest

from tests.support.service import KEY, READ_KEY, Service, ok


@pytest.fixture(scope="session")
def keyed_service(tmp_path_factory, service):
    """Shared, with both keys set and a copy of `service`'s model `perceptron`."""
    folder = tmp_path_factory.mktemp("keyed")
    with closing(Service(folder, api_key=KEY, read_key=READ_KEY)) as keyed:
        exported = service.http.get("/models/perceptron/export").content
        ok(keyed.http.post("/models/perceptron/import", content=exported))
        yield keyed
