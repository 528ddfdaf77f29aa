"""The schema. A change here needs a migration. Every `…_at` is in epoch seconds."""

import sqlalchemy as sa

# Not Alembic's default, which another application in the same database may hold.
VERSION_TABLE = "barlens_version"

metadata = sa.MetaData()

catalogue = sa.Table(
    "catalogue",
    metadata,
    sa.Column("revision", sa.BigInteger, nullable=False),
)

# A name's row outlives its versions, so that no number is used twice.
model_names = sa.Table(
    "model_names",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("last_version", sa.Integer, nullable=False),
    sa.Column("active_version", sa.Integer),
)

model_versions = sa.Table(
    "model_versions",
    metadata,
    sa.Column("name", sa.Text, sa.ForeignKey("model_names.name"), primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("info", sa.JSON, nullable=False),
    # Last, because SQLite reads through a row to reach a later column.
    sa.Column("blob", sa.LargeBinary, nullable=False),
)

chunks = sa.Table(
    "chunks",
    metadata,
    sa.Column("sha256", sa.Text, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

datasets = sa.Table(
    "datasets",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("description", sa.JSON, nullable=False),
    # Of every chunk but the last.
    sa.Column("chunk_rows", sa.Integer, nullable=False, server_default="0"),
    # When its newest row came. Null if that was before schema 0003.
    sa.Column("arrived_at", sa.Double),
    # The last chunk's newest rows, where it has yet to be written with them.
    sa.Column("loose_rows", sa.LargeBinary),
)

dataset_chunks = sa.Table(
    "dataset_chunks",
    metadata,
    sa.Column("dataset", sa.Text, sa.ForeignKey("datasets.name"), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("sha256", sa.Text, sa.ForeignKey("chunks.sha256"), nullable=False, index=True),
    sa.Column("first_time", sa.BigInteger),
    sa.Index("ix_dataset_chunks_time", "dataset", "first_time", "position"),
)

# The newest appends that came with an Idempotency-Key.
dataset_appends = sa.Table(
    "dataset_appends",
    metadata,
    sa.Column("dataset", sa.Text, sa.ForeignKey("datasets.name"), primary_key=True),
    sa.Column("key_sha256", sa.Text, primary_key=True),
    sa.Column("number", sa.BigInteger, nullable=False),
    sa.Column("body_sha256", sa.Text, nullable=False),
    sa.Column("reply", sa.JSON, nullable=False),
    sa.Index("ix_dataset_appends_number", "dataset", "number"),
)

jobs = sa.Table(
    "jobs",
    metadata,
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
    sa.Column("error", sa.JSON(none_as_null=True)),
    sa.Column("result", sa.JSON(none_as_null=True)),
    sa.Column("so_far", sa.JSON(none_as_null=True)),
    sa.Column("request", sa.JSON(none_as_null=True)),
)

# What a job reads, until it ends; and what it wrote, until it is pruned.
job_chunks = sa.Table(
    "job_chunks",
    metadata,
    sa.Column("job", sa.Text, sa.ForeignKey("jobs.id"), primary_key=True),
    sa.Column("role", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("sha256", sa.Text, sa.ForeignKey("chunks.sha256"), nullable=False, index=True),
)

# The locked rows that each search has looked at. A row outlasts its job and its datasets.
openings = sa.Table(
    "openings",
    metadata,
    sa.Column("job", sa.Text, primary_key=True),
    sa.Column("last_time", sa.BigInteger, nullable=False),
    sa.Column("marks", sa.LargeBinary, nullable=False),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("pid_space", sa.Text),
    sa.Column("pid", sa.BigInteger, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
)

watches = sa.Table(
    "watches",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    # Tells a watch from an earlier one of the same name.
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
    # The dataset's newest bar when the watch began.
    sa.Column("start_time", sa.BigInteger, nullable=False),
    # The rest is its progress, which `live.feed.Progress` explains.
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

# Apart from `watches`, since SQLite writes a whole row to change any of it.
watch_reviews = sa.Table(
    "watch_reviews",
    metadata,
    sa.Column("watch", sa.Text, sa.ForeignKey("watches.name"), primary_key=True),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("review_at", sa.Double),
    sa.Column("job", sa.Text),
    sa.Column("challenger", sa.Integer),
    sa.Column("alarms", sa.JSON, nullable=False),
    # The plan that settles each era of the journal.
    sa.Column("plans", sa.JSON, nullable=False),
    sa.Column("lineage", sa.JSON, nullable=False),
)

# Pages never change, and their times overlap where a bar filled a hole.
journal_pages = sa.Table(
    "journal_pages",
    metadata,
    sa.Column("watch", sa.Text, sa.ForeignKey("watches.name"), primary_key=True),
    sa.Column("last_time", sa.BigInteger, primary_key=True),
    sa.Column("first_time", sa.BigInteger, nullable=False),
    sa.Column("entries", sa.Integer, nullable=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

# Until they are delivered.
watch_events = sa.Table(
    "watch_events",
    metadata,
    sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("id", sa.Text, nullable=False, index=True),
    sa.Column("watch", sa.Text, sa.ForeignKey("watches.name"), nullable=False, index=True),
    sa.Column("attempts", sa.Integer, nullable=False, server_default="0"),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
)
