"""Watches with their journals and events, and what a dataset keeps for a live feed."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("datasets", sa.Column("arrived_at", sa.Double))
    op.add_column("datasets", sa.Column("loose_rows", sa.LargeBinary))
    op.create_table(
        "watches",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("model", sa.Text, sa.ForeignKey("model_names.name"), nullable=False),
        sa.Column("pinned", sa.Integer),
        sa.Column("dataset", sa.Text, sa.ForeignKey("datasets.name"), nullable=False, index=True),
        sa.Column("retrain_every", sa.Integer),
        sa.Column("promote", sa.Text, nullable=False),
        sa.Column("webhook", sa.Text),
        sa.Column("secret", sa.Text),
        sa.Column("courier", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("start_time", sa.BigInteger, nullable=False),
        sa.Column("last_time", sa.BigInteger, nullable=False),
        sa.Column("forming_time", sa.BigInteger),
        sa.Column("due_time", sa.BigInteger),
        sa.Column("bars", sa.BigInteger, nullable=False),
        sa.Column("counted", sa.BigInteger, nullable=False),
        sa.Column("appends", sa.BigInteger, nullable=False),
        sa.Column("unreviewed_at", sa.Double),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("era", sa.Integer, nullable=False),
        sa.Column("answer", sa.JSON(none_as_null=True)),
        sa.Column("open_page", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "watch_reviews",
        sa.Column("watch", sa.Text, sa.ForeignKey("watches.name"), primary_key=True),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("review_at", sa.Double),
        sa.Column("job", sa.Text),
        sa.Column("challenger", sa.Integer),
        sa.Column("alarms", sa.JSON, nullable=False),
        sa.Column("plans", sa.JSON, nullable=False),
        sa.Column("lineage", sa.JSON, nullable=False),
    )
    op.create_table(
        "journal_pages",
        sa.Column("watch", sa.Text, sa.ForeignKey("watches.name"), primary_key=True),
        sa.Column("last_time", sa.BigInteger, primary_key=True),
        sa.Column("first_time", sa.BigInteger, nullable=False),
        sa.Column("entries", sa.Integer, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "watch_events",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("id", sa.Text, nullable=False, index=True),
        sa.Column("watch", sa.Text, sa.ForeignKey("watches.name"), nullable=False, index=True),
        sa.Column("attempts", sa.Integer, nullable=False, server_default="0"),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
