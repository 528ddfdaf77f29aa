import numpy as np
import pytest

from barlens.models.report.signals import SignalRule, exits


def test_the_larger_side_signals_once_it_reaches_the_threshold():
    probabilities = np.array([[0.5, 0.1], [0.6, 0.7], [0.49, 0.1], [0.8, 0.8], [0.0, 0.5]])
    assert SignalRule.at(0.5).sides(probabilities).tolist() == [1, -1, 0, 0, -1]


@pytest.mark.parametrize("by_lead", [False, True])
@pytest.mark.parametrize("base_rates", [[0.512, 0.488], [0.2, 0.7], [0.9, 0.0], [0.0, 0.0]])
def test_the_base_rates_are_never_a_signal(base_rates, by_lead):
    rule = SignalRule.default(np.array(base_rates), by_lead)
    assert not rule.sides(np.array([base_rates])).any()


def test_by_default_a_side_needs_a_half_and_a_little_more_than_its_base_rate():
    rule = SignalRule.default(np.array([0.6, 0.2]), by_lead=False)
    probabilities = np.array([[0.61, 0.2], [0.63, 0.2], [0.3, 0.49], [0.3, 0.5]])
    assert rule.sides(probabilities).tolist() == [0, 1, 0, -1]


def test_on_moves_a_side_needs_a_lead_beyond_its_usual_one():
    rule = SignalRule.default(np.array([0.3, 0.2]), by_lead=True)
    probabilities = np.array([[0.46, 0.21], [0.55, 0.45], [0.22, 0.21], [0.2, 0.21]])
    assert rule.sides(probabilities).tolist() == [1, 0, 0, -1]


def test_the_stop_lies_against_the_signal():
    found = exits(np.array([1, -1, 0], np.int8), np.full(3, 100.0), np.full(3, 2.0), 4)
    np.testing.assert_equal(found["stop"], [98, 102, np.nan])
    np.testing.assert_equal(found["target"], [102, 98, np.nan])
    assert found["exit_after"] == [4, 4, None]
