"""The service on conda-forge's Windows CPython, with the lock file's Windows wheels, under Wine."""

import os
import shutil
import signal
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from tests.faults.calls import ROW, finish, look_up, predict, submit, train, wait_for_attempt
from tests.support.jobs import endless_training
from tests.support.processes import is_gone, wait_for, wait_until_gone
from tests.support.service import Service, ok

ROOT = Path(__file__).parents[2]
PROGRAMS = ["wine", "micromamba", "uv", "ld"]

pytestmark = [
    pytest.mark.skipif(not all(map(shutil.which, PROGRAMS)), reason=f"needs {PROGRAMS}"),
    pytest.mark.skipif("TEST_WINDOWS" not in os.environ, reason="takes minutes: set TEST_WINDOWS"),
]


def run(*command):
    subprocess.run(command, cwd=ROOT, stdout=subprocess.DEVNULL, check=True)


def install_python(folder):
    conda = ["--channel=conda-forge", "--override-channels", "--platform=win-64", "python=3.11"]
    run("micromamba", "create", "--yes", "--prefix", folder, *conda)
    locked, exports = folder / "locked.txt", folder / "random.def"
    run("uv", "export", "--locked", "--no-dev", "--no-editable", "--no-hashes", "-o", locked)
    wheels = ["--python-platform=x86_64-pc-windows-msvc", "--python-version=3.11"]
    wheels += ["--no-compile-bytecode", "--reinstall-package=barlens", "--requirements", locked]
    run("uv", "pip", "install", "--quiet", "--target", folder / "Lib/site-packages", *wheels)
    # Wheels written in Rust get random bytes from a library that Wine 8 lacks.
    exports.write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
    run("ld", "-mi386pep", "--shared", "--entry=0", "-o", folder / "bcryptprimitives.dll", exports)
    return folder / "python.exe"


class Windows:
    def __init__(self, folder):
        self._prefix = folder / "wine"
        # NumPy needs Microsoft's C library, which comes with this Python.
        self._wine = ["env", "-u", "PYTHONDONTWRITEBYTECODE", f"WINEPREFIX={self._prefix}"]
        self._wine += ["WINEDEBUG=-all", "WINEDLLOVERRIDES=ucrtbase=n,b;winedbg.exe=d"]
        # Under Wine, Python does not start with a file as a standard stream.
        piped = ["bash", "-c", 'exec "$@" < <(:) > >(trap "" INT; cat) 2>&1', "-"]
        python = install_python(folder / "python")
        self.command = (*piped, *self._wine, "wine", python, "-m", "barlens")
        run(*self._wine, "wine", "winecfg", "/v", "win10")

    def pythons(self):
        """Wine detaches the processes that a program starts."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_ours = process.environ().get("WINEPREFIX") == str(self._prefix)
                if is_ours and process.name() == "python.exe" and not is_gone(process):
                    found.append(process)
        return found

    def trainer(self, service):
        """Known by its parent's Windows pid, which multiprocessing puts in the command line."""
        worker = next(r["pid"] for r in service.records() if r["logger"] == "barlens.jobs.worker")

        def find():
            with suppress(psutil.Error):
                return [p for p in self.pythons() if f"parent_pid={worker}," in str(p.cmdline())]

        return wait_for(find, "a training process")[0]

    def close(self):
        for process in self.pythons():
            process.kill()
        subprocess.run([*self._wine, "wineserver", "--kill"])


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    with closing(Windows(tmp_path_factory.mktemp("windows"))) as windows:
        yield windows


def is_importing(process):
    """Before that, Wine is still making the process, and SIGINT is not yet Ctrl-C to it."""
    return any(mapping.path.endswith(".pyd") for mapping in process.memory_maps())


def press_ctrl_c(windows, service):
    """Wine turns SIGINT into the event that a console sends to each of its processes."""
    family = windows.pythons()
    for process in family:
        if process != service.process:
            os.kill(process.pid, signal.SIGINT)
    assert service.interrupt() == 0
    wait_until_gone(family)
    wait_for(lambda: " stopped" in service.log, "the worker's last line")
    assert "Traceback" not in service.log


def test_start_train_cancel_predict_and_stop(windows, tmp_path):
    url = r"sqlite:///C:\bars and models\barlens.db"
    endless = endless_training().model_dump(mode="json", exclude_unset=True)
    with closing(Service(tmp_path, command=windows.command, database_url=url)) as service:
        assert f"Database: {url}\n" in service.log
        train(service, "before")
        cancelled = ok(service.http.post("/models", json=endless))
        wait_for(lambda: look_up(service, cancelled)["progress"], "progress")
        trainer = windows.trainer(service)
        ok(service.http.post(f"/jobs/{cancelled['id']}/cancel"))
        wait_until_gone([trainer])
        finish(service, submit(service, "after"))
        answer = ok(predict(service, "after"))
        assert answer["softmax"] == ok(predict(service, "before"))["softmax"]
        assert "barlens_request_seconds_count" in service.http.get("/metrics").text
        # A large body reaches its bulk process as a file, and a long reply as shared memory.
        many = service.ask("softmax", "after", rows=[ROW] * 50_000)["softmax"]
        assert many[-1] == pytest.approx(answer["softmax"], abs=1e-6)

        stopped = ok(service.http.post("/models", json=endless))
        wait_for(lambda: look_up(service, stopped)["progress"], "progress")
        trainer = windows.trainer(service)
        trainer.kill()
        wait_until_gone([trainer])
        wait_for_attempt(service, stopped, 2)
        # Its successor is still importing, which is when Ctrl-C would cause a traceback.
        wait_for(lambda: is_importing(windows.trainer(service)), "its first import")
        press_ctrl_c(windows, service)

    (left,) = tmp_path.glob("barlens-metrics-*")
    options = {"command": windows.command, "database_url": url}
    with closing(Service(tmp_path, "--workers=2", **options)) as service:
        assert ok(predict(service, "after")) == answer
        # A worker that had been killed would have cost the job an attempt.
        wait_for_attempt(service, stopped, 2)
        wait_for(lambda: look_up(service, stopped)["progress"], "progress")
        assert not left.exists()
        press_ctrl_c(windows, service)
