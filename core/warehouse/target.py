"""A dataset's table, and the SQL for telling its rows apart."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from core.model.sources import ALL, Dataset, Deletes
from core.sql import quoted
from core.warehouse import sql

DELETED_AT = "_deleted_at"


@dataclass(frozen=True)
class Target:
    table: str
    key: tuple[str, ...]
    slice_column: str | None
    deletes: Deletes

    @classmethod
    def of(cls, table: str, dataset: Dataset) -> "Target":
        return cls(table, dataset.key, dataset.slice_column, dataset.deletes)

    @classmethod
    def keyed(cls, table: str, key: Collection[str] = ()) -> "Target":
        """A table that no dataset fills, such as a query's."""
        return cls(table, tuple(key), None, "remove")

    def with_column_case(self, columns: Collection[str]) -> "Target":
        """Return a copy whose column names have the letter case of these columns."""
        names = {name.lower(): name for name in columns}
        key = tuple(names.get(name.lower(), name) for name in self.key)
        slice_column = self.slice_column and names.get(self.slice_column.lower(), self.slice_column)
        return replace(self, key=key, slice_column=slice_column)

    @property
    def own_key(self) -> tuple[str, ...]:
        """The key within a slice."""
        return tuple(name for name in self.key if name != self.slice_column)

    @property
    def identity_columns(self) -> list[str]:
        return [*self.own_key, *filter(None, [self.slice_column])]

    def table_columns(self, source_columns: Collection[str]) -> set[str]:
        """Return the columns that the table should have, in lower case."""
        names = {name.lower() for name in source_columns}
        if self.deletes == "mark":
            names.add(DELETED_AT)
        return names

    def slice_id(self, alias: str = "") -> str:
        if self.slice_column is None:
            return f"CAST({sql.literal(ALL)} AS TEXT)"
        return sql.slice_id(self.slice_column, alias)

    def identity(self, alias: str = "") -> list[str]:
        """The expressions that, together, name one row."""
        key = [f"{alias and f'{alias}.'}{quoted(name)}" for name in self.own_key]
        return [*key, self.slice_id(alias)] if self.slice_column else key

    def same_row(self, one: str, other: str) -> str:
        pairs = zip(self.identity(one), self.identity(other), strict=True)
        return " AND ".join(f"{left} = {right}" for left, right in pairs)
