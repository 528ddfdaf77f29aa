"""Named tables, kept as immutable chunks."""

from barlens.datasets.info import DatasetInfo
from barlens.datasets.service import Datasets

__all__ = ["DatasetInfo", "Datasets"]
