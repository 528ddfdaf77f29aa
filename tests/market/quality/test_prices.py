import numpy as np
import pytest

from barlens.errors import InvalidInputError
from barlens.market.quality import judge, require_possible
from barlens.market.spacing import bar_spacing
from barlens.market.table import PRICE_COLUMNS, Table
from barlens.market.times import iso_times
from tests.support import faulty_bars as spoil
from tests.support.faulty_bars import changed, prices_only, scaled, walk, without
from tests.support.reading import assert_same_table

MARKETS = {
    "hourly": {},
    "daily with gaps": {"minutes": 1440, "market": "fx", "move": 0.012, "gaps": 0.005, "digits": 2},
    "minutes on a coarse tick": {"minutes": 1, "move": 0.001, "digits": 2},
    "stock": {"minutes": 15, "market": "stock", "move": 0.002, "gaps": 0.0002},
}
EVERY_MARKET = pytest.mark.parametrize("market", MARKETS.values(), ids=MARKETS)


def judged(bars):
    return judge(bars, bar_spacing(bars.time))


def codes(bars):
    return [fault.code for fault in judged(bars).faults]


@pytest.mark.parametrize(
    "market",
    [*MARKETS.values(), {"minutes": 1, "move": 0.0001, "digits": 2}, {"move": 0.05, "digits": 12}],
)
def test_sound_bars_have_no_fault(market):
    for seed in range(20):
        bars = walk(1400, seed=seed, **market)
        assert codes(bars) == []
        assert judged(bars).sound is bars
        require_possible(bars, str)


@EVERY_MARKET
@pytest.mark.parametrize("rows", [slice(0, 900), slice(300, 360), slice(840, 900)], ids=str)
@pytest.mark.parametrize("code", ["heikin_ashi", "renko", "close_is_open", "adjusted_close"])
def test_made_up_prices_are_a_doubt_where_they_lie(market, rows, code):
    bars = getattr(spoil, code)(walk(**market), rows, market.get("digits", 3))
    (fault,) = [each for each in judged(bars).faults if each.code == code]
    assert fault.weight == "doubt"
    assert abs(fault.spans[0].start - rows.start) < 30
    assert abs(fault.spans[-1].stop - rows.stop) < 30


@pytest.mark.parametrize("how", ["flat", "copy"])
@pytest.mark.parametrize("has_volume", [True, False])
@pytest.mark.parametrize(("minutes", "market"), [(60, "fx"), (1440, "fx"), (5, "stock")])
def test_bars_without_their_filler_are_the_real_ones(minutes, market, has_volume, how):
    real = without(walk(minutes=minutes, market=market), [] if minutes == 5 else [101, 407])
    bars = spoil.filled(real, minutes, how)
    if not has_volume:
        real, bars = prices_only(real), prices_only(bars)
    judgement = judged(bars)
    assert_same_table(judgement.sound, real)
    doubts = judgement.doubts(np.arange(len(bars)), 200)
    assert list(doubts == "filler_bar") == list(~np.isin(bars.time, real.time))
    assert set(doubts) == {None, "filler_bar"}


@EVERY_MARKET
@pytest.mark.parametrize("factor", [1 / 2, 2 / 3, 1 / 3, 1 / 7, 1 / 20, 2, 8, 15, 100, 10_000])
def test_a_split_is_named_and_undone(market, factor):
    real = walk(**market)
    bars = scaled(real, slice(500), 1 / factor)
    judgement = judged(bars)
    (fault,) = judgement.faults
    assert (fault.code, fault.weight) == ("unadjusted_split", "doubt")
    assert iso_times(bars.time)[500] in fault.detail
    np.testing.assert_allclose(judgement.sound.prices, real.prices, rtol=0.03)
    silent = np.flatnonzero(judgement.doubts(np.arange(900), 200))
    assert list(silent) == list(range(500, 540))


@EVERY_MARKET
@pytest.mark.parametrize("factor", [0.001, 0.1, 0.5, 2, 3.7, 100])
@pytest.mark.parametrize("names", [PRICE_COLUMNS, ["close"], ["open"], ["high"], ["low"]], ids=str)
@pytest.mark.parametrize("row", [0, 400])
def test_a_bar_off_by_a_factor_is_left_out(market, factor, names, row):
    real = walk(**market)
    judgement = judged(scaled(real, [row], factor, names))
    assert [fault.code for fault in judgement.faults] == ["wrong_price"]
    assert_same_table(judgement.sound, without(real, row))
    silent = np.flatnonzero(judgement.doubts(np.arange(900), 200))
    assert list(silent) == list(range(row, row + 200))


@pytest.mark.parametrize(("rows", "factor"), [(1, 1.15), (3, 0.8), (30, 1 / 7.3)])
def test_a_run_of_bars_at_another_level_is_left_out(rows, factor):
    run = np.arange(400, 400 + rows)
    assert_same_table(judged(scaled(walk(), run, factor)).sound, without(walk(), run))


@pytest.mark.parametrize("names", [PRICE_COLUMNS, ["close"], ["high"]], ids=str)
@pytest.mark.parametrize("factor", [0.1, 3.7, 10])
def test_the_newest_bar_gives_no_signal_if_it_may_be_wrong(names, factor):
    assert judged(scaled(walk(), [899], factor, names)).doubts(np.array([899]), 200)[0]


@EVERY_MARKET
@pytest.mark.parametrize("left", [0.8, 0.6, 0.5, 0.25, 0.1])
def test_a_crash_counts(market, left):
    bars = scaled(walk(**market), slice(401, None), left)
    within_a_bar = scaled(bars, [400], left, ["low", "close"])
    # Overnight, and followed by wild bars.
    wild = scaled(scaled(bars, slice(401, 420), 1.06, ["high"]), slice(401, 420), 0.94, ["low"])
    for crash in (within_a_bar, wild):
        judgement = judged(crash)
        assert judgement.sound is crash
        assert all(fault.weight != "doubt" for fault in judgement.faults)


def test_another_instruments_bars_give_no_signal():
    bars = scaled(walk(move=0.001), slice(850, None), 1.15)
    assert set(judged(bars).doubts(np.arange(850, 900), 200)) == {"price_jump"}


@pytest.mark.parametrize("names", [["low"], ["close"], ["open", "low"], PRICE_COLUMNS], ids=str)
def test_a_zero_among_prices_is_refused_and_left_out_if_it_is_stored(names):
    bars = scaled(walk(), [400], 0, names)
    for some, row in ((bars, 400), (bars.take(slice(400, 401)), 0)):
        with pytest.raises(InvalidInputError, match=f"row {row} (is|are all) 0"):
            require_possible(some, "row {}".format)
    assert codes(bars) == ["wrong_price"]
    assert_same_table(judged(bars).sound, without(walk(), 400))


@pytest.mark.parametrize("share", [0.001, 0.5, 1])
def test_prices_that_cross_zero_are_let_in_and_named(share):
    real = walk(digits=1)
    level = np.quantile(real.columns["low"], share).round(1)
    bars = Table({name: real.columns[name] - level for name in PRICE_COLUMNS}, real.time)
    require_possible(bars, str)
    assert "prices_cross_zero" in codes(bars)
    assert not {"unadjusted_split", "wrong_price"} & set(codes(bars))


def test_a_negative_mark_for_a_missing_price_is_a_wrong_bar():
    assert codes(changed(walk(), [400], low=-1, close=-1)) == ["wrong_price"]


def test_a_close_that_is_mostly_outside_its_bar_is_refused():
    with pytest.raises(InvalidInputError, match="only the close is adjusted"):
        require_possible(spoil.adjusted_close(walk(), slice(800), 3), str)
