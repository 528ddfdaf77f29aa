import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def market_data():
    """A folder of real files (bars/, formats/, indicators/), which the project may not ship."""
    folder = os.environ.get("MARKET_DATA")
    if not folder:
        pytest.skip("set MARKET_DATA to run on real files")
    return Path(folder)
