"""CSV and XLSX files as people save them. `read` takes small ones, and `feed` any size."""

from core.transfer.tabular.header import Row, column_key
from core.transfer.tabular.table import Table, read

__all__ = ["Row", "Table", "column_key", "read"]
