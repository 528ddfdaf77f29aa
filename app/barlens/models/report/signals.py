"""From probabilities to a call."""

from typing import Any, Literal, NamedTuple, Self

import numpy as np

from barlens.arrays import Flags, Float64
from barlens.market.trades import Int8

Signal = Literal["buy", "sell", "none"]

_NAMES = np.array(["none", "buy", "sell"], object)
_LEAST_PROBABILITY = 0.5
_ABOVE_BASE_RATE = 0.02
_ABOVE_BASE_LEAD = 0.04


class SignalRule(NamedTuple):
    """A side is called where it reaches its floor, and passes the other side by its lead."""

    buy_floor: float = 0
    sell_floor: float = 0
    buy_lead: float = 0
    sell_lead: float = 0

    @classmethod
    def at(cls, threshold: float) -> Self:
        return cls(threshold, threshold)

    @classmethod
    def default(cls, base_rates: Float64, by_lead: bool) -> Self:
        """Either way, a model that only gives its base rates calls nothing."""
        buy, sell = base_rates.tolist()
        if by_lead:
            return cls(
                0, 0, *(max(0, lead + _ABOVE_BASE_LEAD) for lead in (buy - sell, sell - buy))
            )
        return cls(*(max(_LEAST_PROBABILITY, rate + _ABOVE_BASE_RATE) for rate in (buy, sell)))

    @classmethod
    def above(cls, floors: Float64) -> Self:
        """Of two sides that reach their own floors, the one that passes it by more."""
        buy, sell = floors.tolist()
        return cls(buy, sell, buy - sell, sell - buy)

    def passes(self, probabilities: Float64) -> Flags:
        """(n, 2): whether each side reaches its floor, whatever the other does."""
        return probabilities >= np.array([self.buy_floor, self.sell_floor])

    def sides(self, probabilities: Float64) -> Int8:
        """(n,) from (n, 2): 1 for buy, -1 for sell and 0 for none."""
        buy, sell = probabilities[:, 0], probabilities[:, 1]
        lead = buy - sell
        buys = (lead > self.buy_lead) & (buy >= self.buy_floor)
        sells = (lead < -self.sell_lead) & (sell >= self.sell_floor)
        sides: Int8 = buys.view(np.int8) - sells.view(np.int8)
        return sides


def signal_names(sides: Int8) -> list[Signal]:
    names: list[Signal] = _NAMES[sides].tolist()
    return names


def exits(sides: Int8, close: Float64, reach: Float64 | float, horizon: int) -> dict[str, Any]:
    """Where and when each signal's trade leaves. `reach` is NaN for a label without levels."""
    toward_target = np.where(sides, sides * reach, np.nan)
    return {
        "stop": close - toward_target,
        "target": close + toward_target,
        "exit_after": [horizon if side else None for side in sides.tolist()],
    }
