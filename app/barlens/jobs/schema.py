"""The one call that readies a database, made before the API or a worker starts."""

from barlens.jobs.queue import create_tables
from barlens.store.database import Store
from barlens.store.failures import explained_failures


def migrate(store: Store) -> None:
    """Brings our tables and the queue's up to date. Replicas may call it at the same moment."""
    store.migrate()
    with explained_failures():
        create_tables(store)
