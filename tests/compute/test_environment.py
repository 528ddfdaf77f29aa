import os

import pytest

from barlens.compute.environment import prepare_environment, usable_cores


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "6400000 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_cores_follow_affinity_and_quota(files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores


@pytest.mark.parametrize(
    ("given", "threads"), [({}, str(usable_cores())), ({"POCL_MAX_PTHREAD_COUNT": "77"}, "77")]
)
def test_every_version_of_pocl_gets_the_same_thread_count(given, threads, monkeypatch):
    monkeypatch.setattr(os, "environ", {"POCL_CACHE_DIR": "kept", **given})
    prepare_environment()
    assert os.environ["POCL_MAX_PTHREAD_COUNT"] == os.environ["POCL_CPU_MAX_CU_COUNT"] == threads
    assert os.environ["POCL_CACHE_DIR"] == "kept"
