"""The interface that every kind of source implements, and the SQL that they share."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa
from sqlalchemy import URL

from core.errors import InputError
from core.model.sources import Dataset
from core.sources.replicas import Replica
from core.sources.selection import Source
from core.sources.values import INSTANT, Column
from core.sources.versions import RowVersions
from core.sql import quoted
from core.timing.zones import offset_at

# Batches of raw values, one array for each column asked for. Each partition gets a thread.
Partition = Generator[Sequence[pa.Array], None, None]

CONNECT_SECONDS = 10
BATCH_BYTES = 8 * 2**20
WIDEST_OFFSET = timedelta(hours=15)

_MAX_LISTED = 1000  # Oracle's limit
_DAY = 86_400


@dataclass(frozen=True)
class TableName:
    schema: str | None
    name: str

    def sql(self, quote: Callable[[str], str]) -> str:
        return ".".join(map(quote, filter(None, [self.schema, self.name])))


class UnreadableColumnsError(InputError):
    def __init__(self, table: str, readable: Sequence[str], is_doubtful: bool = False) -> None:
        remedy = (
            ", so it cannot be told whether `exclude` is misspelt. In its place, give the dataset"
            if is_doubtful
            else ". Grant it SELECT on the others, or give the dataset `exclude` for them, or"
        )
        super().__init__(
            f"The connection's user may read only some columns of '{table}'{remedy} "
            f"columns = {json.dumps(readable, ensure_ascii=False)}."
        )
        self.readable = tuple(readable)


class FilteredError(InputError):
    """The server would hide rows, cut values short or mask them."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(
            f"{problem}, so the copy would not equal the source. {remedy}. To take only what this "
            "user is shown, mark the connection as filtered: filtered = true."
        )


class Snapshot(ABC):
    """A read-only transaction on a source."""

    is_isolated = True  # if False, each read sees the data as of its own start
    can_miss_rows = False  # if True, a scan may even miss or repeat a row that is updated
    replica: Replica | None = None  # as it stood just before the transaction began

    @abstractmethod
    def reader(self, source: Source) -> "Reader": ...

    @abstractmethod
    def table_names(self) -> list[str]:
        """List the tables in one cheap query, named as a dataset would, without partitions."""

    @abstractmethod
    def interrupt(self) -> None:
        """Ask the source to cancel the running query. Safe to call from any thread."""

    def replayed_through(self) -> datetime | None:
        """As `Session.replayed_through`, for the datasets that were opened in this snapshot."""
        return self.replica.replayed_through if self.replica else None

    def hidden_lag(self) -> str:
        """As `Session.hidden_lag`, for the datasets that were opened in this snapshot."""
        return self.replica.unseen if self.replica and self.replica.is_lag_hidden else ""

    def server_zone(self) -> str | None:
        """The zone of the server's clock. None if that is known to be UTC, or if it has none."""
        return None

    def waiting_for(self) -> str:
        """Describe what blocks the read, such as "a lock held by process 7", or return "".

        Safe to call from any thread.
        """
        return ""


class Reader(ABC):
    """Reads one dataset in a snapshot."""

    relation: str  # what follows FROM
    versions: RowVersions | None = None  # set by `Session.version_basis`
    joins = ""  # the JOIN clauses that reach the dataset's ancestors
    columns: list[Column]
    margin = timedelta()  # how much a window is widened at each end in SQL
    bytes_literal = ""  # with {} for the hexadecimal digits
    text_sql = "CAST({} AS TEXT)"  # any value, as the server prints it
    integer_sql = "CAST({} AS BIGINT)"
    few_groups_sql = "{}"  # wraps a query of two numbers before it is grouped
    max_keys = 100_000  # a longer list of keys costs more than a scan

    def __init__(self, source: Source) -> None:
        self.source = source
        self.rules: set[tuple[str, str]] = set()  # (column, a rule that changed its values)
        self.names: list[str] = []  # all of the source's columns, read or not
        self.joined: dict[str, str] = {}  # the SQL of each column that `joins` bring

    @abstractmethod
    def partitions(self, columns: Sequence[Column], where: str) -> list[Partition]:
        """Return the rows in parts that can be read in parallel."""

    def first_rows(self, columns: Sequence[Column], where: str, count: int) -> list[Partition]:
        """As `partitions`, but a reader may stop after `count` rows."""
        return self.partitions(columns, where)

    @abstractmethod
    def estimate(self) -> int | None:
        """Roughly how many rows the whole dataset has, where that is cheap to learn."""

    def row_versions(self) -> RowVersions | None:
        """Return the row versions, if the server has any. Call it once the columns are final."""
        return None

    def check_is_repeatable(self) -> None:  # noqa: B027
        """Raise if a read could miss or repeat a row, with no way to find that out."""

    def check_missing(self, names: Sequence[str]) -> None:  # noqa: B027
        """Raise if these columns, which the server does not list, may be hidden from the user."""

    def quote(self, name: str) -> str:
        return quoted(name)

    def literal(self, value: str | datetime) -> str:
        return quoted(str(value), "'")

    def select(self, columns: Sequence[Column], *conditions: str) -> str:
        where = " AND ".join(f"({each})" for each in conditions if each)
        listed = ", ".join(f"{each.sql} AS c{n}" for n, each in enumerate(columns))
        rows = self.relation + self.joins
        return f"SELECT {listed} FROM {rows}" + (f" WHERE {where}" if where else "")

    def taken(self, names: Sequence[str]) -> list[str]:
        """Filter column names to those that the dataset reads, and remember them all.

        Call it before any statement reads values, so that excluded columns are never read.
        """
        self.names = self.names or list(names)
        return list(filter(self.source.dataset.reads, names))

    def column(self, name: str | None) -> Column:
        return next(each for each in self.columns if each.name == name)

    def reference(self, name: str) -> str:
        """Return a column's SQL, qualified so that it never means an alias in the select list."""
        return self.joined.get(name) or f"src.{self.quote(name)}"

    def is_empty(self, cursor: Column) -> str:
        """Return a condition that matches at least the cursor values that arrive as null."""
        name, is_time = self.reference(cursor.name), cursor.type == INSTANT and not cursor.is_epoch
        has_zero_dates = is_time and self.source.url.get_backend_name() in ("mysql", "mariadb")
        if has_zero_dates:
            return f"{name} IS NULL OR {name} < '0001-01-01'"
        return f"{name} IS NULL"

    def as_text(self, column: Column) -> str:
        return column.sql if column.type == pa.string() else self.text_sql.format(column.sql)

    def exactly(self, text: str) -> str:
        """Return the expression under an exact collation, or "" if the source has none."""
        return ""

    def holds_one_of(self, column: Column, texts: Collection[str]) -> str:
        """Return a condition that matches at least the values that read as `texts`.

        The empty string matches every row.
        """
        if column.type == pa.string():
            return one_of(column.sql, [self.literal(each) for each in texts])
        if is_whole(column):
            whole = [each for each in texts if re.fullmatch(r"0|-?[1-9][0-9]{0,37}", each)]
            return one_of(self.reference(column.name), whole)
        return ""

    def holds_values(self, column: Column, values: Sequence[Any]) -> str:
        """As `holds_one_of`, for values of the column's own type that are not text."""
        name = self.reference(column.name)
        if column.type == INSTANT:
            return self.in_window(column, min(values), max(values))
        if column.type == pa.date32() and min(values).year > 1000:
            return one_of(name, [self.literal(datetime.combine(each, time())) for each in values])
        if column.type == pa.binary() and self.bytes_literal:
            return one_of(name, [self.bytes_literal.format(each.hex()) for each in values])
        if pa.types.is_integer(column.type) or pa.types.is_decimal(column.type):
            return one_of(name, [f"{Decimal(each):f}" for each in values])
        return ""

    def in_window(self, cursor: Column, start: datetime | None, end: datetime | None) -> str:
        """Return a condition that matches at least the cursor values in the window, or ""."""
        name = self.reference(cursor.name)
        zone = self.source.zone if cursor.naive and self.source.zone else "UTC"
        low, high = wall_bound(start, -1, zone, self.margin), wall_bound(end, 1, zone, self.margin)
        return " AND ".join(
            f"{name} {compare} {self.literal(bound)}"
            for compare, bound in ((">=", low), ("<=", high))
            if bound
        )


def wall_bound(
    instant: datetime | None, side: int, zone: str, margin: timedelta
) -> datetime | None:
    """A wall time safely before (-1) or after (1) the instant, across any clock change."""
    if instant is None or not 1000 < instant.year < 9999:
        return None
    seconds = int(instant.timestamp())
    offset = side * max(side * offset_at(zone, seconds + near) for near in (-_DAY, 0, _DAY))
    naive = instant.astimezone(UTC).replace(tzinfo=None, microsecond=0)
    return naive + timedelta(seconds=offset + (side > 0)) + side * margin


def is_whole(column: Column) -> bool:
    return pa.types.is_integer(column.type) or getattr(column.type, "scale", None) == 0


def one_of(expression: str, literals: Sequence[str]) -> str:
    lists = (literals[n : n + _MAX_LISTED] for n in range(0, len(literals), _MAX_LISTED))
    return " OR ".join(f"{expression} IN ({', '.join(each)})" for each in lists) or "1 = 0"


def subquery(dataset: Dataset) -> str:
    """The dataset's query as a relation, though it may end in a semicolon or a comment."""
    query = re.sub(r";[\s;]*(?:--[^\n']*\s*)*$", "", dataset.query or "")
    return f"(\n{query}\n) src"


def spellings(table: str) -> Iterator[TableName]:
    """Yield each reading of a dataset's `table`: a dot may be in the name, or end a schema."""
    yield TableName(None, table)
    for dot in re.finditer(r"\.", table):
        yield TableName(table[: dot.start()], table[dot.end() :])


def has_native_reader(url: URL) -> bool:
    """Whether the URL is read by one of our own server readers, and not through SQLAlchemy."""
    is_known = url.get_backend_name() in ("postgresql", "mysql", "mariadb", "mssql")
    return is_known and url.query.get("reader") != "sqlalchemy"


def missing_driver(extra: str) -> InputError:
    return InputError(f"The driver is not installed. Add it with: pip install 'bynine[{extra}]'")
