import numpy as np
from numpy.testing import assert_array_equal

from barlens.market.spacing import bar_spacing
from barlens.market.synthetic import random_walk


def test_bars_are_hourly_whole_and_on_weekdays():
    bars = random_walk(1000, seed=0)
    assert (bars.kind, len(bars), bar_spacing(bars.time)) == ("bars", 1000, 3600)
    assert bars.count_broken_bars() == 0
    assert np.is_busday(bars.time.astype("datetime64[D]")).all()


def test_a_longer_walk_continues_a_shorter_one():
    short, long = random_walk(50, seed=4), random_walk(80, seed=4)
    for name, values in short.columns.items():
        assert_array_equal(values, long.columns[name][:50])


def test_returns_have_no_drift_and_no_memory():
    close = random_walk(40_000, seed=5).columns["close"]
    returns = np.diff(close) / close[:-1]
    three_errors = 3 / np.sqrt(len(returns))
    assert abs(returns.mean() / returns.std()) < three_errors
    assert abs(np.corrcoef(returns[1:], returns[:-1])[0, 1]) < three_errors
