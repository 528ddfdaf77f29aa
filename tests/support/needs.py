import os

import pytest


def missing(what):
    """Skips the test on a developer's machine, and fails it in CI."""
    if os.environ.get("CI"):
        pytest.fail(f"CI needs {what}")
    pytest.skip(f"needs {what}")
