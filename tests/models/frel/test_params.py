import pytest
from pydantic import ValidationError

from barlens.errors import BarlensError
from barlens.models.stages.frel.stage import FrelParams


@pytest.mark.parametrize(
    ("given", "rows", "bootstraps", "size"),
    [
        ({}, 2000, 1, 2000),
        ({}, 2001, 10, 2000),
        ({"bootstrap_size": 100}, 500, 10, 100),
        ({"bootstraps": 3}, 9000, 3, 2000),
    ],
)
def test_defaults_follow_the_rows(given, rows, bootstraps, size):
    params = FrelParams(**given).resolved(rows, features=5000)
    assert (params.bootstraps, params.bootstrap_size) == (bootstraps, size)
    assert params.resolved(rows) == params


@pytest.mark.parametrize(
    ("given", "shape", "code", "named"),
    [
        ({}, (3, 5), "too_few_rows", "at least 4 rows"),
        ({"bootstrap_size": 501}, (500, 5), "bootstrap_size_too_large", "at most 500"),
        ({"bootstrap_size": 90_000}, (93_000, 162), "frel_too_costly", "bootstrap_size 90000"),
        ({"permutations": 10_000}, (93_000, 162), "frel_too_costly", "permutations 10000"),
        (
            {"bootstraps": 1000, "bootstrap_size": 4, "permutations": 1000},
            (50, 2),
            "frel_too_costly",
            "bootstraps 1000",
        ),
    ],
)
def test_what_the_rows_cannot_bear_is_refused_by_name(given, shape, code, named):
    with pytest.raises(BarlensError, match=named) as refusal:
        FrelParams(**given).resolved(*shape)
    assert refusal.value.code == code


def test_too_few_permutations_to_reach_significance_are_refused():
    with pytest.raises(ValidationError, match="at least 20"):
        FrelParams(permutations=19)
