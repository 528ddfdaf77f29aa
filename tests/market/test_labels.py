import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from barlens.market.labels import (
    BarrierLabel,
    FractalLabel,
    ReturnLabel,
    barrier_distance,
    forward_returns,
    fractal_cues,
    label_bars,
)
from barlens.market.synthetic import random_walk
from barlens.market.table import Table

BARS = random_walk(600, seed=3)
HIGH, LOW, CLOSE = (BARS.columns[name] for name in ("high", "low", "close"))
UNKNOWN = [np.nan, np.nan]


def bars_of(high, low, close):
    columns = {"open": close, "high": high, "low": low, "close": close}
    return Table({name: np.array(values, float) for name, values in columns.items()})


def atr_at(t):
    return np.mean(
        [max(HIGH[u], CLOSE[u - 1]) - min(LOW[u], CLOSE[u - 1]) for u in range(t - 13, t + 1)]
    )


def looped_return(t, distance, horizon):
    move = CLOSE[t + horizon] - CLOSE[t]
    return move > distance, move < -distance


def looped_barrier(t, distance, horizon):
    for later in range(t + 1, t + horizon + 1):
        up, down = HIGH[later] >= CLOSE[t] + distance, LOW[later] <= CLOSE[t] - distance
        if up or down:
            return up and not down, down and not up
    return False, False


def test_fractals_by_hand():
    bars = bars_of(high=[5, 6, 6, 5, 9, 7], low=[3, 4, 2, 2, 1, 3], close=[4] * 6)
    expected = [UNKNOWN, [0, 1], [1, 0], [0, 0], [1, 1], UNKNOWN]
    assert_array_equal(label_bars(bars, FractalLabel(), 14), expected)


@pytest.mark.parametrize(
    ("kind", "looped"), [(ReturnLabel, looped_return), (BarrierLabel, looped_barrier)]
)
@pytest.mark.parametrize(("horizon", "multiple"), [(12, 1.003), (1, 0), (93, 2.503)])
def test_moves_match_a_plain_loop(kind, looped, horizon, multiple):
    labels = label_bars(BARS, kind(horizon=horizon, atr_multiple=multiple), 14)
    known = [looped(t, multiple * atr_at(t), horizon) for t in range(14, 600 - horizon)]
    assert_array_equal(labels, [UNKNOWN] * 14 + known + [UNKNOWN] * horizon)


def test_only_barriers_have_a_distance_and_only_once_there_is_an_atr():
    expected = [np.nan] * 14 + [1.5 * atr_at(t) for t in range(14, 600)]
    assert_allclose(barrier_distance(BARS, BarrierLabel(atr_multiple=1.5), 14), expected)
    assert np.isnan(barrier_distance(BARS.take(slice(3)), BarrierLabel(), 14)).all()
    assert barrier_distance(BARS, ReturnLabel(), 14) is None


def test_a_bar_that_touches_both_barriers_is_neither():
    bars = bars_of(high=[11, 11, 12, 20], low=[9, 9, 8, 10], close=[10, 10, 10, 20])
    assert label_bars(bars, BarrierLabel(horizon=2), 1)[1].tolist() == [0, 0]


@pytest.mark.parametrize("label", [FractalLabel(), ReturnLabel(), BarrierLabel()])
@pytest.mark.parametrize("count", [1, 2, 26, 27, 300])
def test_a_known_label_is_final(label, count):
    early = label_bars(BARS.take(slice(count)), label, 14)
    assert np.isnan(early[-label.horizon :]).all()
    whole = label_bars(BARS, label, 14)[:count]
    assert_array_equal(early[: -label.horizon], whole[: -label.horizon])


def test_returns_start_at_the_next_open_keep_their_sign_and_are_unknown_at_zero():
    close = [2, 3, 0, -4, -2]
    bars = bars_of(close, close, close)
    bars.columns["open"] = np.array([9, 2.5, 3, 0, -4])
    assert_array_equal(forward_returns(bars, 1), [0.2, -1, np.nan, 0.5, np.nan])
    assert np.isnan(forward_returns(bars, 9)).all()


def test_cues_are_the_known_half_of_a_fractal():
    expected = [
        [
            [LOW[t] < LOW[t - 1], (CLOSE[t] - LOW[t]) / atr_at(t)],
            [HIGH[t] > HIGH[t - 1], (HIGH[t] - CLOSE[t]) / atr_at(t)],
        ]
        for t in range(14, 600)
    ]
    cues = fractal_cues(BARS, 14)
    assert_allclose(cues[14:], expected)
    assert np.isfinite(cues).all()
