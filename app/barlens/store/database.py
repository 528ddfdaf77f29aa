"""The database, as one repository for each kind of thing in it."""

from barlens.store.datasets import DatasetRepository
from barlens.store.engines import open_engine
from barlens.store.jobs import JobRepository
from barlens.store.models import ModelRepository
from barlens.store.runs import RunRepository
from barlens.store.transactions import Transactions
from barlens.store.urls import display_url, parse_url
from barlens.store.workers import WorkerRepository


class Store:
    """Thread-safe. It connects on first use, and again by itself after an outage."""

    def __init__(self, database_url: str) -> None:
        url = parse_url(database_url)
        self.display_url = display_url(url)
        self.engine = open_engine(url)
        self._transactions = Transactions(self.engine)
        self.models = ModelRepository(self._transactions)
        self.datasets = DatasetRepository(self._transactions)
        self.jobs = JobRepository(self._transactions)
        self.runs = RunRepository(self._transactions)
        self.workers = WorkerRepository(self._transactions)

    def migrate(self) -> None:
        """Safe when several processes call it at once."""
        # Alembic is slow to import, and a process that only serves never needs it.
        from barlens.store.migration import upgrade

        with self._transactions.write() as connection:
            upgrade(connection)

    def close(self) -> None:
        self.engine.dispose()
