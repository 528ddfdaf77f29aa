"""backtesting.py, trading a series of signals: the reference for simulated trades."""

import warnings

import numpy as np
import pandas as pd
from backtesting import Backtest, Strategy

from barlens.market.table import PRICE_COLUMNS, Table


class FollowSignals(Strategy):
    signals = horizon = upper = lower = None

    def init(self) -> None:
        pass

    def next(self) -> None:
        now = len(self.data) - 1
        for trade in self.trades:
            if now < trade.tag + self.horizon:
                return
            trade.close()
        if side := self.signals[now]:
            levels = (None, None) if self.upper is None else (self.lower[now], self.upper[now])
            stop, target = levels[::side]
            (self.buy if side > 0 else self.sell)(size=1, sl=stop, tp=target, tag=now)


def backtest(
    bars: Table,
    signals: np.ndarray,
    horizon: int,
    levels: tuple[np.ndarray, np.ndarray] | None,
    relative_spread: float = 0,
) -> pd.DataFrame:
    """Its list of closed trades, with the signal's row as `Tag`. `levels` are lower and upper."""
    frame = pd.DataFrame({name.title(): bars.columns[name] for name in PRICE_COLUMNS}, bars.time)
    lower, upper = levels or (None, None)
    test = Backtest(frame, FollowSignals, cash=1e12, spread=relative_spread)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some trades remain open")
        warnings.filterwarnings("ignore", "DatetimeIndex.dayofweek")
        results = test.run(signals=signals.tolist(), horizon=horizon, lower=lower, upper=upper)
    return results["_trades"]
