"""How far each search has come, and which locked dates have been opened."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("so_far", sa.JSON(none_as_null=True)))
    op.create_table(
        "openings",
        sa.Column("job", sa.Text, primary_key=True),
        sa.Column("last_time", sa.BigInteger, nullable=False),
        sa.Column("marks", sa.LargeBinary, nullable=False),
    )
