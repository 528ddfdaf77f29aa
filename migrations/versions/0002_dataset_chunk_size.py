"""Each dataset states how many rows its chunks hold."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_datasets = sa.table(
    "datasets", sa.column("name"), sa.column("description", sa.JSON), sa.column("chunk_rows")
)


def upgrade() -> None:
    # SQLite adds a column that cannot be null only if it has a default.
    op.add_column(
        "datasets", sa.Column("chunk_rows", sa.Integer, nullable=False, server_default="0")
    )
    stored = op.get_bind().execute(sa.select(_datasets.c.name, _datasets.c.description)).all()
    for name, description in stored:
        # The rule by which schema 0001 cut every dataset.
        rows = max(512, 32_768 // len(description["columns"]))
        op.execute(sa.update(_datasets).where(_datasets.c.name == name).values(chunk_rows=rows))
