"""Turns what the drivers raise into errors that a user can act on."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from barlens.errors import LimitError, UnavailableError

DISK_FULL = "disk_full"

# A quota or a file size limit reaches SQLite as a failed write, not as SQLITE_FULL.
_NO_SPACE = {"53100", "SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE"}
_LOCKED = {"55P03", "SQLITE_BUSY", "SQLITE_BUSY_RECOVERY"}
_TOO_BIG = {"54000", "SQLITE_TOOBIG"}


@contextmanager
def explained_failures() -> Iterator[None]:
    try:
        yield
    except sa.exc.TimeoutError as error:
        raise busy() from error
    except (sa.exc.IntegrityError, sa.exc.DataError) as error:
        if _state(error.orig) in _TOO_BIG:
            raise _explain(error.orig) from error
        raise
    except sa.exc.DBAPIError as error:
        raise _explain(error.orig) from error


def busy() -> UnavailableError:
    return UnavailableError("database_busy", "The database is busy with other work. Try again.")


def unreachable(error: BaseException | None) -> UnavailableError:
    reason = str(error).partition("\n")[0].rstrip(".")
    return UnavailableError("database_unavailable", f"The database is unavailable: {reason}.")


def _state(error: BaseException | None) -> str | None:
    attribute = "sqlite_errorname" if isinstance(error, sqlite3.Error) else "sqlstate"
    return getattr(error, attribute, None)


def _explain(error: BaseException | None) -> LimitError | UnavailableError:
    state = _state(error)
    if state in _LOCKED:
        return busy()
    if state in _NO_SPACE:
        return UnavailableError(
            DISK_FULL,
            "The database's disk is full or refuses writes, so nothing was saved. "
            "Free some space and try again.",
        )
    if state in _TOO_BIG:
        return LimitError("too_large_to_store", "The database holds no single value over 1 GB.")
    return unreachable(error)
