"""A watch's alarms after each bar of a made-up market, without a service."""

import numpy as np

from barlens.live import alarms
from barlens.live.journal import blank_entries
from barlens.market.period import Period
from barlens.market.series import Series
from barlens.models.report.build import Scored
from barlens.models.request import Outcomes
from barlens.models.training.gathering import gather
from barlens.models.training.train import score
from tests.support.models import SOURCE, fit
from tests.support.watches import CHEAP_MODEL


def standing_alarms(bars, history, compute, request=CHEAP_MODEL, every=1):
    """Trains on the first `history` bars. Then gives each bar's number with the alarms' codes."""
    model = fit(bars.take(slice(history)), compute, **request)
    period, horizon = Period(start=bars.time[history].item()), model.info.horizon
    material = gather(model.info, [Series(bars, SOURCE)], period, Outcomes())
    scored = score(material, material.examples, model.pipeline, model.baseline, compute)
    trades = material.markets[0].trade(scored.numbers, scored.sides)
    entries = blank_entries(scored.time.view(np.int64))
    entries["unfamiliar"] = scored.unfamiliar
    standing = set()
    for count in range(horizon + 1, len(scored), every):
        first, now = max(0, count - alarms.RECENT_BARS), scored.numbers[count - 1]
        settled = slice(first, count - horizon)
        known = Scored(**{k: v if v is None else v[settled] for k, v in vars(scored).items()})
        net = trades.net_bps[(trades.row >= scored.numbers[first]) & (trades.exit_row <= now)]
        details = {
            "unfamiliar": alarms.unfamiliar(entries[first:count], "unfamiliar" in standing),
            "decay": alarms.decay(known, model.info, "decay" in standing),
            "drawdown": alarms.drawdown(net, model.trades.net_bps, "drawdown" in standing),
        }
        standing = {code for code, detail in details.items() if detail}
        yield int(now), standing
