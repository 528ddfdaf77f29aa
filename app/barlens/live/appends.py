"""Appends wait here for their turn to write, and those that wait together share a transaction.

Bars come for every dataset at the top of the minute. Writers take turns anyway, and one thread
with one commit gets through them much sooner than hundreds with one each.
"""

import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from barlens.live.feed import Arrival, Feed, LateEntries, Postponed, Receipt
from barlens.live.review import Resources
from barlens.store.transactions import is_outage

# The first of them waits for the last.
_MOST_TOGETHER = 25
# Once for challengers' verdicts, and once for the forecasts of a backfill.
_MOST_POSTPONEMENTS = 2

_Waiting = tuple[Arrival, Future[Receipt]]


class Appends:
    """Thread-safe."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._waiting: deque[_Waiting] = deque()
        self._lock = threading.Lock()
        self._writer = ThreadPoolExecutor(1, "appends")

    def submit(self, arrival: Arrival) -> Future[Receipt]:
        receipt: Future[Receipt] = Future()
        with self._lock:
            self._waiting.append((arrival, receipt))
        self._writer.submit(self._serve)
        return receipt

    def store(self, arrivals: Sequence[Arrival]) -> list[Receipt]:
        """At once, on this thread: all of them or none."""
        late_entries: LateEntries = {}
        postponements = 0
        while True:
            try:
                with self._resources.store.watches.edit() as edit:
                    may_postpone = postponements < _MOST_POSTPONEMENTS
                    return Feed(self._resources, edit, late_entries, may_postpone).take(arrivals)
            except Postponed as postponed:
                work, postponements = postponed.work, postponements + 1
            for each in work:
                each()

    def _serve(self) -> None:
        together: dict[str, _Waiting] = {}
        with self._lock:
            while self._waiting and len(together) < _MOST_TOGETHER:
                if self._waiting[0][0].dataset in together:
                    break
                arrival, receipt = self._waiting.popleft()
                if receipt.set_running_or_notify_cancel():
                    together[arrival.dataset] = arrival, receipt
        if together:
            self._answer(list(together.values()))

    def _answer(self, together: list[_Waiting]) -> None:
        try:
            receipts = self.store([arrival for arrival, _ in together])
        except Exception as error:
            if is_outage(error):
                self._refuse([*together, *self._all_waiting()], error)
            elif len(together) == 1:
                self._refuse(together, error)
            else:
                # Nothing was saved, and only the one at fault may fail.
                for each in together:
                    self._answer([each])
        else:
            for (_, receipt), result in zip(together, receipts, strict=True):
                receipt.set_result(result)

    def _all_waiting(self) -> list[_Waiting]:
        """Each would otherwise sit through a time-out of its own."""
        with self._lock:
            waiting, self._waiting = self._waiting, deque()
        return [each for each in waiting if each[1].set_running_or_notify_cancel()]

    @staticmethod
    def _refuse(waiting: list[_Waiting], error: Exception) -> None:
        for _, receipt in waiting:
            receipt.set_exception(error)
