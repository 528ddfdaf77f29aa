"""Real databases for tests: a SQLite file, and a throwaway Postgres server."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from barlens.store.database import Store
from tests.support.needs import missing


class Postgres:
    """A server on a free loopback port, with its files in a temporary folder."""

    password = "not-for-the-logs"

    def __init__(self):
        self._binaries = _find_binaries()
        # Postgres refuses to run as root, and its own user cannot enter pytest's folders.
        self._user = "postgres" if os.geteuid() == 0 else None
        self._folder = Path(tempfile.mkdtemp(prefix="barlens-postgres-"))
        self._numbers = itertools.count()
        self.port = free_port()
        (self._folder / "password").write_text(self.password)
        if self._user:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, self._user)
        self._run("initdb", "--no-sync", "--auth=password", "--pwfile=password", "-U", "barlens")
        self.running = False
        self.start()

    def start(self):
        if not self.running:
            options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off"
            self._run("pg_ctl", "start", "--wait", "--log=log", "--options", options)
            self.running = True

    def stop(self):
        if self.running:
            self._run("pg_ctl", "stop", "--wait", "--mode=fast")
            self.running = False

    def create_database(self):
        """The URL of a new, empty database."""
        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)

    def _url(self, database):
        return f"postgresql://barlens:{self.password}@127.0.0.1:{self.port}/{database}"

    def _run(self, program, *arguments):
        command = [self._binaries / program, "--pgdata=data", *arguments]
        done = subprocess.run(
            command, cwd=self._folder, user=self._user, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr


def _find_binaries():
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    newest = max(debian, key=lambda path: float(path.parts[-3]), default=None)
    initdb = newest or shutil.which("initdb") or missing("a Postgres server (initdb)")
    return Path(initdb).resolve().parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="session")
def postgres_server():
    with closing(Postgres()) as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """The shared server, which a test may stop: it is started again afterwards."""
    yield postgres_server
    postgres_server.start()


DATABASES = ["sqlite", "postgres"]


def new_database(request, folder):
    """For a fixture of any scope that is parametrised over DATABASES."""
    if request.param == "sqlite":
        return f"sqlite:///{folder / 'barlens.db'}"
    return request.getfixturevalue("postgres_server").create_database()


@pytest.fixture(params=DATABASES)
def database_url(request, tmp_path):
    """An empty database of each kind."""
    return new_database(request, tmp_path)


@pytest.fixture
def store(database_url):
    with closing(Store(database_url)) as store:
        store.migrate()
        yield store
