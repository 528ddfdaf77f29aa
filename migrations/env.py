"""Alembic's entry point. `Store.migrate` supplies the connection and holds the writers' lock."""

from alembic import context

from barlens.store.tables import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
