"""Immutable model versions, and which one of each name is active."""

import builtins
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from barlens.errors import ConflictError, NotFoundError
from barlens.store.tables import catalogue, model_names, model_versions
from barlens.store.transactions import AnyRow, Transactions
from barlens.store.watched import require_unwatched_model

_IS_ACTIVE = model_versions.c.version == model_names.c.active_version
_VERSIONS = model_versions.join(model_names)
_RECORDS = sa.select(
    *model_versions.c["name", "version", "created_at", "info"], _IS_ACTIVE.label("active")
).select_from(_VERSIONS)
_REVISION = sa.select(catalogue.c.revision)
_BUMP_REVISION = sa.update(catalogue).values(revision=catalogue.c.revision + 1)


@dataclass(frozen=True)
class ModelRecord:
    name: str
    version: int
    active: bool
    created_at: datetime
    info: dict[str, Any]


@dataclass(frozen=True)
class Catalogue:
    revision: int
    active: dict[str, int]
    versions: dict[str, frozenset[int]]


@dataclass(frozen=True)
class NewModel:
    name: str
    blob: bytes
    info: dict[str, Any]
    activate: bool


class ModelRepository:
    """Wherever a `version` may be None, that means the active one, except in `delete`."""

    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions

    def add(self, name: str, blob: bytes, info: dict[str, Any], activate: bool) -> ModelRecord:
        with self._transactions.write() as connection:
            version = add_version(connection, NewModel(name, blob, info, activate))
            return _read_record(connection, name, version)

    def get(self, name: str, version: int | None = None) -> ModelRecord:
        with self._transactions.read() as connection:
            return _read_record(connection, name, resolve_version(connection, name, version))

    def blob(self, name: str, version: int) -> bytes:
        with self._transactions.read() as connection:
            chosen = _one_version(name, resolve_version(connection, name, version))
            blob: bytes = connection.execute(
                sa.select(model_versions.c.blob).where(chosen).execution_options(fetches_bytes=True)
            ).scalar_one()
            return blob

    def list(self) -> builtins.list[ModelRecord]:
        """One record a name: the active version, or else the newest."""
        others = model_versions.alias()
        newest = sa.select(sa.func.max(others.c.version)).where(others.c.name == model_names.c.name)
        shown = sa.func.coalesce(model_names.c.active_version, newest.scalar_subquery())
        rows = self._transactions.query(_RECORDS.where(model_versions.c.version == shown))
        return sorted(map(_record, rows), key=lambda record: record.name)

    def versions(self, name: str) -> builtins.list[ModelRecord]:
        """Oldest first."""
        of_name = _RECORDS.where(model_versions.c.name == name).order_by(model_versions.c.version)
        if rows := self._transactions.query(of_name):
            return [_record(row) for row in rows]
        raise missing_model(name, None, frozenset())

    def activate(self, name: str, version: int) -> ModelRecord:
        with self._transactions.write() as connection:
            activate_version(connection, name, version)
            return _read_record(connection, name, version)

    def delete(self, name: str, version: int | None = None) -> None:
        """Deletes one version, or with None every version."""
        with self._transactions.write() as connection:
            delete_versions(connection, name, version)

    def revision(self) -> int:
        """Rises with every change to the catalogue."""
        return int(self._transactions.query(_REVISION)[0].revision)

    def catalogue(self) -> Catalogue:
        every_version = sa.select(*model_versions.c["name", "version"], _IS_ACTIVE.label("active"))
        with self._transactions.read() as connection:
            revision = connection.execute(_REVISION).scalar_one()
            rows = connection.execute(every_version.select_from(_VERSIONS)).all()
        versions: dict[str, set[int]] = {}
        for row in rows:
            versions.setdefault(row.name, set()).add(row.version)
        return Catalogue(
            revision,
            {row.name: row.version for row in rows if row.active},
            {name: frozenset(numbers) for name, numbers in versions.items()},
        )


def add_version(connection: sa.Connection, model: NewModel) -> int:
    """Within a `write` transaction. Returns the new version's number."""
    version: int | None = connection.scalar(
        sa.update(model_names)
        .where(model_names.c.name == model.name)
        .values(last_version=model_names.c.last_version + 1)
        .returning(model_names.c.last_version)
    )
    if version is None:
        version = 1
        connection.execute(sa.insert(model_names).values(name=model.name, last_version=version))
    connection.execute(
        sa.insert(model_versions).values(
            name=model.name,
            version=version,
            created_at=time.time(),
            info=model.info,
            blob=model.blob,
        )
    )
    if model.activate:
        _set_active(connection, model.name, version)
    connection.execute(_BUMP_REVISION)
    return version


def activate_version(connection: sa.Connection, name: str, version: int) -> None:
    _set_active(connection, name, resolve_version(connection, name, version))
    connection.execute(_BUMP_REVISION)


def delete_versions(connection: sa.Connection, name: str, version: int | None) -> None:
    stored, active = _stored_versions(connection, name)
    if not stored or (version is not None and version not in stored):
        raise missing_model(name, version, stored)
    require_unwatched_model(connection, name, None if stored == {version} else version)
    if version is None or stored == {version}:
        connection.execute(sa.delete(model_versions).where(model_versions.c.name == name))
        _set_active(connection, name, None)
    elif version == active:
        raise ConflictError(
            "active_version",
            f"{name}@{version} is the active version. Activate another one first, "
            f"or delete '{name}' to remove every version.",
        )
    else:
        connection.execute(sa.delete(model_versions).where(_one_version(name, version)))
    connection.execute(_BUMP_REVISION)


def missing_model(name: str, version: int | None, stored: frozenset[int]) -> NotFoundError:
    """Why `name` at `version` cannot be found, given the versions that it has."""
    if not stored:
        return NotFoundError(
            "model_not_found", f"There is no model '{name}'. GET /models lists the models."
        )
    if version is None:
        return NotFoundError(
            "no_active_version",
            f"Model '{name}' has no active version. Ask for '{name}@{max(stored)}', "
            f"or choose one with POST /models/{name}/activate.",
        )
    return NotFoundError(
        "model_not_found",
        f"Model '{name}' has no version {version}. GET /models/{name}/versions lists its versions.",
    )


def _stored_versions(connection: sa.Connection, name: str) -> tuple[frozenset[int], int | None]:
    rows = connection.execute(
        sa.select(model_versions.c.version, model_names.c.active_version)
        .select_from(_VERSIONS)
        .where(model_versions.c.name == name)
    ).all()
    return frozenset(row.version for row in rows), rows[0].active_version if rows else None


def resolve_version(connection: sa.Connection, name: str, version: int | None) -> int:
    stored, active = _stored_versions(connection, name)
    chosen = active if version is None else version
    if chosen is None or chosen not in stored:
        raise missing_model(name, version, stored)
    return chosen


def _set_active(connection: sa.Connection, name: str, version: int | None) -> None:
    connection.execute(
        sa.update(model_names).where(model_names.c.name == name).values(active_version=version)
    )


def _one_version(name: str, version: int) -> sa.ColumnElement[bool]:
    return (model_versions.c.name == name) & (model_versions.c.version == version)


def _read_record(connection: sa.Connection, name: str, version: int) -> ModelRecord:
    return _record(connection.execute(_RECORDS.where(_one_version(name, version))).one())


def _record(row: AnyRow) -> ModelRecord:
    created_at = datetime.fromtimestamp(row.created_at, UTC)
    return ModelRecord(row.name, row.version, bool(row.active), created_at, row.info)
