import os

from hypothesis import HealthCheck, settings

from barlens.threads import usable_cores

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

pytest_plugins = [
    "tests.support.compute",
    "tests.support.databases",
    "tests.support.market_data",
    "tests.support.runtimes",
    "tests.support.service",
]

# The tests start hundreds of processes, and each would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# Each worker has its own services and Postgres, which take about 2 GB together.
MOST_WORKERS = 8
THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POCL_MAX_PTHREAD_COUNT")


def pytest_xdist_auto_num_workers(config):
    """Only the whole suite runs in parallel: a few tests would not repay the workers' start."""
    is_whole = not (config.option.file_or_dir or config.option.keyword or config.option.lf)
    # One more than the cores, since the tests of faults spend much of their time waiting.
    return min(usable_cores() + 1, MOST_WORKERS) if is_whole and usable_cores() > 1 else 0


def pytest_xdist_setupnodes(specs):
    """Shares the cores out. The workers, and all that they start, inherit these."""
    for name in THREAD_COUNTS:
        os.environ.setdefault(name, str(max(1, usable_cores() // len(specs))))
