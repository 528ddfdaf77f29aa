"""The README's commands, as they are written."""

import json
import re
import subprocess
from contextlib import closing
from pathlib import Path

from tests.support.bars import as_csv
from tests.support.service import Service

ROOT = Path(__file__).parents[2]
BLOCKS = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
COMMANDS = [line for block in BLOCKS for line in block.splitlines() if line]


def test_the_commands_give_predictions(tmp_path, walk):
    options = COMMANDS[0].removeprefix("uv run barlens serve").split()
    (tmp_path / "bars.csv").write_bytes(as_csv(walk))
    with closing(Service(tmp_path, *options)) as service:

        def curl(command):
            command = command.replace("http://127.0.0.1:8000", service.url) + " -sS --fail"
            return subprocess.check_output(command, shell=True, cwd=tmp_path, text=True)

        replies = [curl(command) for command in COMMANDS if command.startswith("curl")]
    first, *_, softmax, weights, explained = map(json.loads, replies[:-1])
    assert 0 <= first["buy"] <= 1
    assert {"softmax", "weights", "explanation"} <= {*softmax, *weights, *explained}
    assert replies[-1].splitlines()[1].startswith(f"signal,1,,{softmax['time']},")


def test_ci_runs_the_readmes_test_command():
    (command,) = (command for command in COMMANDS if "pytest" in command)
    assert command in (ROOT / ".ci/run").read_text().splitlines()


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
