"""The variables that PoCL must find when it starts. Those that an operator has set stay."""

import atexit
import math
import os
import shutil
import tempfile
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def prepare_environment() -> None:
    """Call before the process lists a device."""
    # PoCL would start a thread for each of the host's cores. The name changed in version 4.
    names = ("POCL_CPU_MAX_CU_COUNT", "POCL_MAX_PTHREAD_COUNT")
    threads = next(filter(None, map(os.environ.get, names)), str(usable_cores()))
    for name in names:
        os.environ.setdefault(name, threads)
    # It would otherwise compile a kernel again for each new size of grid or work-group.
    os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
    # It lists no device if it cannot write its cache.
    if "POCL_CACHE_DIR" not in os.environ and not _can_write_cache():
        folder = tempfile.mkdtemp(prefix="barlens-kernels-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        os.environ["POCL_CACHE_DIR"] = folder


def usable_cores(cgroup: Path = _CGROUP) -> int:
    """The cores that this process's affinity and its container's quota allow."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((cgroup / f).read_text() for f in files).split())
        except (OSError, ValueError):  # The other version of cgroups, or a quota of "max".
            continue
        if quota > 0:
            cores = min(cores, math.ceil(quota / period))
    return cores


def _can_write_cache() -> bool:
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pocl"
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):
        return False
    return True
