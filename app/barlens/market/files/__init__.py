"""Any file that a trader is likely to have, as a Table."""

from barlens.market.files.reader import Reading, read_table
from barlens.market.files.sheet import ReadOptions

__all__ = ["ReadOptions", "Reading", "read_table"]
