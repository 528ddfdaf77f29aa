"""Puts a report together from forecasts and what happened."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from barlens.arrays import Flags, Float64, Times
from barlens.market.times import iso_times
from barlens.models.report import figures
from barlens.models.report.figures import Blocks, Estimate
from barlens.models.report.schema import OverallReport, Report, SideReport
from barlens.models.report.signals import signals
from barlens.models.report.verdict import beats_naive, verdict


@dataclass(frozen=True)
class Scored:
    """Rows in time order. Each (n, 2) array holds buy, then sell."""

    probabilities: Float64
    """(n, 2)"""
    unfamiliar: Flags
    """(n,)"""
    labels: Flags
    """(n, 2)"""
    base_rates: Float64
    """(n, 2): those of the rows that trained the model which made each forecast."""
    naive: Float64
    """(n, 2)"""
    returns: Float64 | None
    """(n,): the price's move over the horizon as a fraction, NaN where unknown."""
    time: Times | None
    """(n,)"""
    in_sample: Flags
    """(n,): whether the model trained on the row."""

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rows of consecutive folds as one series."""
        joined: dict[str, Any] = {}
        for field in fields(cls):
            arrays = [getattr(part, field.name) for part in parts]
            joined[field.name] = None if arrays[0] is None else np.concatenate(arrays)
        return cls(**joined)


def build_report(scored: Scored, horizon: int, threshold: float, cost_bps: float) -> Report:
    """`horizon` is how many rows ahead the labels and returns look."""
    rows, in_sample_rows = len(scored), int(scored.in_sample.sum())
    blocks = Blocks(rows, horizon)
    positions = signals(scored.probabilities, threshold).astype(np.float64)
    overall = _overall(scored, positions, cost_bps, blocks)
    period = iso_times(scored.time[[0, -1]]) if scored.time is not None and rows else (None, None)
    return Report(
        verdict=verdict(overall, rows, in_sample_rows, cost_bps),
        beats_naive=beats_naive(overall, in_sample_rows),
        rows=rows,
        start=period[0],
        end=period[1],
        horizon=horizon,
        threshold=threshold,
        cost_bps=cost_bps,
        in_sample_rows=in_sample_rows,
        buy=_side(scored, 0, positions.clip(min=0), cost_bps, blocks),
        sell=_side(scored, 1, positions.clip(max=0), cost_bps, blocks),
        overall=overall,
    )


def _overall(scored: Scored, positions: Float64, cost_bps: float, blocks: Blocks) -> OverallReport:
    always_long, returns = np.ones(len(scored)), scored.returns
    drift = figures.mean_return_bps(returns, always_long, 0, blocks).value
    excess = None if returns is None or drift is None else returns - drift / figures.BPS
    return OverallReport(
        signals=int(np.count_nonzero(positions)),
        market_return_bps=drift,
        **_with_intervals(
            gain_over_naive=figures.skill_gain(
                scored.probabilities, scored.naive, scored.base_rates, scored.labels, blocks
            ),
            direction_gain=_direction_gain(scored, blocks),
            mean_return_bps=figures.mean_return_bps(returns, positions, cost_bps, blocks),
            excess_return_bps=figures.mean_return_bps(excess, positions, 0, blocks),
        ),
    )


def _direction_gain(scored: Scored, blocks: Blocks) -> Estimate:
    """Over a rival that shares out the model's own buy + sell as the base rates do."""
    if not scored.base_rates.all():
        return Estimate()
    shares = scored.base_rates / scored.base_rates.sum(axis=1, keepdims=True)
    rival = scored.probabilities.sum(axis=1, keepdims=True) * shares
    return figures.skill_gain(scored.probabilities, rival, scored.base_rates, scored.labels, blocks)


def _side(
    scored: Scored, side: int, positions: Float64, cost_bps: float, blocks: Blocks
) -> SideReport:
    probabilities, labels = scored.probabilities[:, side], scored.labels[:, side]
    naive, base_rates = scored.naive[:, side], scored.base_rates[:, side]

    def gain(forecast: Float64, rival: Float64) -> Estimate:
        return figures.skill_gain(
            forecast[:, None], rival[:, None], base_rates[:, None], labels[:, None], blocks
        )

    bins = figures.calibration_bins(probabilities, labels, blocks)
    return SideReport(
        training_base_rate=float(base_rates.mean()) if len(scored) else None,
        calibration=bins,
        signals=int(np.count_nonzero(positions)),
        **_with_intervals(
            base_rate=blocks.share(labels, np.ones_like(labels)),
            brier_skill=gain(probabilities, base_rates),
            naive_skill=gain(naive, base_rates),
            gain_over_naive=gain(probabilities, naive),
            auc=figures.auc(probabilities, labels, blocks),
            calibration_error=figures.calibration_error(bins),
            hit_rate=blocks.share(labels, positions != 0),
            mean_return_bps=figures.mean_return_bps(scored.returns, positions, cost_bps, blocks),
        ),
    )


def _with_intervals(**estimates: Estimate) -> dict[str, Any]:
    values = {name: estimate.value for name, estimate in estimates.items()}
    return values | {f"{name}_interval": estimate.interval for name, estimate in estimates.items()}
