"""Each dataset states how many rows its chunks hold, and remembers the keys of its appends."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_datasets = sa.table(
    "datasets", sa.column("name"), sa.column("description", sa.JSON), sa.column("chunk_rows")
)


def upgrade() -> None:
    op.create_table(
        "dataset_appends",
        sa.Column("dataset", sa.Text, sa.ForeignKey("datasets.name"), primary_key=True),
        sa.Column("key_sha256", sa.Text, primary_key=True),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("body_sha256", sa.Text, nullable=False),
        sa.Column("reply", sa.JSON, nullable=False),
        sa.Index("ix_dataset_appends_number", "dataset", "number"),
    )
    # SQLite adds a column that cannot be null only if it has a default.
    op.add_column(
        "datasets", sa.Column("chunk_rows", sa.Integer, nullable=False, server_default="0")
    )
    stored = op.get_bind().execute(sa.select(_datasets.c.name, _datasets.c.description)).all()
    for name, description in stored:
        # The rule by which schema 0001 cut every dataset.
        rows = max(512, 32_768 // len(description["columns"]))
        op.execute(sa.update(_datasets).where(_datasets.c.name == name).values(chunk_rows=rows))
