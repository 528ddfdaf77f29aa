"""Models, datasets, jobs and workers."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    _create_models()
    _create_datasets()
    _create_jobs()
    if op.get_bind().dialect.name == "postgresql":
        # Compressing floats takes several times as long as storing them, and saves little.
        op.execute("ALTER TABLE chunks ALTER content SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE model_versions ALTER blob SET STORAGE EXTERNAL")


def _create_models() -> None:
    catalogue = op.create_table("catalogue", sa.Column("revision", sa.BigInteger, nullable=False))
    op.bulk_insert(catalogue, [{"revision": 0}])
    op.create_table(
        "model_names",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("last_version", sa.Integer, nullable=False),
        sa.Column("active_version", sa.Integer),
    )
    op.create_table(
        "model_versions",
        sa.Column("name", sa.Text, sa.ForeignKey("model_names.name"), primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("info", sa.JSON, nullable=False),
        sa.Column("blob", sa.LargeBinary, nullable=False),
    )


def _create_datasets() -> None:
    op.create_table(
        "chunks",
        sa.Column("sha256", sa.Text, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "datasets",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("description", sa.JSON, nullable=False),
    )
    op.create_table(
        "dataset_chunks",
        sa.Column("dataset", sa.Text, sa.ForeignKey("datasets.name"), primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("sha256", sa.Text, sa.ForeignKey("chunks.sha256"), nullable=False, index=True),
        sa.Column("first_time", sa.BigInteger),
        sa.Index("ix_dataset_chunks_time", "dataset", "first_time", "position"),
    )


def _create_jobs() -> None:
    op.create_table(
        "jobs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False, index=True),
        sa.Column("stage", sa.Text),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("model", sa.Text),
        sa.Column("version", sa.Integer),
        sa.Column("worker", sa.Text),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("key_sha256", sa.Text, index=True, unique=True),
        sa.Column("body_sha256", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False, index=True),
        sa.Column("started_at", sa.Double),
        sa.Column("finished_at", sa.Double),
        sa.Column("error", sa.JSON),
        sa.Column("result", sa.JSON),
    )
    op.create_table(
        "job_chunks",
        sa.Column("job", sa.Text, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("role", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("sha256", sa.Text, sa.ForeignKey("chunks.sha256"), nullable=False, index=True),
    )
    op.create_table(
        "workers",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("pid_space", sa.Text),
        sa.Column("pid", sa.BigInteger, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
