"""Converting JSON, UUIDs and arrays between their text form and a warehouse's own types."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

    from core.warehouse.base import Warehouse


class TextForms(ABC):
    """Each `value` is an SQL expression, and each `kind` a type as this warehouse names it."""

    def __init__(self, warehouse: "Warehouse") -> None:
        self._warehouse = warehouse

    @abstractmethod
    def own_type(self, sql_type: str) -> str:
        """This warehouse's name for a type, which a source gives by PostgreSQL's name."""

    @abstractmethod
    def parsed(self, value: str, kind: str) -> str:
        """Return SQL that parses the text as that type. Check `all_parse` first."""

    @abstractmethod
    def printed(self, value: str, kind: str) -> str:
        """Return SQL that prints a value of that type as its source printed it."""

    @abstractmethod
    def all_parse(self, table: str, value: str, kind: str) -> bool:
        """Inside a transaction, whether that type holds the text of each of the table's rows."""

    @abstractmethod
    def dependents(self, table: str, column: str) -> list[str]:
        """The user's views, indexes and the like that might not work with another type."""

    @abstractmethod
    def as_scanned(self, batch: "pa.RecordBatch") -> "pa.RecordBatch":
        """A source's rows as `scan` would give them back, once stored in their fields' types.

        It can be called after the warehouse has been closed.
        """
