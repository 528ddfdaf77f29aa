"""Tensors that record what is done to them, as the operators of an ONNX graph.

Each primitive and stage writes its ONNX form with these. Only `export` needs the onnx package.
Use only operators that onnxruntime 1.15 has for doubles. Do not count on Min, Max or Sign to pass
a NaN on: ONNX does not promise it.
"""

import hashlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from barlens.errors import InvalidInputError


class Operator(NamedTuple):
    kind: str
    inputs: tuple[str, ...]
    attributes: tuple[tuple[str, Any], ...]


@dataclass
class Recording:
    """What is asked for twice is recorded once. Each operator follows its inputs."""

    operators: dict[Operator, str] = field(default_factory=dict)
    """Each with the name of its result."""
    constants: dict[str, NDArray[Any]] = field(default_factory=dict)

    def constant(self, values: ArrayLike) -> "Tensor":
        array = np.asarray(values, order="C")
        digest = hashlib.sha256(f"{array.dtype}{array.shape}".encode() + array.tobytes())
        name = f"c{digest.hexdigest()[:16]}"
        self.constants[name] = array
        return Tensor(self, name, len(array) if array.ndim else 1)

    def apply(self, kind: str, *inputs: "Operand", **attributes: Any) -> "Tensor":
        tensors = [each if isinstance(each, Tensor) else self.constant(each) for each in inputs]
        operator = Operator(kind, tuple(each.name for each in tensors), tuple(attributes.items()))
        name = self.operators.setdefault(operator, f"{kind.lower()}_{len(self.operators)}")
        return Tensor(self, name, max(map(len, tensors)))


@dataclass(frozen=True, eq=False)
class Tensor:
    """Operands must be of one type, so write 2.0 beside doubles and 2 beside indices."""

    recording: Recording
    name: str
    length: int
    """Of a series. `apply` takes it to be that of the longest operand, as in arithmetic."""

    def __len__(self) -> int:
        return self.length

    def apply(self, kind: str, *others: "Operand", **attributes: Any) -> "Tensor":
        return self.recording.apply(kind, self, *others, **attributes)

    def constant(self, values: ArrayLike) -> "Tensor":
        return self.recording.constant(values)

    def of_length(self, length: int) -> "Tensor":
        return Tensor(self.recording, self.name, length)

    def __getitem__(self, part: slice) -> "Tensor":
        kept = range(self.length)[part]
        if len(kept) == self.length:
            return self
        return self.apply("Slice", _int64(kept.start), _int64(kept.stop)).of_length(len(kept))

    def take(self, indices: "Operand", axis: int = 0) -> "Tensor":
        indices = indices if isinstance(indices, Tensor) else self.constant(indices)
        return self.apply("Gather", indices, axis=axis).of_length(len(self if axis else indices))

    def join(self, *others: "Operand", axis: int = 0) -> "Tensor":
        parts = [each if isinstance(each, Tensor) else self.constant(each) for each in others]
        joined = self.apply("Concat", *parts, axis=axis)
        return joined if axis else joined.of_length(len(self) + sum(map(len, parts)))

    def reshape(self, *shape: int) -> "Tensor":
        return self.apply("Reshape", _int64(*shape)).of_length(len(self))

    def reduce(self, how: str, *, keep: bool = False) -> "Tensor":
        """The `Sum`, `Mean`, `Min` or `Max` along the last axis."""
        if how == "Sum":
            return self.apply("ReduceSum", _int64(-1), keepdims=int(keep))
        return self.apply(f"Reduce{how}", axes=(-1,), keepdims=int(keep))

    def astype(self, dtype: type[np.generic]) -> "Tensor":
        return self.apply("Cast", to=np.dtype(dtype))

    def choose(self, then: "Operand", otherwise: "Operand") -> "Tensor":
        """Of a condition."""
        return self.apply("Where", then, otherwise)

    def is_nan(self) -> "Tensor":
        return self.apply("IsNaN")

    def clip(self, least: float, most: float) -> "Tensor":
        return self.apply("Clip", float(least), float(most))

    def __abs__(self) -> "Tensor":
        return self.apply("Abs")

    def __add__(self, other: "Operand") -> "Tensor":
        return self.apply("Add", other)

    def __sub__(self, other: "Operand") -> "Tensor":
        return self.apply("Sub", other)

    def __mul__(self, other: "Operand") -> "Tensor":
        return self.apply("Mul", other)

    def __truediv__(self, other: "Operand") -> "Tensor":
        return self.apply("Div", other)

    def __matmul__(self, other: "Operand") -> "Tensor":
        return self.apply("MatMul", other).of_length(len(self))

    def __lt__(self, other: Any) -> "Tensor":
        return self.apply("Less", other)

    def __le__(self, other: Any) -> "Tensor":
        return self.apply("LessOrEqual", other)

    def __gt__(self, other: Any) -> "Tensor":
        return self.apply("Greater", other)

    def __ge__(self, other: Any) -> "Tensor":
        return self.apply("GreaterOrEqual", other)

    def __and__(self, other: "Operand") -> "Tensor":
        return self.apply("And", other)

    def __or__(self, other: "Operand") -> "Tensor":
        return self.apply("Or", other)


Operand = Tensor | NDArray[Any] | float


def refuse_export(reason: str) -> NoReturn:
    raise InvalidInputError("not_exportable", reason)


def _int64(*numbers: int) -> NDArray[np.int64]:
    return np.array(numbers, np.int64)
