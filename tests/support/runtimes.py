"""onnxruntime in two releases: today's, and 1.15, which is near MetaTrader's."""

import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

from barlens.market.times import MICROSECONDS, in_microseconds
from tests.support import onnx_runner
from tests.support.needs import missing

OLD_RELEASE = "1.15.1"


@pytest.fixture(scope="session", params=["current", OLD_RELEASE])
def runtime(request):
    """A function from a file and several inputs to each output's rows."""
    if request.param == "current":
        yield onnx_runner.run
        return
    uv = os.environ.get("UV") or shutil.which("uv") or missing("uv")
    # That release needs NumPy 1, and has no wheels after Python 3.11.
    python = sys.executable if sys.version_info < (3, 12) else "3.11"
    command = [uv, "run", "--quiet", "--isolated", "--no-project", "--no-config"]
    command += ["--python", python, "--with", f"onnxruntime=={OLD_RELEASE}", "--with", "numpy<2"]
    command += ["python", "-I", onnx_runner.__file__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def run(file, inputs):
            inputs = np.asarray(inputs, np.float64)
            onnx_runner.send((file, inputs.shape, inputs.tobytes()), process.stdin)
            answer = pickle.load(process.stdout)
            assert isinstance(answer, dict), answer
            return {name: np.array(rows) for name, rows in answer.items()}

        if not process.stdout.peek(1):
            missing(f"onnxruntime {OLD_RELEASE}, which uv could not install")
        assert pickle.load(process.stdout) == OLD_RELEASE
        yield run


def windows(bars, columns, length, newest):
    """An exported model's input, for each of the `newest` bars' numbers."""
    series = bars.columns | {"time": in_microseconds(bars.time) / MICROSECONDS}
    matrix = np.column_stack([series[name] for name in columns])
    return [matrix[row + 1 - length : row + 1] for row in newest]
