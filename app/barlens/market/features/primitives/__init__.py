"""The closed set of operations that every feature is made of, each with how far back it looks.

A series is oldest first. An operation leaves out the first bars, for which it has no value, so
series line up at their ends. A value comes from its own and earlier bars only, in an order that
later bars cannot change. NaN is an undefined value, and whatever reads one is undefined too.

Each has a second form, for an ONNX graph. It gets and gives series of the same lengths.
"""

from barlens.market.features.primitives import arithmetic, calendar, windows

PRIMITIVES = arithmetic.PRIMITIVES | windows.PRIMITIVES | calendar.PRIMITIVES
