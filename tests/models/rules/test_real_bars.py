from tests.support.market_data import real_bars
from tests.support.models import trained_report


def test_default_rules_on_eurusd_have_skill_and_are_calibrated(market_data, opencl):
    report = trained_report(real_bars(market_data, "eurusd_h1"), opencl, kind="fptree")
    for side in (report.buy, report.sell):
        assert side.brier_skill >= 0.38
        assert side.calibration_error <= 0.03
