"""The newest rows that were last asked for. Dashboards ask for the same ones again and again."""

import threading
from collections import OrderedDict

from barlens.market.table import Table

_TAILS_KEPT = 64
_MOST_VALUES_A_TAIL = 1 << 16


class TailCache:
    """Keyed by the dataset's hash, so no entry can go stale. It holds at most about 40 MB."""

    def __init__(self) -> None:
        self._tails: OrderedDict[tuple[str, int], Table] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, sha256: str, rows: int) -> Table | None:
        with self._lock:
            if (sha256, rows) in self._tails:
                self._tails.move_to_end((sha256, rows))
            return self._tails.get((sha256, rows))

    def put(self, sha256: str, rows: int, tail: Table) -> None:
        """Makes the arrays read-only, since requests now share them."""
        if len(tail) * len(tail.columns) > _MOST_VALUES_A_TAIL:
            return
        for array in (*tail.columns.values(), tail.time):
            if array is not None:
                array.flags.writeable = False
        with self._lock:
            self._tails[sha256, rows] = tail
            if len(self._tails) > _TAILS_KEPT:
                self._tails.popitem(last=False)
