"""Any file that a trader is likely to have, as a Table."""

from barlens.market.files.options import ReadOptions
from barlens.market.files.reader import Reading, read_table

__all__ = ["ReadOptions", "Reading", "read_table"]
