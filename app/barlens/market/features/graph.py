"""Features as a graph of primitives, in which what they share appears once."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from barlens.market.features.primitives import PRIMITIVES


@dataclass(frozen=True, eq=False)
class Node:
    """A primitive, or a leaf: `constant` (a number), `column` (a name), `time` (epoch seconds)."""

    operation: str
    inputs: tuple["Node", ...] = field(repr=False)
    settings: tuple[Any, ...]
    lookback: int
    """How many earlier bars one value needs."""

    @property
    def constant(self) -> float | None:
        return self.settings[0] if self.operation == "constant" else None


class Graph:
    def __init__(self) -> None:
        self._nodes: dict[tuple[Any, ...], Node] = {}
        self.cost = 0.0
        """Roughly, in nanoseconds a bar."""

    def __len__(self) -> int:
        return len(self._nodes)

    def copy(self) -> "Graph":
        other = Graph()
        other._nodes, other.cost = self._nodes.copy(), self.cost
        return other

    def number(self, value: float) -> Node:
        return self.node("constant", settings=(float(value),))

    def node(self, operation: str, *inputs: Node, settings: tuple[Any, ...] = ()) -> Node:
        """The one node that does this. Arithmetic on constants is done here."""
        by_one = operation == "divide" and inputs[1].constant == 1
        if by_one or (operation, settings) in (("lag", (0,)), ("sum", (1,))):
            return inputs[0]
        if inputs and all(each.constant is not None for each in inputs):
            with np.errstate(all="ignore"):
                numbers = (np.float64(each.settings[0]) for each in inputs)
                return self.number(PRIMITIVES[operation].compute(*numbers))
        key = (operation, inputs, settings)
        if key not in self._nodes:
            self._nodes[key] = Node(*key, _lookback(*key))
            self.cost += PRIMITIVES[operation].cost(*settings) if inputs else 0
        return self._nodes[key]

    def needed_for(self, outputs: list[Node]) -> list[Node]:
        """Each after its inputs."""
        needed = set(outputs)
        for node in reversed(self._nodes.values()):
            if node in needed:
                needed.update(node.inputs)
        return [node for node in self._nodes.values() if node in needed]


def _lookback(operation: str, inputs: tuple[Node, ...], settings: tuple[Any, ...]) -> int:
    lookbacks = [each.lookback for each in inputs]
    if inputs and (primitive := PRIMITIVES[operation]).reach:
        lookbacks[0] = lookbacks[0] * primitive.stride(*settings) + primitive.reach(*settings)
    return max(lookbacks, default=0)
