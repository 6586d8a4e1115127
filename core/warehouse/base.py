"""The warehouse interface, with the logic that DuckDB and PostgreSQL share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from core.errors import BynineError
from core.sql import quoted
from core.warehouse import marks, ownership
from core.warehouse.marks import MarkState
from core.warehouse.ownership import Kind, Owner
from core.warehouse.target import Target
from core.warehouse.text_forms import TextForms

if TYPE_CHECKING:
    import pyarrow as pa

    Scan = tuple[pa.Schema, Iterable[pa.RecordBatch]]

T = TypeVar("T")

TEMPORARY = "_bynine_temp_"  # how the name of every temporary table starts
FILES = "_bynine_files"
MASKS = "_bynine_masks"
OWN_TABLES = {
    MASKS: "table_name TEXT NOT NULL, column_name TEXT NOT NULL, mask TEXT NOT NULL",
    ownership.TABLES: ownership.COLUMNS,
    marks.MARKS: marks.COLUMNS,
    FILES: (
        "table_name TEXT NOT NULL, file TEXT NOT NULL, seen TEXT NOT NULL, problem TEXT, "
        "digest TEXT, file_time TIMESTAMPTZ, loaded_at TIMESTAMPTZ"
    ),
}


class WarehouseError(BynineError):
    """The warehouse is out of reach, or refused a statement."""


class BusyError(WarehouseError):
    """Somebody else holds a lock or the file, and may let go."""

    can_pass = True


class StatementError(WarehouseError):
    """The statement itself is at fault."""


class SeveralStatementsError(StatementError):
    def __init__(self) -> None:
        super().__init__("A select is one query. For several statements, use an sql step.")


class MoreMemoryError(WarehouseError):
    """The work ran out of memory, and the limit has been raised for another try."""


class FencedError(WarehouseError):
    def __init__(self, table: str) -> None:
        super().__init__(f"A later run has taken over {table}, so this one wrote nothing.")


@dataclass(frozen=True)
class WriterLease:
    """Who a connection acts for. A lease with no fencing token can only read."""

    fence: int | None = None
    check: Callable[[], None] = lambda: None  # raises if the work should stop
    confirm: Callable[[], None] = lambda: None  # raises if the step has lost its lock
    log: Callable[[str], None] = lambda _: None
    committed: Callable[[str], None] = lambda table: None
    owner: Owner = Owner()  # noqa: RUF009
    run: int | None = None
    take_over: bool = False  # a person has agreed to replace tables that are not the owner's
    dbt_views: Collection[str] = ()  # as schema.name; safe to drop, as dbt recreates them


@dataclass(frozen=True)
class TextResult:
    """A result as the database itself prints it, so that no client type can round it."""

    names: list[str]
    types: list[str]
    rows: list[tuple[str | None, ...]]


@dataclass(frozen=True)
class Checksum:
    rows: int
    text: str
    outside_version: str | None = None  # of a DuckDB file, when this was taken


class Warehouse(ABC):
    widest_decimal: ClassVar[int]
    longest_name: ClassVar[int]
    text_forms: TextForms
    reserved_columns: ClassVar[Collection[str]] = ()
    # Whether a table keeps its rows when it is replaced, and takes only the differences.
    updates_in_place: ClassVar[bool] = False
    has_schemas: ClassVar[bool] = False
    how_a_mark_is_lost: ClassVar[str]  # it completes "Somebody has ...", for a {table}

    def __init__(self, lease: WriterLease, schema: str) -> None:
        self.lease, self.schema = lease, schema
        self._known_columns: dict[str, dict[str, str]] = {}
        self._to_mark: list[str] = []  # the tables to mark when the transaction commits

    @abstractmethod
    def name(self, table: str) -> str:
        """Return the table's name in SQL. Every statement must take its names from here.

        It is in lower case, because that is what PostgreSQL makes of a name in a user's query.
        """

    @abstractmethod
    def tables(self) -> set[str]:
        """The names of the tables and views in the warehouse's schema."""

    @abstractmethod
    def is_view(self, table: str) -> bool: ...

    @abstractmethod
    def apply_mark(self, table: str) -> str | None:
        """Mark the table as bynine's. Returns its mark as SQL, or None if there is no table."""

    @abstractmethod
    def with_present_marks(self, query: str) -> list[tuple[Any, ...]]:
        """The rows of a query whose first column is a table's `name`.

        Each gains a last value: the mark that this table has now, or None if it does not exist.
        """

    @contextmanager
    def transaction(self, table: str, kind: Kind = "table") -> Iterator[None]:
        """Open a transaction as the table's only writer. It commits only if the lease holds.

        Raises NotOwnedError if the table is not this workspace's.
        """
        fence = self.lease.fence
        assert fence is not None, "a reader cannot write"
        with self._sole_writer(table.lower(), fence):
            self.execute("BEGIN")
            self._to_mark.clear()
            try:
                self.claim(table, kind)
                yield
                for written in self._to_mark:
                    marks.renew(self, written)
                self.lease.confirm()
                self._commit()
            except BaseException:
                self._known_columns.clear()
                self._roll_back()
                raise
            self.lease.committed(table.lower())

    def claim(self, table: str, kind: Kind = "table") -> None:
        """Check and record ownership of a table, inside the transaction that writes it.

        `transaction` does this for its own table. Call it for any other, such as a history.
        """
        record, lease = ownership.record_of(self, table), self.lease
        # Another workspace's fences say nothing about ours.
        if record and record.belongs_to(lease.owner) and record.fence > (lease.fence or 0):
            raise FencedError(table)
        ownership.claim(self, table, record, kind)
        if kind == "table" and not (record and record.mark is MarkState.MATCHES):
            self._to_mark.append(table)

    def recorded_fence(self, table: str) -> int | None:
        """The fence of this workspace's last commit to the table.

        None if there is none, the table is missing, or it is to be taken over.
        Raises NotOwnedError as `transaction` would.
        """
        record = ownership.record_of(self, table)
        ownership.refuse_others(self, table, record)
        is_own = ownership.is_own(record, self.lease.owner)
        return record.fence if record and is_own and self.columns(table) else None

    def _commit(self) -> None:
        self.execute("COMMIT")

    def value(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, parameters)
        return rows[0][0] if rows else None

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> int | None:
        """Run statements, with `?` for parameters. Returns the rows that the last one changed."""
        self._known_columns.clear()
        return self._execute(sql, parameters)

    def run_script(self, sql: str) -> int | None:
        """Run a user's statements. Returns the rows that the last one changed."""
        self.allow_more_memory()
        return self.execute(sql)

    def columns(self, table: str) -> dict[str, str]:
        """Each column's SQL type, in order. Empty if there is no such table."""
        if table not in self._known_columns:
            self._known_columns[table] = self._columns(table)
        return dict(self._known_columns[table])

    def allow_more_memory(self) -> None:  # noqa: B027
        """Raise the memory limit, before a user's SQL or a scan. Ordinary loads get a low one."""

    @abstractmethod
    def _execute(self, sql: str, parameters: Sequence[object]) -> int | None: ...

    @abstractmethod
    def _columns(self, table: str) -> dict[str, str]: ...

    @abstractmethod
    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        """A small result, with instants in UTC."""

    @abstractmethod
    def read_only(self, sql: str, most_rows: int) -> TextResult:
        """The first rows of one query, which can change nothing."""

    @abstractmethod
    def check_syntax(self, statements: str) -> None:
        """Raise StatementError unless the statements parse. Nothing is run."""

    @abstractmethod
    def replace(self, table: str, select: str) -> int:
        """Inside a transaction, make the table hold the query's rows. Returns how many."""

    @abstractmethod
    def insert(
        self,
        table: str,
        schema: "pa.Schema",
        batches: Iterable["pa.RecordBatch"],
        *,
        in_order: bool = False,
    ) -> int:
        """Add rows by column name. Their types must be the table's: see `columns.append`."""

    def retype(self, table: str, column: str, kind: str, values: str | None = None) -> None:
        """Inside `altering`, cast a column, or replace it by other `values`."""
        name = quoted(column)
        cast = f"CAST({values or name} AS {kind})"
        self.execute(f"ALTER TABLE {self.name(table)} ALTER {name} TYPE {kind} USING {cast}")

    def retype_overwritten(self, table: str, types: Mapping[str, str]) -> None:
        """Inside `altering`, give new types to columns whose values are about to be replaced."""
        for column, kind in types.items():
            self.retype(table, column, kind, "NULL")

    def same_row(self, target: Target, other: str) -> str:
        """Return SQL that matches rows `t` (target) and `s` (other) by key and slice."""
        return target.same_row("t", "s")

    @abstractmethod
    def checksum(self, target: Target) -> Checksum:
        """Return an existing table's checksum.

        It changes if any row is added, removed or edited.
        """

    def is_unchanged(self, target: Target, earlier: Checksum) -> bool:
        """Whether the table still has the checksum that it had earlier in this load."""
        text = self.checksum(target).text if self.columns(target.table) else ""
        return text == earlier.text

    @abstractmethod
    def upsert(self, target: Target, stage: str) -> None:
        """Replace the rows that have a staged row's key and slice, and insert the other ones."""

    @abstractmethod
    def match(self, target: Target, stage: str, scope: str = "TRUE") -> None:
        """Make the rows of `table AS t` that meet `scope` equal to the staged ones."""

    def is_referenced(self, table: str) -> bool:
        """Whether a foreign key refers to rows that `remove` could update, and so spare."""
        return False

    def remove(self, target: Target, condition: str, stage: str | None = None) -> None:
        """Delete the rows of `table AS t` that meet the condition.

        A row that a foreign key refers to is updated instead, if `stage` has it in another slice.
        """
        self.execute(f"DELETE FROM {self.name(target.table)} AS t WHERE {condition}")

    @abstractmethod
    def fingerprint(self, expressions: Sequence[str]) -> str:
        """Return SQL for a 64-bit hash of these expressions, for comparing whole rows."""

    @abstractmethod
    def index(self, table: str, *indexes: Sequence[str]) -> None:
        """Make sure of an index on each list of expressions, if the database benefits from one."""

    @abstractmethod
    def analyze(self, table: str) -> None:
        """Update the planner's statistics for a newly filled table, if the database needs that."""

    @abstractmethod
    def scan(
        self, table: str, names: Sequence[str], *, keep_lists: bool = False
    ) -> AbstractContextManager["Scan"]:
        """Read these columns of every row. Do not call it in a transaction or with temp tables.

        JSON, UUIDs and arrays come as strings: see `typed_text`. With `keep_lists`, DuckDB's arrays
        come as Arrow lists.
        """

    @abstractmethod
    def altering(self, table: str, columns: Collection[str]) -> AbstractContextManager[None]:
        """Inside a transaction and this block, these columns can be dropped and retyped.

        Views and policies that depend on them are kept. Alter nothing of the table before this.
        """

    @abstractmethod
    def make_private(self, table: str) -> None:
        """Revoke the privileges that other roles get by default on a new table."""

    @abstractmethod
    def interrupt(self) -> None:
        """Stop the running statement, from another thread."""

    @abstractmethod
    def _roll_back(self) -> None:
        """Roll back, without ever raising. A lost connection has rolled back by itself."""

    @abstractmethod
    def _sole_writer(self, table: str, fence: int) -> AbstractContextManager[None]:
        """Wait until nobody else is writing the table, ousting a writer with an older fence."""


def with_enough_memory(work: Callable[[], T], log: Callable[[str], None]) -> T:
    """Run work that is safe to repeat, retrying for as long as the memory limit can be raised."""
    while True:
        try:
            return work()
        except MoreMemoryError:
            log("The warehouse ran out of memory, so this starts again with a higher limit.")
