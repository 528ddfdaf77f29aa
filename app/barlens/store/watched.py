"""Refuses to delete what a watch uses."""

import sqlalchemy as sa

from barlens.errors import ConflictError
from barlens.store.tables import model_names, watch_reviews, watches

SERVED = sa.func.coalesce(watches.c.pinned, model_names.c.active_version).label("served")
WATCHES = watches.join(watch_reviews).join(model_names)


def require_unwatched_dataset(connection: sa.Connection, name: str) -> None:
    _refuse_if_any(connection, f"Dataset '{name}'", watches.c.dataset == name)


def require_unwatched_model(connection: sa.Connection, name: str, version: int | None) -> None:
    """None stands for every version."""
    chosen = watches.c.model == name
    if version is not None:
        chosen &= sa.literal(version).in_([SERVED, watch_reviews.c.challenger])
    _refuse_if_any(connection, f"{name}@{version}" if version else f"Model '{name}'", chosen)


def _refuse_if_any(connection: sa.Connection, what: str, chosen: sa.ColumnElement[bool]) -> None:
    users = sa.select(watches.c.name).select_from(WATCHES).where(chosen).order_by(watches.c.name)
    if names := connection.scalars(users).all():
        others = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
        raise ConflictError(
            "watched",
            f"{what} is in use by watch {', '.join(map(repr, names[:5]))}{others}. "
            f"DELETE /watches/{names[0]} first.",
        )
