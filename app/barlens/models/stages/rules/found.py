"""Rules as a search finds them, each scored by a lower bound of its confidence."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from barlens.arrays import Float64, Int32


@dataclass(frozen=True)
class Found:
    """Some rules of one side."""

    paths: Int32
    """(rules, max_length): items in descending support, padded with NO_ITEM."""

    scores: Float64

    def __len__(self) -> int:
        return len(self.scores)

    @classmethod
    def best_of(cls, batches: Iterable[Self], most: int, max_length: int) -> Self:
        """Highest score first, and earlier first among equals. Holds few more than `most`."""
        held = [cls(np.empty((0, max_length), np.int32), np.empty(0))]
        for batch in batches:
            held.append(batch)
            if sum(map(len, held)) > 2 * most:
                held = [cls._merged(held, most)]
        return cls._merged(held, most)

    @classmethod
    def _merged(cls, batches: list[Self], most: int) -> Self:
        scores = np.concatenate([batch.scores for batch in batches])
        order = np.argsort(-scores, kind="stable")[:most]
        return cls(np.concatenate([batch.paths for batch in batches])[order], scores[order])


def lower_bound(hits: NDArray[np.integer], matches: NDArray[np.integer], z: float) -> Float64:
    """The lower end of Wilson's interval for hits / matches."""
    spread = z * np.sqrt(hits * (1 - hits / matches) + z * z / 4)
    # This form has no subtraction, so no hits give exactly 0.
    bound: Float64 = hits * (hits / matches) / (hits + z * z / 2 + spread)
    return bound
