import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from barlens.arrays import MappedRows
from barlens.models.stages.rules import sections as sections_module
from barlens.models.stages.rules.sections import fit_sections

both_binnings = pytest.mark.parametrize("binning", ["uniform", "quantile"])


def cut(column, sections, binning):
    fitted, codes = fit_sections(np.array(column, np.float64)[:, None], sections, binning)
    return fitted.cuts, codes[0]


def test_uniform_sections_have_equal_widths_and_own_their_lower_bound():
    cuts, codes = cut(range(11), 5, "uniform")
    assert cuts.tolist() == [2, 4, 6, 8]
    assert codes.tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 4]


def test_quantile_sections_have_equal_counts():
    _, codes = cut(np.random.default_rng(0).lognormal(size=1000), 5, "quantile")
    assert np.bincount(codes).tolist() == [200] * 5


@both_binnings
@pytest.mark.parametrize("ones", [1, 50, 99])
@pytest.mark.parametrize("sections", [2, 5])
def test_zero_and_one_are_kept_apart(binning, ones, sections):
    _, codes = cut([0] * (100 - ones) + [1] * ones, sections, binning)
    assert np.count_nonzero(codes) == ones


def test_few_values_get_a_quantile_section_each():
    _, codes = cut([-1] + [0] * 96 + [1, 1, 7], 5, "quantile")
    assert np.bincount(codes).tolist() == [1, 96, 2, 1]


@pytest.mark.parametrize(
    ("below", "above", "sizes"),
    [(0, 20, [80, 5, 5, 5, 5]), (20, 0, [5, 5, 5, 5, 80]), (2, 18, [2, 80, 6, 6, 6])],
)
def test_a_heavy_tie_gets_its_own_section_and_the_rest_share_the_others(below, above, sizes):
    _, codes = cut([*range(-below, 0), *[0] * 80, *range(1, above + 1)], 5, "quantile")
    assert np.bincount(codes).tolist() == sizes


@both_binnings
def test_a_constant_column_has_no_cuts(binning):
    cuts, codes = cut([3.5] * 9, 4, binning)
    assert not len(cuts)
    assert not codes.any()


@both_binnings
@given(
    column=st.lists(
        st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([0, 1, 1 + 2**-52]),
        min_size=1,
        max_size=60,
    ),
    sections=st.integers(2, 12),
)
def test_every_value_lies_within_its_section(binning, column, sections):
    fitted, codes = fit_sections(np.array(column, np.float64)[:, None], sections, binning)
    assert len(fitted.cuts) < sections
    assert (fitted.low < fitted.high).all()
    assert ((fitted.low[codes[0]] <= column) & (column < fitted.high[codes[0]])).all()
    assert (codes.min() < codes.max()) == (min(column) < max(column))


@both_binnings
def test_units_do_not_matter(binning):
    column = np.random.default_rng(1).normal(size=200)
    assert (cut(column * 1e-12, 7, binning)[1] == cut(column, 7, binning)[1]).all()


@both_binnings
def test_rows_built_on_demand_give_each_column_its_own_sections(binning, monkeypatch):
    monkeypatch.setattr(sections_module, "_HELD_VALUES", 1)
    values = np.random.default_rng(2).normal(size=(9000, 11)).round(1)
    _, codes = fit_sections(MappedRows(values, np.copy, 11), 6, binning)
    assert (codes == [cut(column, 6, binning)[1] for column in values.T]).all()
