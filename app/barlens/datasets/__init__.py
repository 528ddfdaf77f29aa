"""Named tables, kept as immutable chunks."""

from barlens.datasets.service import Datasets
from barlens.datasets.stored import DatasetInfo, Part

__all__ = ["DatasetInfo", "Datasets", "Part"]
