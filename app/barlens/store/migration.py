"""Brings a database's tables up to this release."""

import threading

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from barlens.errors import UnavailableError
from barlens.resources import resource_folder

# Not Alembic's default, which another application in the same database may hold.
VERSION_TABLE = "barlens_version"

# Alembic keeps the running migration in module globals.
_ALEMBIC_IN_USE = threading.Lock()


def upgrade(connection: sa.Connection) -> None:
    """Runs in the caller's transaction, so a failed migration leaves nothing behind."""
    config = Config(attributes={"connection": connection})
    folder = str(resource_folder("migrations"))
    config.set_main_option("script_location", folder.replace("%", "%%"))
    with _ALEMBIC_IN_USE:
        _refuse_newer(connection, ScriptDirectory.from_config(config))
        command.upgrade(config, "head")


def _refuse_newer(connection: sa.Connection, scripts: ScriptDirectory) -> None:
    context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
    found = context.get_current_revision()
    if found is not None and all(found != known.revision for known in scripts.walk_revisions()):
        raise UnavailableError(
            "database_too_new",
            f"The database has schema {found}, from a newer barlens; this release knows "
            f"schemas up to {scripts.get_current_head()}. Upgrade barlens.",
        )
