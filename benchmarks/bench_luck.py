"""How often a search of a random walk is proven, and how often one finds a planted edge.

Nothing is charged, which gives luck its best chance. The trials are small, to keep this short.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from barlens.compute.backend import Compute
from barlens.market.table import Table
from barlens.research.evaluations import walk_forward
from barlens.research.request import EvaluationRequest
from barlens.research.searches.plan import before
from barlens.research.searches.verdict import passes_luck
from benchmarks.harness import Bench, Result, timed
from tests.support.markets import drifting_walk
from tests.support.models import no_progress, with_columns
from tests.support.searches import QUICK, Search, hinted_walk

_BARS, _FOLDS, _WALKS, _PLANTED = 3000, 3, 100, 10
_TRAIN = QUICK | {"params": {"clusters": 8, "max_iter": 3}}
_USUAL = {
    "recipe.add.move": [
        "(close - open) / atr(14)",
        "(close - low) / atr(14)",
        "change(close, 3) / atr(14)",
        "rsi(close, 7)",
    ],
    "label": [
        {"type": "fractal"},
        {"type": "return", "horizon": 2, "atr_multiple": 0},
        {"type": "barrier", "horizon": 6},
    ],
    "threshold": [0.25, 0.35],
}
# On noise, many usual trials learn nothing and trade alike. These learn a label that is unrelated
# to prices, each through its own noise, so they all trade, and nearly independently.
_TOSSING = _TRAIN | {"label": None, "side": "toss", "threshold": 0}
_TOSSES = {"recipe.add.move": [f"coin + 3 * lag(coin, {bars})" for bars in range(1, 25)]}
_ONE_SEES_IT = {"recipe.add.move": [f"lag({hint}, {n})" for hint in "wxyz" for n in range(6)]}


def run(bench: Bench) -> Iterator[Result]:
    compute = Compute()
    for name, train, vary in [("usual", _TRAIN, _USUAL), ("independent", _TOSSING, _TOSSES)]:
        walks = timed(partial(_tally, compute, train, vary), 1)
        job = f"24 {name} trials on a random walk of {_BARS:,} bars"
        yield Result(job, walks.seconds / _WALKS, note=walks.value)
    planted = timed(lambda: sum(_is_found(compute, seed) for seed in range(_PLANTED)), 1)
    note = f"found and proven in {planted.value} of {_PLANTED}"
    yield Result("24 trials, of which one sees an edge", planted.seconds / _PLANTED, note=note)


def _tally(compute: Compute, train: dict, vary: dict) -> str:
    proven = passed = alone = 0
    for seed in range(_WALKS):
        search = Search(_walk_with_a_coin(seed), compute, train, vary=vary, folds=_FOLDS)
        proven += search.result.proven
        passed += passes_luck(search.result.trials[0])
        alone += _is_proven_alone(search, compute)
    return (
        f"of {_WALKS}, {proven} proven (at most 5 may be), and {passed} with a p below 0.05; "
        f"the best trial alone would have been proven in {alone}"
    )


def _walk_with_a_coin(seed: int) -> Table:
    coin = np.random.default_rng([seed, 4]).normal(size=_BARS)
    return with_columns(drifting_walk(_BARS, seed), coin=coin, toss=np.sign(coin))


def _is_proven_alone(search: Search, compute: Compute) -> bool:
    """By an evaluation of the best trial on the unlocked rows."""
    values = search.result.trials[0].values
    fit = next(fit for fit in search.fits if values in [trial.values for trial in fit.trials])
    training = before(search.request.training_with(values), fit.times[-1])
    plan = fit.plan.model_copy(update={"threshold": training.threshold})
    request = EvaluationRequest(train=training, folds=_FOLDS)
    return walk_forward(request, plan, search.data_of(fit), compute, no_progress)[0].proven


def _is_found(compute: Compute, seed: int) -> bool:
    result = Search(
        hinted_walk(_BARS, seed), compute, _TRAIN, vary=_ONE_SEES_IT, folds=_FOLDS
    ).result
    return result.proven and result.best["recipe"]["add"]["move"] == "lag(y, 0)"
