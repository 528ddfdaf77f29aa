import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from scipy.spatial.distance import pdist, squareform

from barlens.compute.neighbours import LabelledPoints
from barlens.models.stages.frel.objective import Energy
from tests.support.frel import fit_weights, noise, standardised


def plain_objective(log_weights, rows, classes, regularization):
    weights = np.exp(log_weights)
    distances = squareform(pdist(rows * weights, "cityblock"))
    np.fill_diagonal(distances, np.inf)
    margins = []
    for members in (classes == value for value in np.unique(classes)):
        own = distances[members]
        margins.extend(own[:, members].min(axis=1) - own[:, ~members].min(axis=1))
    return np.log1p(np.exp(margins)).mean() + regularization * (weights**2).sum()


def test_loss_worked_by_hand_skips_the_row_that_is_alone_in_its_class(compute):
    points = LabelledPoints(
        np.array([[0.0], [1], [3], [7], [8]]), np.array([0, 0, 1, 1, 2]), np.arange(5), 0
    )
    loss, _ = Energy(points, compute)(np.array([2.0]))
    margins = 2 * np.array([1 - 3, 1 - 2, 4 - 2, 4 - 1])
    assert loss == pytest.approx(np.log1p(np.exp(margins)).mean())


def test_loss_and_gradient_follow_the_plain_objective_as_neighbours_change(compute):
    rows, classes = noise(150, 5), np.arange(150) % 3
    energy = Energy(LabelledPoints(rows, classes, np.arange(150), 0), compute)
    for log_weights in noise(4, 5, seed=1):
        loss, gradient = energy(np.exp(log_weights))
        slopes = approx_fprime(log_weights, plain_objective, 1e-7, rows, classes, 0)
        assert loss == pytest.approx(plain_objective(log_weights, rows, classes, 0))
        np.testing.assert_allclose(gradient * np.exp(log_weights), slopes, atol=1e-5)


def test_the_fit_comes_within_one_percent_of_powell(opencl):
    rows = standardised(noise(500, 12))
    classes = rows[:, 0] + rows[:, 1] * rows[:, 2] + noise(500, 1, seed=1)[:, 0] / 2 > 0
    given = rows, classes, 0.01
    powell = minimize(plain_objective, np.zeros(12), given, "Powell", bounds=[(-3, 4)] * 12)

    fitted = fit_weights(rows, classes, opencl, regularization=0.01)

    assert fitted.loss[0] == pytest.approx(powell.fun, rel=0.01)
    # The reported loss belongs to the reported weights. The lightest sit at the lower bound.
    log_weights = np.log(fitted.weights / fitted.weights.min()) - 3
    assert plain_objective(log_weights, *given) == pytest.approx(fitted.loss[0])
