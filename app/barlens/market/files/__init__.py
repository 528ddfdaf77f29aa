"""Any file that a trader is likely to have, as a Table."""

from barlens.market.files.reader import Reading, read_table
from barlens.market.files.sheet import Content, ReadOptions

__all__ = ["Content", "ReadOptions", "Reading", "read_table"]
