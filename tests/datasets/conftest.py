import pytest

from barlens.datasets import Datasets


@pytest.fixture
def datasets(store):
    return Datasets(store)
