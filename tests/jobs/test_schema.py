import sys
from contextlib import ExitStack, closing

from barlens.jobs.submit import Jobs
from barlens.settings import Settings
from barlens.store.database import Store
from tests.support.jobs import training
from tests.support.processes import Process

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
