"""The definitions of connections, datasets, slices and the warehouse."""

import warnings
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from core.model.column_types import ColumnType
from core.model.destinations import Destination
from core.model.fields import Duration, Frozen, Interval, Names, StaleAfter, Text, Zone
from core.model.mirror import MirrorOptions
from core.model.secrets import DatabaseUrl

# The one slice of a workspace that declares none.
ALL = "all"
# The slice column that a dataset gains from its parent.
PARENT_SLICE = "_slice"
DEFAULT_TIMEOUT = timedelta(minutes=10)
DEFAULT_LOCK_TIMEOUT = timedelta(minutes=5)


def _one_or_several(given: object) -> object:
    names = [given] if isinstance(given, str) else given or []
    if not isinstance(names, list | tuple) or not all(isinstance(n, str) and n for n in names):
        raise ValueError("Give the name of a column, or a list of them.")
    names = tuple(dict.fromkeys(names))
    return names if len(names) > 1 else next(iter(names), None)


Cursor = Annotated[str | tuple[str, ...] | None, BeforeValidator(_one_or_several)]
Deletes = Literal["remove", "mark", "keep"]
Mask = Literal["hash", "blank"]
Reconcile = Annotated[Duration, BeforeValidator(lambda given: "0s" if given == "always" else given)]


class Format(StrEnum):
    PARQUET = "parquet"
    CSV = "csv"
    SQLITE = "sqlite"
    XLSX = "xlsx"
    MDB = "mdb"


class Connection(Frozen):
    url: DatabaseUrl
    """The source database's URL."""
    zone: Zone | None = None
    """The zone of timestamps that carry none. Needed unless the server is on UTC."""
    timeout: Interval = DEFAULT_TIMEOUT
    """The longest wait for a lock or for the next rows."""
    stale_after: StaleAfter = "auto"
    """How long the source may get no new row before it is stale: a duration, `auto` or `never`."""
    filtered: bool = False
    """Accept a read although the server hides rows, masks values or cuts them short."""
    mirror: MirrorOptions | None = None
    """The options that `bynine mirror` uses for the tables that it adds later."""


# The key `schema` hides only a deprecated method of Pydantic's.
warnings.filterwarnings("ignore", 'Field name "schema" in "WarehouseSettings"')


class WarehouseSettings(Frozen):
    url: DatabaseUrl | None = None
    """A PostgreSQL or DuckDB URL. By default, a DuckDB file in the workspace."""
    schema: Text | None = None  # type: ignore[assignment]
    """On PostgreSQL, where the tables go. By default, the first on the role's search path."""
    lock_timeout: Interval = DEFAULT_LOCK_TIMEOUT
    """On PostgreSQL, how long a step waits for a lock before it fails."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.url and not self.url.given.startswith(("env:", "postgres", "duckdb:///")):
            raise ValueError("The warehouse URL must start with postgresql:// or duckdb:///.")
        if self.schema and (self.url is None or self.url.given.startswith("duckdb")):
            raise ValueError("Only a PostgreSQL warehouse takes a schema. Give its url too.")
        if self.schema and (len(self.schema.encode()) > 63 or self.schema.startswith("pg_")):
            raise ValueError("A schema's name has at most 63 bytes, and does not start with pg_.")
        return self


class Slice(Frozen):
    name: Text | None = None
    """What people call the tenant."""
    zone: Zone = "UTC"
    """The time zone of the local times in its packages."""
    sites: Names = ()
    """The sites whose super users may request and download this slice."""
    to: Destination | None = None
    """Where this slice's packages are sent, in place of each step's `to`."""


class Parent(Frozen):
    dataset: Text
    """The parent dataset, which must be sliced."""
    on: Names = Field(min_length=1)
    """This dataset's columns that refer to the parent, in the order of the parent's key."""


class Dataset(Frozen):
    connection: Text
    """The connection to read from."""
    table: Text | None = None
    """A table or view, unquoted, such as `support.tickets`."""
    query: Text | None = None
    """One `SELECT`, in place of `table`. It is used as a subquery."""
    key: Names = ()
    """The columns that identify a row."""
    cursor: Cursor = None
    """The modified-at column, for dated deltas and for noticing a stall."""
    slice_column: Text | None = None
    """The text or integer column that names the tenant."""
    parent: Parent | None = None
    """Gives each row its parent's slice, in the column `_slice`."""
    columns: Names | None = None
    """The only columns that are read."""
    exclude: Names = ()
    """Columns that are never read, by name or pattern."""
    mask: dict[Text, Mask] = Field(default_factory=dict)
    """Columns whose values are hidden, each with `hash` or `blank`."""
    shared: bool = False
    """Give every tenant all rows of this dataset, which is not sliced."""
    may_be_empty: bool = False
    """Let a load empty the table, or remove most of it."""
    zone_column: Text | None = None
    """A column that holds each row's time zone. Packages fill its empty values with the slice's
    zone.
    """
    lookback: Duration = timedelta(minutes=15)
    """With `reconcile`, how far before the last cursor the runs between comparisons start."""
    types: dict[Text, ColumnType] = Field(default_factory=dict)
    """Types to use in place of the source's, as in `types = { born = "date" }`."""
    deletes: Deletes = "remove"
    """What happens to a row that the source has deleted: `remove`, `mark` or `keep`."""
    reconcile: Reconcile = timedelta()
    """Compare every row at most this often, such as `1h`. By default, `always`: in every run."""
    stale_after: StaleAfter | None = None
    """Judge this dataset's staleness alone, with this limit in place of its connection's."""

    @property
    def identity_columns(self) -> list[str]:
        """The columns that together identify a row: the key, and the slice column."""
        return list(dict.fromkeys(filter(None, [*self.key, self.slice_column])))

    @property
    def own_key(self) -> list[str]:
        """The key without the slice column."""
        return [name for name in self.key if name != self.slice_column]

    @property
    def lookup_column(self) -> str:
        """The key column that is used to fetch particular rows from the source."""
        return (self.own_key or self.key)[0]

    @property
    def rows_can_move(self) -> bool:
        """Whether a row can move to another slice.

        It cannot if the key includes the slice column, since each tenant then has its own ids.
        """
        return bool(self.key and self.slice_column and self.slice_column not in self.key)

    def is_due_to_reconcile(self, last: datetime, now: datetime) -> bool:
        return not last <= now < last + self.reconcile

    @property
    def cursors(self) -> tuple[str, ...]:
        """The cursor columns. A row's cursor value is the first of them that is not null."""
        return (self.cursor,) if isinstance(self.cursor, str) else self.cursor or ()

    @property
    def roles(self) -> list[tuple[str, str]]:
        """Each source column that the dataset relies on, with its role, such as key or cursor."""
        named = {
            "key": self.key,
            "cursor": self.cursors,
            "slice column": (self.slice_column,),
            "zone column": (self.zone_column,),
            "link to its parent": self.parent.on if self.parent else (),
        }
        gained = PARENT_SLICE if self.parent else None
        return [(n, role) for role, names in named.items() for n in names if n and n != gained]

    @property
    def named_columns(self) -> dict[str, str]:
        """Every source column that the dataset names, with where it is named, for messages."""
        lists = {key: getattr(self, key) or () for key in ("types", "columns", "mask")}
        lists["exclude"] = self.excluded_names
        found = {name: f"in the dataset's `{key}`" for key, each in lists.items() for name in each}
        return found | {name: f"the dataset's {role}" for name, role in self.roles}

    @property
    def excluded_names(self) -> list[str]:
        """The `exclude` entries that are plain names, which must exist in the source.

        Only `*` makes an entry a pattern, since a column's name may contain ? or [.
        """
        return [each for each in self.exclude if "*" not in each]

    def matches_excluded_pattern(self, column: str) -> bool:
        """Whether an `exclude` pattern matches the column.

        `*.password` matches the column `password`, but does not require that it exists.
        """
        name, patterns = column.lower(), (each.lower() for each in self.exclude if "*" in each)
        return any(p == f"*.{name}" or fnmatchcase(name, p.removeprefix("*.")) for p in patterns)

    def reads(self, column: str) -> bool:
        """Whether this source column is read, given `columns` and `exclude`."""
        if self.columns is not None:
            return column in self.columns
        return not (column in self.exclude or self.matches_excluded_pattern(column))

    def ancestors(self, datasets: Mapping[str, "Dataset"]) -> Iterator["Dataset"]:
        """Yield the parent, its parent and so on, up to the dataset with its own slice column."""
        child = self
        while child.parent:
            child = datasets[child.parent.dataset]
            yield child

    def written(self) -> dict[str, Any]:
        keys = super().written()
        return {k: v for k, v in keys.items() if not (self.parent and k == "slice_column")}

    def __hash__(self) -> int:
        return hash((self.connection, self.table, self.query))

    @model_validator(mode="before")
    @classmethod
    def _add_parent_slice_column(cls, given: Any) -> Any:
        """Give a dataset with a parent the slice column `_slice`.

        The code that keeps tenants apart can then treat it as an ordinary sliced dataset.
        """
        if not (isinstance(given, Mapping) and given.get("parent")):
            return given
        if given.get("slice_column") not in (None, PARENT_SLICE):
            raise ValueError("Give either a slice_column or a parent.")
        return {**given, "slice_column": PARENT_SLICE}

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if self.columns is not None and (self.exclude or not self.columns):
            raise ValueError("Give either `columns`, with at least one, or `exclude`.")
        for name, role in self.roles:
            if not self.reads(name):
                raise ValueError(f"'{name}' is the dataset's {role}, so it cannot be left out.")
            if role == "key" and self.mask.get(name) == "blank":
                raise ValueError(f"'{name}' is the dataset's key, so mask it with hash, not blank.")
            if name in self.mask and role not in ("key", "link to its parent"):
                raise ValueError(f"'{name}' is the dataset's {role}, so it cannot be masked.")
        for name in self.mask:
            if not self.reads(name):
                raise ValueError(f"'{name}' is masked, but is not among the columns that are read.")
        named = (*self.key, *self.cursors, *self.types, *self.mask)
        if self.parent and PARENT_SLICE in (*named, *self.parent.on):
            raise ValueError(f"{PARENT_SLICE} is gained from the parent, and has no other part.")
        return self

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.table is None) == (self.query is None):
            raise ValueError("Give either a table or a query.")
        if self.deletes != "remove" and not self.key:
            raise ValueError(
                f'deletes = "{self.deletes}" needs a key, to tell which rows have gone.'
            )
        return self
