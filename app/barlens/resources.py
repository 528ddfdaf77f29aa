"""Finds the folders that sit beside `app/` in a checkout and inside the package in a wheel."""

from pathlib import Path
from typing import Literal


def resource_folder(name: Literal["kernels", "migrations"]) -> Path:
    package = Path(__file__).parent
    installed = package / name
    return installed if installed.is_dir() else package.parents[1] / name
