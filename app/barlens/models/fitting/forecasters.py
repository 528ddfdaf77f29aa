"""The rule set and the network, each on the inputs that its stage gives it."""

from barlens.arrays import MappedRows
from barlens.models.fitting.context import Fitting
from barlens.models.progress import Progress
from barlens.models.stages.forecasters import Perceptron, Rules
from barlens.models.stages.perceptron.fit import fit_network
from barlens.models.stages.perceptron.params import PerceptronParams
from barlens.models.stages.rules.fit import fit_rules
from barlens.models.stages.rules.params import RuleParams
from barlens.models.stages.selection import Selection


def fit_rule_stage(fitting: Fitting, progress: Progress) -> Rules:
    values = fitting.features
    if selection := fitting.pipeline.find(Selection):
        values = MappedRows(values, lambda raw: raw[:, selection.kept], len(selection.kept))
    params = RuleParams(**fitting.plan.params)
    ruleset = fit_rules(values, fitting.labels, fitting.gap, params, fitting.compute, progress)
    fitting.facts["rules"] = len(ruleset.confidence)
    return Rules(ruleset)


def fit_perceptron(fitting: Fitting, progress: Progress) -> Perceptron:
    scaled, softmax = fitting.standardised, fitting.view(lambda flow: flow.softmax)
    params = PerceptronParams(**fitting.plan.params)
    return Perceptron(
        fit_network(scaled, softmax, fitting.labels, fitting.gap, params, fitting.rng, progress)
    )
