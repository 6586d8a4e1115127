"""Data files as people save them. `read` takes small ones, and `reader.open_file` any size."""

from core.files.header import Row, column_key
from core.files.table import TextTable, read

__all__ = ["Row", "TextTable", "column_key", "read"]
