"""The commands of the README and the guide, as they are written."""

import json
import re
import shutil
import subprocess
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

from barlens.market.synthetic import trending_walk
from tests.support.bars import as_csv
from tests.support.service import Service

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
BARS = trending_walk(2500, seed=0, size=0.001)
# PowerShell reads the same commands, where it is installed.
SHELL = ["pwsh", "-NoProfile", "-Command"] if shutil.which("pwsh") else ["sh", "-c"]


def commands_in(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    return [line for block in blocks for line in block.splitlines() if line]


def follow(page, service, folder):
    """Saves the files that the page says to, and gives the replies to its curl commands."""
    for name, text in re.findall(
        r"`(\w+\.json)`:\s+```json\n(.*?)```", page.read_text(), re.DOTALL
    ):
        (folder / name).write_text(text)
    (folder / "bars.csv").write_bytes(as_csv(BARS.take(slice(-1))))
    replies, job = [], ""
    for command in (command for command in commands_in(page) if command.startswith("curl")):
        command = command.replace("http://127.0.0.1:8000", service.url).replace("JOB", job)
        done = subprocess.run(
            [*SHELL, f"{command} -sS --fail-with-body"], cwd=folder, capture_output=True
        )
        assert done.returncode == 0, (command, done.stdout, done.stderr)
        replies.append(json.loads(done.stdout or "{}"))
        job = replies[-1].get("id", job)
    return replies


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    options = commands_in(ROOT / "README.md")[0].removeprefix("uv run barlens serve").split()
    with closing(Service(tmp_path_factory.mktemp("demo"), *options)) as service:
        yield service


def test_the_readme_gives_a_verdict_and_predictions(demo, tmp_path):
    first, _, model, probability, softmax, weights = follow(ROOT / "README.md", demo, tmp_path)
    assert 0 <= first["buy"] <= 1
    assert model["report"]["verdict"].startswith("Proven")
    assert {"proven", "softmax", "weights"} <= {*probability, *softmax, *weights}


def test_the_guide_goes_from_a_file_to_a_live_model(demo, tmp_path):
    (tmp_path / "new_bar.csv").write_bytes(as_csv(BARS.take(slice(-1, None))))
    profits = np.random.default_rng(0).normal(size=600)
    trades = [
        f"{time},buy,{profit}" for time, profit in zip(BARS.time[-1200::2], profits, strict=True)
    ]
    (tmp_path / "my_trades.csv").write_text("\n".join(["Entry time,Type,Profit", *trades]))
    replies = follow(ROOT / "docs/guide.md", demo, tmp_path)
    _, idea, _, search, _, filtering, keep, _, _, appended, watch, _ = replies
    assert idea["result"]["proven"]
    assert (
        len((tmp_path / "trades.csv").read_text().split()) == 1 + idea["result"]["trades"]["count"]
    )
    assert len(search["result"]["trials"]) == 4
    assert filtering["report"]["filter"]["all"]["count"] > 100
    assert keep["keep_sell"] is False
    assert [signal["watch"] for signal in appended["signals"]] == [watch["name"]]
    assert any(name.endswith(".mq5") for name in ZipFile(tmp_path / "signal.zip").namelist())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_curl_commands_use_nothing_that_powershell_or_cmd_reads_otherwise(page):
    for command in (command for command in commands_in(page) if command.startswith("curl")):
        assert not re.search(r"[\'$`%{\\]", command), command
        assert not re.search(r"[&?@|<>]", re.sub(r'"[^"]*"', "", command)), command


def test_ci_runs_the_readmes_test_command():
    (command,) = (command for command in commands_in(ROOT / "README.md") if "pytest" in command)
    assert command in (ROOT / ".ci/run").read_text().splitlines()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_page_and_its_heading(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        other = page.parent / target if target else page
        assert other.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", other.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
