import sys
from contextlib import ExitStack, closing

import psycopg
import pytest
import sqlalchemy as sa

from barlens.errors import UnavailableError
from barlens.jobs.queue import migrate
from barlens.jobs.submit import Jobs
from barlens.settings import Settings
from barlens.store.database import Store
from tests.support.databases import behind_pgbouncer
from tests.support.jobs import labelled_csv, training
from tests.support.processes import Process
from tests.support.service import Service, ok

# Each replica waits for the file, so that all three migrate at the same moment.
REPLICA = """
import os, sys, time
import alembic.command
from barlens.jobs.queue import migrate
from barlens.store.database import Store

print("waiting", flush=True)
while not os.path.exists(sys.argv[1]):
    time.sleep(0.002)
migrate(Store(os.environ["BARLENS_DATABASE_URL"]))
print("migrated")
"""


def test_replicas_that_start_together_all_migrate(database_url, tmp_path):
    migrate_together(database_url, tmp_path)


def test_everything_works_behind_pgbouncer_in_transaction_mode(postgres, tmp_path):
    with behind_pgbouncer(postgres.create_database()) as url:
        migrate_together(url, tmp_path)
        with closing(Service(tmp_path, database_url=url)) as service:
            # psycopg would prepare each statement at its sixth use.
            for version in range(1, 13):
                ok(service.http.post("/datasets/t/rows", content=labelled_csv(100 + version)))
                assert service.train("pooled", "kmeans", dataset="t")["version"] == version
                assert service.ask("softmax", "pooled", dataset="t")["version"] == version
            assert service.terminate() == 0
            assert [record for record in service.records() if record["level"] != "info"] == []


def test_a_role_is_told_the_rights_that_it_lacks_and_those_suffice(postgres):
    url = sa.make_url(postgres.create_database())
    role = f"Plain_{url.database}"
    with (
        psycopg.connect(url.render_as_string(False), autocommit=True) as owner,
        closing(Store(url.set(username=role, password="p").render_as_string(False))) as store,
    ):
        owner.execute(f"""CREATE ROLE "{role}" LOGIN PASSWORD 'p'""")
        owner.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
        with pytest.raises(UnavailableError) as refusal:
            migrate(store)
        on_database, on_schema, _ = refusal.value.detail.partition("run: ")[2].split(";")
        assert on_database == f'GRANT CREATE ON DATABASE {url.database} TO "{role}"'
        owner.execute(on_schema)
        with pytest.raises(UnavailableError, match=f"run: {on_database};$"):
            migrate(store)
        owner.execute(on_database)
        migrate(store)
        assert Jobs(store, Settings()).train(training()).state == "queued"


def migrate_together(database_url, tmp_path):
    command = [sys.executable, "-c", REPLICA, tmp_path / "go"]
    with ExitStack() as stack:
        replicas = [
            stack.enter_context(closing(Process(command, log_path, database_url=database_url)))
            for log_path in (tmp_path / f"{number}.log" for number in range(3))
        ]
        for replica in replicas:
            replica.wait_for_log("waiting")
        (tmp_path / "go").touch()
        for replica in replicas:
            replica.wait_for_log("migrated")
    with closing(Store(database_url)) as store:
        assert store.models.catalogue().revision == 0
        assert Jobs(store, Settings()).train(training()).state == "queued"
