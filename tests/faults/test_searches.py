"""A search across workers: kills, cancels, time limits, and the jobs that it yields to."""

import re
import time
from collections import Counter
from contextlib import closing

import pytest

from barlens.store.database import Store
from barlens.threads import usable_cores
from tests.faults.calls import finish, look_up, submit
from tests.faults.conftest import Site
from tests.support.processes import wait_for, wait_until_gone
from tests.support.searches import QUICK, Search, hinted_walk
from tests.support.service import ok
from tests.support.workers import trainer_of, worker_of

GRID = {"recipe.add.move": list("wxyz"), "label.horizon": [1, 2, 3], "threshold": [0.5, 0.55]}
ENDLESS = {"top": 1, "bootstraps": 100, "bootstrap_size": 500, "permutations": 100}
LIMIT = 2.5
FIT_ANSWERS = "send Success"
VERDICT_FITS = "send Progressed scale"
WARMING_UP = "log The training process is ready"


@pytest.fixture(scope="module")
def api(shared_site):
    api = shared_site.serve()
    api.upload("market", hinted_walk(2000, seed=1))
    return api


def start(api, vary, **fields):
    body = {"train": QUICK | fields, "vary": vary, "folds": 2}
    return ok(api.http.post("/searches", json=body), 202)


def fits_logged(processes, job, event):
    logs = "".join(process.log for process in processes)
    return Counter(re.findall(rf"Fit {job['id']}-(\w+) {event}", logs))


def test_three_workers_with_one_killed_give_what_one_does(postgres, tmp_path):
    with closing(Site(postgres.create_database(), tmp_path)) as site:
        api, workers = site.serve("--no-trainer"), [site.worker()]
        api.upload("market", hinted_walk(2000, seed=1))
        alone = finish(api, start(api, GRID))["result"]

        # The first worker also follows the search, and is killed with a fit in hand.
        with site.traps.at(FIT_ANSWERS):
            job = start(api, GRID)
            site.traps.caught()
            workers.append(site.worker())
            (held := workers[1].trainer()).suspend()
            wait_for(lambda: fits_logged(workers[1:], job, "started"), "the second worker's fit")
            workers.append(site.worker())
            wait_for(lambda: len(fits_logged(workers, job, "ended")) == 10, "the other fits")
            children = workers[0].descendants()
            workers[0].kill()
            wait_until_gone(children)
        held.resume()
        shared = finish(api, job)["result"]

        assert alone["proven"]
        assert (alone["earlier_searches"], shared["earlier_searches"]) == (0, 1)
        for result in (alone, shared):
            del result["earlier_searches"], result["verdict"]
        assert shared == alone
        assert all(fits_logged([worker], job, "started") for worker in workers)
        once = Counter([*map(str, range(12)), "verdict"])
        assert fits_logged(workers, job, "started") == once + Counter(["0"])

        # One search ends while another's verdict is under way.
        with site.traps.at(VERDICT_FITS):
            slow = start(api, {})
            site.traps.caught()
            assert finish(api, start(api, {}))["result"]["earlier_searches"] == 2
        assert finish(api, slow)["result"]["earlier_searches"] == 3


@pytest.mark.skipif(usable_cores() < 2, reason="a worker runs no more processes than it has cores")
def test_a_spare_process_takes_fits_and_a_death_changes_nothing(tmp_path, numpy_compute):
    with closing(Site(f"sqlite:///{tmp_path}/barlens.db", tmp_path)) as site:
        api, bars = site.serve(search_processes=2), hinted_walk(2000, seed=1)
        api.upload("market", bars)
        with site.traps.at(FIT_ANSWERS):
            job = start(api, GRID)
            (first := site.traps.caught()).suspend()
            # At this pace, the rest is worth another process.
            time.sleep(0.5)
        with site.traps.at(FIT_ANSWERS):
            first.resume()
            held = site.traps.caught()
            alone = Search(bars, numpy_compute, vary=GRID, folds=2).result
            wait_for(lambda: len(fits_logged([api], job, "ended")) > 3, "the other process's fits")
            held.kill()
        assert finish(api, job)["result"] == alone.model_dump(mode="json")


def test_it_shows_its_progress_yields_to_a_training_and_can_be_cancelled(api, traps, name):
    with traps.at(FIT_ANSWERS):
        job = start(api, {"select": [None, ENDLESS, ENDLESS | {"top": 2}]}, threshold=0.5)
        trainer = traps.caught()
        training = submit(api, name)
    # Ordinary jobs go before the fits that are still queued.
    finish(api, training)
    wait_for(lambda: fits_logged([api], job, "started")["1"], "the second fit")
    assert api.log.index(f"Job {training['id']} started") < api.log.index(f"{job['id']}-1 started")

    wait_for(lambda: (look_up(api, job)["so_far"] or {}).get("finished"), "its progress")
    running = look_up(api, job)
    so_far = running["so_far"]
    assert (running["state"], running["stage"]) == ("running", "1 of 3 trials")
    assert (0 < running["progress"] < 1, running["result"]) == (True, None)
    assert (so_far["trials"], so_far["failed"], so_far["seconds_left"] >= 0) == (3, 0, True)
    assert (so_far["best"]["values"], so_far["best"]["p_value"]) == ({"select": None}, None)

    assert ok(api.http.post(f"/jobs/{job['id']}/cancel"))["state"] == "cancelled"
    wait_until_gone([trainer])
    finish(api, start(api, {}))
    assert set(fits_logged([api], job, "started")) == {"0", "1"}


def test_a_fit_whose_process_dies_runs_again_and_then_fails_alone(api, traps):
    worker = worker_of(api)
    with traps.at(FIT_ANSWERS):
        job = start(api, {"select": [None, ENDLESS]})
        traps.caught().kill()
    for attempt in (1, 2, 3):
        wait_for(lambda n=attempt: fits_logged([api], job, "started")["1"] == n, "an attempt")
        trainer_of(worker).kill()
    good, bad = finish(api, job)["result"]["trials"]
    assert (good["error"], bad["error"]["code"]) == (None, "job_crashed")


def test_the_time_limit_is_each_fits_own_and_openings_outlast_their_jobs(tmp_path):
    with closing(Site(f"sqlite:///{tmp_path}/barlens.db", tmp_path)) as site:
        api, bars = site.serve(max_job_seconds=LIMIT), hinted_walk(2001, seed=1)
        api.upload("market", bars.take(slice(2000)))
        worker_of(api)
        with site.traps.at(WARMING_UP):
            search = start(api, {"select": [None, ENDLESS]})
            wait_for(lambda: fits_logged([api], search, "started")["1"], "the endless fit")
            # It gets the process that replaces the late fit's, whose start is not its time.
            training = submit(api, "next")
            site.traps.caught()
            wait_for(lambda: look_up(api, training)["state"] == "running", "the training")
            time.sleep(LIMIT + 0.2)
        assert finish(api, training)["attempts"] == 1
        good, late = finish(api, search)["result"]["trials"]
        assert (good["error"], late["error"]["code"]) == (None, "job_timed_out")

        with closing(Store(site.database_url)) as store:
            store.jobs.prune(keep=0)
        assert api.http.delete("/datasets/market").is_success
        api.upload("renamed", bars)
        assert finish(api, start(api, {}, dataset="renamed"))["result"]["earlier_searches"] == 1
