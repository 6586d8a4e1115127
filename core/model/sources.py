"""Where rows come from and where they go."""

from datetime import timedelta
from enum import StrEnum
from typing import Self

from pydantic import model_validator

from core.model.fields import Duration, Frozen, Names, Text, Zone
from core.model.secrets import DatabaseUrl

# The one slice of a workspace that declares none.
ALL = "all"


class Format(StrEnum):
    PARQUET = "parquet"
    CSV = "csv"
    SQLITE = "sqlite"
    XLSX = "xlsx"
    MDB = "mdb"


class Connection(Frozen):
    url: DatabaseUrl
    zone: Zone = "UTC"


class WarehouseSettings(Frozen):
    url: DatabaseUrl | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.url and not self.url.given.startswith(("env:", "postgres", "duckdb:///")):
            raise ValueError("The warehouse URL must start with postgresql:// or duckdb:///.")
        return self


class Slice(Frozen):
    name: Text | None = None
    zone: Zone = "UTC"
    sites: Names = ()


class Dataset(Frozen):
    connection: Text
    table: Text | None = None
    query: Text | None = None
    key: Names = ()
    cursor: Text | None = None
    slice_column: Text | None = None
    shared: bool = False
    may_be_empty: bool = False
    zone_column: Text | None = None
    lookback: Duration = timedelta(minutes=15)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.table is None) == (self.query is None):
            raise ValueError("Give either a table or a query.")
        return self
