"""Reads `BARLENS_DATABASE_URL`, and shows it without its secrets."""

from pathlib import Path

import sqlalchemy as sa

from barlens.errors import InvalidInputError


def parse_url(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        # The parser's own message may quote the password.
        raise _bad_url("is not a URL") from None
    scheme = url.drivername.partition("+")[0]
    if scheme == "sqlite":
        if url.host or not url.database or url.database == ":memory:":
            raise _bad_url("must name a SQLite file, which the API and the worker share")
        return url.set(drivername="sqlite", database=str(Path(url.database).expanduser().resolve()))
    if scheme not in ("postgres", "postgresql"):
        raise _bad_url("names neither SQLite nor Postgres")
    if "@" in (url.host or "") + (url.database or ""):
        raise _bad_url("has an @ in its password, which must be written as %40")
    return url.set(drivername="postgresql+psycopg")


def display_url(url: sa.URL) -> str:
    """Without the query too, which can hold a password."""
    return url.set(drivername=url.get_backend_name(), query={}).render_as_string(hide_password=True)


def _bad_url(fault: str) -> InvalidInputError:
    return InvalidInputError(
        "bad_database_url",
        f"BARLENS_DATABASE_URL {fault}. "
        "Use sqlite:////path/to/barlens.db or postgresql://user:password@host/database.",
    )
