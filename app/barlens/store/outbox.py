"""The events that wait for the watches' webhooks."""

from collections.abc import Callable

import sqlalchemy as sa

from barlens.store.tables import watch_events, watches
from barlens.store.transactions import AnyRow, Transactions

_LACKS_COURIER = watches.c.courier.is_(None) & watches.c.name.in_(sa.select(watch_events.c.watch))
_WITHOUT_COURIER = sa.select(watches.c.name).where(_LACKS_COURIER)
# An event that a receiver keeps refusing lets the others pass.
_ATTEMPTS_IN_TURN = 6


class Outbox:
    """A watch with events has one courier at a time, which is the key of a workflow."""

    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions

    def send_couriers(self, enqueue: Callable[[sa.Connection], str]) -> bool:
        """Calls `enqueue` for each watch that needs a courier. False if none does."""
        if not self._transactions.query(_WITHOUT_COURIER):
            return False
        with self._transactions.write() as connection:
            for watch in connection.execute(_WITHOUT_COURIER.limit(20)).all():
                of_watch = sa.update(watches).where(watches.c.name == watch.name)
                connection.execute(of_watch.values(courier=enqueue(connection)))
        return True

    def next_event(self, courier: str) -> AnyRow | None:
        """With its watch's `webhook` and `secret`."""
        rows = self._transactions.query(
            sa.select(watch_events, *watches.c["webhook", "secret"])
            .join_from(watch_events, watches)
            .where(watches.c.courier == courier)
            .order_by(watch_events.c.attempts // _ATTEMPTS_IN_TURN, watch_events.c.number)
            .limit(1)
        )
        return rows[0] if rows else None

    def note_delivery(self, event: str) -> None:
        self._transactions.touch(sa.delete(watch_events).where(watch_events.c.id == event))

    def note_failure(self, event: str) -> None:
        failed = sa.update(watch_events).where(watch_events.c.id == event)
        self._transactions.touch(failed.values(attempts=watch_events.c.attempts + 1))

    def give_up(self, watch: str, older_than: float) -> None:
        events = watch_events.c
        old = sa.delete(watch_events).where(events.watch == watch, events.created_at < older_than)
        with self._transactions.write() as connection:
            connection.execute(old)

    def dismiss(self, courier: str) -> None:
        self._transactions.touch(
            sa.update(watches).where(watches.c.courier == courier).values(courier=None)
        )

    def waiting(self) -> dict[str, int]:
        """How many events each watch has yet to deliver, if any."""
        counts = sa.select(watch_events.c.watch, sa.func.count().label("events"))
        rows = self._transactions.query(counts.group_by(watch_events.c.watch))
        return {row.watch: row.events for row in rows}
