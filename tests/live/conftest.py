import itertools

import pytest

_names = itertools.count()


@pytest.fixture
def name():
    """For a watch, with a dataset and a model, that no other test has."""
    return f"live-{next(_names)}"
