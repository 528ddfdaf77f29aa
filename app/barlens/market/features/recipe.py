"""How bars become features."""

import math
from typing import Annotated, Self

from pydantic import Field, model_validator

from barlens.schema import Schema

BAR_VALUES = ("lower", "upper", "body", "rsi", "cci", "atr", "macd", "macd_signal")
FLAG_NAMES = ("lower_low", "higher_high")

_WARM_UP = 200
_RSI, _MACD_SLOW, _MACD_SIGNAL = 14, 26, 9

Period = Annotated[int, Field(ge=1, le=1000)]


class Recipe(Schema):
    """Eight values for each bar of a window, newest bar first."""

    window: Period = 20
    """Bars in a row."""
    relative: bool = True
    """Divide price-unit values by the newest ATR, and add `lower_low` and `higher_high`."""
    rsi: Period = _RSI
    cci: Period = 14
    atr: Period = 14
    macd: tuple[Period, Period, Period] = (12, _MACD_SLOW, _MACD_SIGNAL)
    """The fast, slow and signal periods."""

    @model_validator(mode="after")
    def _fast_before_slow(self) -> Self:
        if self.macd[0] >= self.macd[1]:
            raise ValueError("macd is [fast, slow, signal], and fast must be less than slow")
        return self

    @property
    def warm_up(self) -> int:
        """Bars before the first window, in which RSI and the EMAs forget how they started."""
        _, slow, signal = self.macd
        for_rsi = math.ceil(_WARM_UP * self.rsi / _RSI)
        for_macd = math.ceil(_WARM_UP * slow / _MACD_SLOW) + signal - _MACD_SIGNAL
        return max(_WARM_UP, for_rsi, for_macd, self.cci, self.atr)

    @property
    def bars_needed(self) -> int:
        return self.warm_up + self.window

    @property
    def names(self) -> list[str]:
        names = [f"{value}_{lag}" for lag in range(self.window) for value in BAR_VALUES]
        return [*names, *FLAG_NAMES] if self.relative else names
