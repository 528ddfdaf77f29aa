import numpy as np

from barlens.models.report.signals import signals


def test_the_larger_side_signals_once_it_reaches_the_threshold():
    probabilities = np.array([[0.5, 0.1], [0.6, 0.7], [0.49, 0.1], [0.8, 0.8], [0.0, 0.5]])
    calls = signals(probabilities, 0.5)
    assert calls.dtype == np.int8
    assert calls.tolist() == [1, -1, 0, 0, -1]
