import numpy as np

from barlens.models.stages.frel.fit import fit_frel
from barlens.models.stages.frel.stage import FrelParams


def standardised(rows):
    deviation = rows.std(axis=0)
    return (rows - rows.mean(axis=0)) / np.where(deviation > 0, deviation, 1)


def fit_weights(
    rows, classes, compute, gap=0, seed=0, scale=True, progress=lambda share: None, **params
):
    """FREL on consecutive rows, which are standardised first unless `scale` is false."""
    rows = standardised(rows) if scale else rows
    rng, positions = np.random.default_rng(seed), np.arange(len(rows))
    classes, settings = np.asarray(classes, np.int64), FrelParams(**params)
    fitted = fit_frel(rows, classes, positions, gap, settings, rng, compute, progress)
    fitted.check(rows.shape[1])
    return fitted


def heaviest(fitted, count):
    return set(np.argsort(-fitted.weights)[:count].tolist())


def noise(rows, features, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, features))


def slow_noise(rows, features, window, seed=0):
    """Moving sums, so that rows fewer than `window` apart are alike."""
    sums = noise(rows + window, features, seed).cumsum(axis=0)
    return sums[window:] - sums[:-window]
