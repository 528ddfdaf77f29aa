"""The main job, from the command line to a restart."""

import gzip
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from tests.support.bars import as_csv, as_json_bars
from tests.support.models import KINDS
from tests.support.processes import wait_until_gone
from tests.support.service import BARLENS, Service, ok


def barlens(folder, *arguments, **variables):
    environment = os.environ | {"BARLENS_DATABASE_URL": f"sqlite:///{folder}/b.db"} | variables
    return subprocess.run([*BARLENS, *arguments], env=environment, capture_output=True, text=True)


def launches(service):
    counts = re.findall(
        r"^barlens_kernel_launches_total\S* (\S+)", service.http.get("/metrics").text, re.M
    )
    return sum(map(float, counts))


def test_answers_survive_a_restart(tmp_path, database_url, walk):
    def ask_everything(service):
        bars, models = as_json_bars(walk)[-220:], ok(service.http.get("/models"))
        return [service.ask(r, m["name"], bars=bars) for m in models for r in m["serves"]]

    with closing(Service(tmp_path, database_url=database_url)) as service:
        ok(service.http.put("/datasets/walk", content=gzip.compress(as_csv(walk))), 201)
        for kind in KINDS:
            service.train(kind, kind, dataset="walk", holdout=0)
        before, children = ask_everything(service), service.descendants()
        assert service.terminate() == 0
        wait_until_gone(children)
    with closing(Service(tmp_path, "--no-trainer", database_url=database_url)) as service:
        assert ask_everything(service) == before
    assert len(before) == 8


def test_32_clients_share_the_pool_and_get_no_wrong_answer(tmp_path, device_choice):
    rng = np.random.default_rng(0)
    with closing(Service(tmp_path, backend="opencl")) as service:
        models = {}
        for width, clusters in [(7, 5), (33, 93), (160, 17)]:
            name, rows = f"wide-{width}", rng.normal(size=(300, width)).tolist()
            service.train(name, "kmeans", rows=rows, scale="none", params={"clusters": clusters})
            models[name] = np.array(ok(service.http.get(f"/models/{name}/clusters"))["centers"])
        launched = launches(service)

        def client(seed):
            for turn, (name, centers) in enumerate(list(models.items()) * 8):
                rows = np.random.default_rng([seed, turn]).normal(
                    size=(1 + turn % 5, centers.shape[1])
                )
                distances = ((rows[:, None] - centers) ** 2).sum(axis=2)
                expected = np.exp(1 - distances / distances.max(axis=1, keepdims=True))
                found = service.ask("softmax", name, rows=rows.tolist())["softmax"]
                np.testing.assert_allclose(found, expected / expected.sum(1)[:, None], rtol=1e-5)

        with ThreadPoolExecutor(32) as clients:
            list(clients.map(client, range(32)))
        assert launches(service) - launched >= 32 * 24
        assert ok(service.http.get("/health"))["pool"]["busy"] == 0


def test_without_a_device_it_says_why_and_runs_on_numpy(tmp_path):
    with closing(Service(tmp_path, "--no-trainer", backend="auto", device="abacus")) as service:
        assert ok(service.http.get("/health"))["backend"] == "numpy"
        assert "No OpenCL device matches BARLENS_DEVICE=abacus" in service.log


@pytest.mark.parametrize(
    ("options", "variables", "cause"),
    [
        (["--host=0.0.0.0"], {}, "Set BARLENS_API_KEY"),
        ([], {"BARLENS_READ_KEY": "k"}, "protects nothing"),
        ([], {"BARLENS_BACKEND": "cuda"}, "BARLENS_BACKEND: Input should be"),
        ([], {"BARLENS_BACKEND": "opencl", "BARLENS_DEVICE": "abacus"}, "No OpenCL device"),
    ],
)
def test_a_start_that_is_unsafe_or_impossible_is_refused(tmp_path, options, variables, cause):
    done = barlens(tmp_path, "serve", "--port=0", *options, **variables)
    assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (1, True, False)


def test_a_port_in_use_is_named(tmp_path, service):
    done = barlens(tmp_path, "serve", "--port", service.url.rpartition(":")[2])
    assert (done.returncode, "--port" in done.stderr) == (1, True)


def test_migrate_and_devices(tmp_path, device_choice):
    assert "is up to date" in barlens(tmp_path, "migrate").stdout
    assert f"Using {device_choice.device}" in barlens(tmp_path, "devices").stdout
