"""Real databases for tests: a SQLite file, and a throwaway Postgres server."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa

from barlens.store.database import Store
from tests.support.needs import missing
from tests.support.processes import wait_for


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
        self._execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def drop_database(self, url):
        self.start()
        self._execute(f"DROP DATABASE {sa.make_url(url).database} WITH (FORCE)")

    def dump(self, url):
        """As plain SQL statements."""
        command = [self._binaries / "pg_dump", "--inserts", "--no-owner", "--no-privileges", url]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)

    def _execute(self, sql):
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(sql)

    def _url(self, database):
        return f"postgresql://barlens:{self.password}@127.0.0.1:{self.port}/{database}"

    def _run(self, program, *arguments):
        command = [self._binaries / program, "--pgdata=data", *arguments]
        done = subprocess.run(
            command, cwd=self._folder, user=self._user, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def behind_pgbouncer(url):
    """The URL of the same database through a PgBouncer in transaction mode."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    direct, port = sa.make_url(url), free_port()
    with tempfile.TemporaryDirectory(prefix="barlens-pgbouncer-") as folder:
        Path(folder).chmod(0o755)
        Path(folder, "users").write_text(f'"{direct.username}" "{direct.password}"')
        # In turn, so that a client's next transaction is seldom on the same server connection.
        Path(folder, "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={direct.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = plain\nauth_file = users\n"
            "pool_mode = transaction\nserver_round_robin = 1\ndefault_pool_size = 10\n"
        )
        command = [program or missing("PgBouncer"), "--quiet", "ini"]
        user = "postgres" if os.geteuid() == 0 else None
        with subprocess.Popen(command, cwd=folder, user=user) as pooler:
            try:
                wait_for(lambda: _is_listening(port), "PgBouncer")
                yield direct.set(port=port).render_as_string(hide_password=False)
            finally:
                pooler.kill()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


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


@contextmanager
def new_database(request, folder):
    """The URL, for a fixture of any scope that is parametrised over DATABASES."""
    if request.param == "sqlite":
        yield f"sqlite:///{folder / 'barlens.db'}"
        return
    server = request.getfixturevalue("postgres_server")
    url = server.create_database()
    yield url
    # Now, because hundreds of files are far slower to delete once they have reached the disk.
    server.drop_database(url)


@pytest.fixture(params=DATABASES)
def database_url(request, tmp_path):
    """An empty database of each kind."""
    with new_database(request, tmp_path) as url:
        yield url


@pytest.fixture
def store(database_url):
    with closing(Store(database_url)) as store:
        store.migrate()
        yield store


def fill_disk(store):
    """Makes the database answer a write of over about 100 kB as it does on a full disk.

    SQLite gets a page limit, on this store's connections only. Postgres gets a trigger.
    Returns the function that frees the disk.
    """
    if store.engine.dialect.name == "sqlite":

        def limit_pages(connection, _record):
            (pages,) = connection.execute("PRAGMA page_count").fetchone()
            connection.execute(f"PRAGMA max_page_count = {pages + 6}")

        def lift_limit():
            sa.event.remove(store.engine, "connect", limit_pages)
            store.engine.dispose()

        sa.event.listen(store.engine, "connect", limit_pages)
        store.engine.dispose()
        return lift_limit

    def execute(sql):
        with store.engine.begin() as connection:
            connection.exec_driver_sql(sql)

    execute(
        "CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN RAISE disk_full; END $$"
    )
    for table, column in [("chunks", "content"), ("model_versions", "blob")]:
        execute(
            f"CREATE TRIGGER no_space BEFORE INSERT ON {table} FOR EACH ROW "
            f"WHEN (length(NEW.{column}) > 100000) EXECUTE FUNCTION no_space()"
        )
    return lambda: execute("DROP FUNCTION no_space CASCADE")
