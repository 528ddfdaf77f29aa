from tests.support.market_data import real_bars
from tests.support.models import trained_report


def test_on_gold_it_beats_the_naive_table_and_is_calibrated(market_data, numpy_compute):
    bars = real_bars(market_data, "xauusd_h1")
    select = {"top": 16, "bootstraps": 1, "bootstrap_size": 1000}
    report = trained_report(bars, numpy_compute, kind="perceptron", select=select)
    assert report.beats_naive
    for side in (report.buy, report.sell):
        assert side.gain_over_naive_interval[0] > 0.01
        assert side.calibration_error <= 0.025
