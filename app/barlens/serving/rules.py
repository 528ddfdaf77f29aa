"""A model's rules in words, and how each does on other rows."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from barlens.arrays import Flags, Float64, blocks
from barlens.errors import LimitError
from barlens.market.features.wording import describe_range
from barlens.market.period import Period
from barlens.market.series import Series
from barlens.models.model import Model
from barlens.models.stages.pipeline import Pipeline
from barlens.models.stages.rules.ruleset import Rule
from barlens.models.stages.rules.stage import Rules
from barlens.models.stages.sides import Sides
from barlens.models.training.examples import Material
from barlens.models.training.gathering import gather
from barlens.research.request import EvaluationRequest, check_evaluation
from barlens.schema import Schema
from barlens.serving.learned import lacks, selected_names

# Rules times rows: some tens of seconds.
_MOST_WORK = 2_000_000_000


class RuleScore(Schema):
    rows: int
    """Those that meet its conditions, whether or not a better rule decides them."""
    hit_rate: float | None
    """The share of them that have its label."""
    mean_return_bps: float | None
    """What trading this rule alone made a trade, after the model's costs."""


class ListedRule(Rule):
    text: str
    scored: RuleScore | None = None


class RuleTable(Schema):
    rules: list[ListedRule]
    in_sample_rows: int | None = None
    """How many of the scored rows the model trained on."""


def count_rules(model: Model, page: slice) -> int:
    return len(range(sum(len(rules.ruleset.rule_node) for _, rules in _rule_stages(model)))[page])


def rule_table(model: Model, page: slice = slice(None)) -> RuleTable:
    """A page takes from both sides in turn, so that a short one shows the best of each."""
    found = _rule_stages(model)
    ranked = [
        (rank, side, number, owner)
        for owner, (_, stage) in enumerate(found)
        for side, own in groupby(enumerate(stage.ruleset.rule_sides), key=lambda each: each[1])
        for rank, (number, _) in enumerate(own)
    ]
    names = [selected_names(model, pipeline) for pipeline, _ in found]
    rules = [
        found[owner][1].ruleset.describe(names[owner], [number])[0]
        for _, _, number, owner in sorted(sorted(ranked)[page], key=lambda each: each[1])
    ]
    return RuleTable(rules=[ListedRule(**dict(rule), text=_text(rule, model)) for rule in rules])


def scored_table(
    table: RuleTable, model: Model, series: Series, period: Period, max_values: int
) -> RuleTable:
    if model.info.trades:
        lacks(model, "label to score its rules by: evaluate it on a list of `trades`")
    request = EvaluationRequest.model_construct(start=period.start, end=period.end)
    check_evaluation(request, model, [series], max_values)
    if (work := len(table.rules) * len(series.table)) > _MOST_WORK:
        most = len(table.rules) * _MOST_WORK // work
        raise LimitError("too_many_rules", f"On so many rows, give a `limit` of at most {most:,}.")
    material = gather(model.info, [series], period, request.outcomes_for(model.info, series.table))
    columns = _columns(material, table.rules)
    return RuleTable(
        rules=[
            rule.model_copy(update={"scored": _score(rule, _meets(rule, columns), material)})
            for rule in table.rules
        ],
        in_sample_rows=int(material.seen_by(model, material.examples).sum()),
    )


def _rule_stages(model: Model) -> list[tuple[Pipeline, Rules]]:
    """A trade filter has one for each side."""
    sides = model.pipeline.find(Sides)
    pipelines = (sides.buy, sides.sell) if sides else (model.pipeline,)
    found = [(each, rules) for each in pipelines if (rules := each.find(Rules))]
    return found or lacks(model, "rules")


def _text(rule: Rule, model: Model) -> str:
    recipe = model.info.recipe
    conditions = (describe_range(c.feature, c.low, c.high, recipe) for c in rule.conditions)
    return f"{rule.side.title()} when {', and '.join(conditions)}."


def _columns(material: Material, rules: Sequence[Rule]) -> dict[str, Float64]:
    """Only the features that the rules read."""
    names = sorted({condition.feature for rule in rules for condition in rule.conditions})
    places = [material.plan.features.index(name) for name in names]
    rows = material.rows_of(material.examples)
    parts = [rows[block][:, places].T for block in blocks(rows.shape[0], rows.shape[1])]
    return dict(zip(names, np.hstack(parts), strict=True))


def _meets(rule: Rule, columns: dict[str, Float64]) -> Flags:
    bounds = []
    for condition in rule.conditions:
        values = columns[condition.feature]
        bounds += [] if condition.low is None else [values >= condition.low]
        bounds += [] if condition.high is None else [values < condition.high]
    meets: Flags = np.logical_and.reduce(bounds)
    return meets


def _score(rule: Rule, meets: Flags, material: Material) -> RuleScore:
    examples, (market,), is_sell = material.examples, material.markets, rule.side == "sell"
    assert examples.labels is not None
    hits, net = examples.labels[meets, int(is_sell)], np.empty(0)
    if market.moves is not None:
        sides = np.full(len(hits), -1 if is_sell else 1, np.int8)
        net = market.trade(examples.numbers[meets], sides).net_bps
    return RuleScore(
        rows=len(hits),
        hit_rate=hits.mean() if len(hits) else None,
        mean_return_bps=net.mean() if len(net) else None,
    )
