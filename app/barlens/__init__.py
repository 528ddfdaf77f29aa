"""barlens: train, store and serve models of price bars."""

from pathlib import Path
from typing import Literal


def resource_folder(name: Literal["examples", "kernels", "migrations"]) -> Path:
    """These sit beside `app/` in a checkout, and inside the package in a wheel."""
    package = Path(__file__).parent
    installed = package / name
    return installed if installed.is_dir() else package.parents[1] / name
