from dataclasses import replace

import numpy as np
import pytest

from barlens.models.stages.frel.stage import FeatureWeights

SOUND = FeatureWeights(np.array([70.0, 30, 0]), np.zeros(3), np.empty(0), np.array([0.5]))


@pytest.mark.parametrize(
    ("field", "values", "complaint"),
    [
        ("weights", [70.0, 30], "expected an array"),
        ("weights", [70, 30, 0], "expected an array"),
        ("weights", [70, 30, np.nan], "not finite"),
        ("weights", [70.0, 40, -10], "negative"),
        ("weights", [1e308, 1e308, 0], "sum to 100"),
        ("spread", [0.0], "expected an array"),
        ("p_values", [0.5], "expected an array"),
        ("p_values", [0.5, 2, 1], "not a probability"),
        ("loss", [], "expected an array"),
    ],
)
def test_damaged_arrays_are_refused(field, values, complaint):
    SOUND.check(3)
    with pytest.raises(ValueError, match=complaint):
        replace(SOUND, **{field: np.array(values)}).check(3)
