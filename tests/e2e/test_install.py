"""The package as users install it, away from the checkout."""

import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.needs import missing
from tests.support.service import Service

CHECKOUT = Path(__file__).parents[2]


def uv(*arguments, **variables):
    program = os.environ.get("UV") or shutil.which("uv") or missing("uv")
    subprocess.run([program, *map(str, arguments)], env=os.environ | variables, check=True)


def from_a_wheel(folder, pins):
    uv("build", "--wheel", "--out-dir", folder, CHECKOUT)
    uv("venv", "--python", sys.executable, folder / "venv")
    uv("pip", "install", "--python", folder / "venv", "-c", pins, *folder.glob("*.whl"))
    return folder / "venv/bin/barlens"


def from_git(folder, pins):
    if not (CHECKOUT / ".git").exists():
        missing("a git checkout")
    places = {"UV_TOOL_DIR": f"{folder}/tools", "UV_TOOL_BIN_DIR": f"{folder}/bin"}
    uv(
        "tool",
        "install",
        "--python",
        sys.executable,
        "-c",
        pins,
        f"git+{CHECKOUT.as_uri()}",
        **places,
    )
    return folder / "bin/barlens"


@pytest.mark.parametrize("install", [from_a_wheel, from_git])
def test_an_installed_copy_trains_and_serves(install, tmp_path, monkeypatch, walk, device_choice):
    monkeypatch.chdir(tmp_path)
    pins = tmp_path / "pins.txt"
    uv(
        "export",
        "-q",
        "--frozen",
        "--no-hashes",
        "--no-emit-project",
        "--project",
        CHECKOUT,
        "-o",
        pins,
    )
    with closing(Service(tmp_path, command=[install(tmp_path, pins)], backend="opencl")) as service:
        service.upload("walk", walk)
        assert service.train("rules", "fptree", dataset="walk")["training"]["backend"] == "opencl"
        assert 0 <= service.ask("probability", "rules", dataset="walk", latest=True)["buy"] <= 1
        assert service.http.get("/").is_success
        assert b"BarlensTrader.mqh" in service.http.get("/models/rules/export?format=mql5").content
