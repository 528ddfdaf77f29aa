"""The primitives that go bar by bar."""

from collections.abc import Callable
from operator import add, mul, sub

import numpy as np

from barlens.arrays import Float64
from barlens.market.features.primitives.primitive import Primitive, if_defined
from barlens.market.table import LARGEST_VALUE
from barlens.tensors import Tensor


def ratio(numerator: Float64 | float, denominator: Float64 | float) -> Float64:
    """The quotient, or 0 where the denominator is 0 or so near it that a price would overflow."""
    quotient: Float64 = numerator / np.where(
        np.abs(denominator) <= 1 / LARGEST_VALUE, np.inf, denominator
    )
    return quotient


def _ratio_onnx(numerator: Tensor, denominator: Tensor) -> Tensor:
    return numerator / (abs(denominator) <= 1 / LARGEST_VALUE).choose(np.inf, denominator)


def _finite(function: Callable[..., Float64]) -> Callable[..., Float64]:
    """An infinity would pass for a number in the next comparison or division."""

    def compute(*series: Float64) -> Float64:
        result = function(*series)
        return np.where(np.isinf(result), np.nan, result)

    return compute


def _finite_onnx(result: Tensor) -> Tensor:
    return result.apply("IsInf").choose(np.nan, result)


def _power(base: Float64, exponent: Float64) -> Float64:
    # NumPy takes NaN ** 0 and 1 ** NaN for 1.
    return np.where(np.isnan(base + exponent), np.nan, np.power(base, exponent))


def _power_onnx(base: Tensor, exponent: Tensor) -> Tensor:
    return _finite_onnx(if_defined(base + exponent, base.apply("Pow", exponent)))


def _where(condition: Float64, then: Float64, otherwise: Float64) -> Float64:
    return np.where(np.isnan(condition), np.nan, np.where(condition != 0, then, otherwise))


def _where_onnx(condition: Tensor, then: Tensor, otherwise: Tensor) -> Tensor:
    return if_defined(condition, (abs(condition) > 0.0).choose(then, otherwise))


PRIMITIVES: dict[str, Primitive] = {
    "add": Primitive(np.add, add),
    "subtract": Primitive(np.subtract, sub),
    "multiply": Primitive(np.multiply, mul),
    "divide": Primitive(_finite(np.divide), lambda left, right: _finite_onnx(left / right)),
    "ratio": Primitive(ratio, _ratio_onnx),
    "power": Primitive(_finite(_power), _power_onnx, cost=lambda: 20),
    "abs": Primitive(np.abs, abs),
    "log": Primitive(_finite(np.log), lambda x: _finite_onnx(x.apply("Log")), cost=lambda: 8),
    "sqrt": Primitive(np.sqrt, lambda x: x.apply("Sqrt")),
    "sign": Primitive(np.sign, lambda x: if_defined(x, x.apply("Sign"))),
    "min": Primitive(np.minimum, lambda a, b: ((a < b) | a.is_nan()).choose(a, b)),
    "max": Primitive(np.maximum, lambda a, b: ((a > b) | a.is_nan()).choose(a, b)),
    "less": Primitive(
        lambda left, right: np.heaviside(right - left, 0.0),
        lambda left, right: if_defined(right - left, (left < right).astype(np.float64)),
    ),
    "where": Primitive(_where, _where_onnx),
    "fill": Primitive(
        lambda values, other: np.where(np.isnan(values), other, values),
        lambda values, other: values.is_nan().choose(other, values),
    ),
}
