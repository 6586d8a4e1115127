"""The embedded warehouse."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import duckdb
from duckdb import StatementType

from core.model.column_types import types_entry
from core.model.typed_text import is_typed_text
from core.sql import quoted
from core.warehouse import damage
from core.warehouse.base import (
    Checksum,
    FencedError,
    MoreMemoryError,
    SeveralStatementsError,
    StatementError,
    TextResult,
    Warehouse,
    WarehouseError,
    WriterLease,
)
from core.warehouse.duckdb import comments, memory, refill
from core.warehouse.duckdb import file as duck_file
from core.warehouse.duckdb.text_forms import DuckTextForms
from core.warehouse.sql import literal, name_list
from core.warehouse.target import Target

if TYPE_CHECKING:
    import pyarrow as pa

    from core.warehouse.base import Scan

_SCAN_ROWS = 50_000
_STREAM = "_bynine_stream"
_MORE_MEMORY = "That is all that this machine, or memory_limit in the warehouse URL, allows."


@contextmanager
def opened(path: Path, options: Mapping[str, object], lease: WriterLease) -> Iterator[Warehouse]:
    file = duck_file.shared(path)
    file.set_limits(options)
    with file.connection(lease) as connection:
        yield DuckWarehouse(lease, file, connection)


class DuckWarehouse(Warehouse):
    widest_decimal = 38
    longest_name = 1000
    how_a_mark_is_lost = "replaced the table {table}, or removed bynine's mark from its comment"
    text_forms: DuckTextForms

    def __init__(
        self, lease: WriterLease, file: duck_file.SharedFile, connection: duckdb.DuckDBPyConnection
    ) -> None:
        super().__init__(lease, "main")
        self._file, self._connection = file, connection
        self.text_forms = DuckTextForms(self, connection)
        self._memory_mb = file.allow_memory(for_users_sql=False)
        self._has_run_script = False

    def name(self, table: str) -> str:
        return quoted(table.lower())  # a file has no search path that could lead elsewhere

    def tables(self) -> set[str]:
        query = (
            "SELECT lower(table_name) FROM information_schema.tables WHERE table_schema = 'main'"
        )
        return {name for (name,) in self.rows(query)}

    def is_view(self, table: str) -> bool:
        views = "SELECT 1 FROM duckdb_views() WHERE schema_name = 'main' AND lower(view_name) = ?"
        return bool(self.rows(views, [table.lower()]))

    def apply_mark(self, table: str) -> str | None:
        if (comment := self._comment(table)) is None:
            return None
        self._set_comment(table, comments.with_mark(comment, table))
        return literal(table.lower())

    def with_present_marks(self, query: str) -> list[tuple[Any, ...]]:
        if not (rows := self.rows(query)):
            return []
        found = self.rows(comments.query(rows[0][0] if len(rows) == 1 else None))
        present = {name: comments.mark_in(comment) for name, comment in found}
        return [(*row, present.get(row[0])) for row in rows]

    def _comment(self, table: str) -> str | None:
        """None if there is no such table."""
        return dict(self.rows(comments.query(table))).get(table.lower())

    def _set_comment(self, table: str, comment: str) -> None:
        self.execute(f"COMMENT ON TABLE {self.name(table)} IS {literal(comment)}")

    def allow_more_memory(self) -> None:
        self._memory_mb = self._file.allow_memory(for_users_sql=True)

    def run_script(self, sql: str) -> int | None:
        self._has_run_script = True
        return super().run_script(sql)

    def _commit(self) -> None:
        super()._commit()
        if self._has_run_script:  # users' SQL may change any table, as another program may
            self._file.outside_version = uuid4().hex

    def _execute(self, sql: str, parameters: Sequence[object]) -> int | None:
        with self._errors():
            result = self._run(sql, parameters)
            counts = result and [column[0] for column in result.description or ()] == ["Count"]
            row = result.fetchone() if result and counts else None
            return row[0] if row else None

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        with self._errors():
            result = self._run(sql, parameters)
            return result.fetchall() if result else []

    def _run(self, sql: str, parameters: Sequence[object]) -> duckdb.DuckDBPyConnection | None:
        """Run the statements. Return None if the SQL had only comments."""
        if re.search("install|extensions", sql, re.I):
            for statement in self._connection.extract_statements(sql):
                if _downloads(statement):
                    raise StatementError("bynine never downloads DuckDB extensions.")
        return self._connection.execute(sql, parameters or None)

    def read_only(self, sql: str, most_rows: int) -> TextResult:
        self.allow_more_memory()
        with self._errors():
            kinds = [statement.type for statement in self._connection.extract_statements(sql)]
            if kinds not in ([StatementType.SELECT], [StatementType.EXPLAIN]):
                raise StatementError("Give one query that only reads, such as a SELECT.")
            self._connection.execute("BEGIN TRANSACTION READ ONLY")
            result = self._connection.sql(sql)
            texts = ", ".join(f"#{n + 1}::VARCHAR" for n in range(len(result.columns)))
            printed = result if kinds == [StatementType.EXPLAIN] else result.project(texts)
            rows = printed.limit(most_rows).fetchall()
            return TextResult(result.columns, [str(each) for each in result.types], rows)

    def check_syntax(self, statements: str) -> None:
        with self._errors():
            self._connection.extract_statements(statements)

    def _columns(self, table: str) -> dict[str, str]:
        # Asking the catalog would list every table's columns first.
        with self._errors(), suppress(duckdb.CatalogException):
            relation = self._connection.table(self.name(table))
            return dict(zip(relation.columns, map(str, relation.types), strict=True))
        return {}

    def replace(self, table: str, select: str) -> int:
        self.allow_more_memory()
        with self._errors():
            if len(self._connection.extract_statements(select)) > 1:
                raise SeveralStatementsError
        comment = self._comment(table)
        if comment is not None and refill.has_additions(self, table):
            return refill.refill(self, table, select)
        count = self.execute(f"CREATE OR REPLACE TABLE {self.name(table)} AS\n{select}")
        if comment:  # it holds the table's mark
            self._set_comment(table, comment)
        return count or 0

    def insert(
        self,
        table: str,
        schema: "pa.Schema",
        batches: Iterable["pa.RecordBatch"],
        *,
        in_order: bool = False,
    ) -> int:
        import pyarrow as pa

        failures: list[BaseException] = []
        types = {name.lower(): kind for name, kind in self.columns(table).items()}
        values = [
            self._from_text(field.name, kind)
            if is_typed_text(kind := types.get(field.name.lower(), ""))
            and field.type == pa.string()
            else quoted(field.name)
            for field in schema
        ]

        def pulled() -> Iterator[pa.RecordBatch]:
            """Yield the batches, saving any error, since DuckDB would pass on only its text."""
            try:
                for batch in batches:
                    self.lease.check()
                    yield batch
            except BaseException as error:
                failures.append(error)

        # One stream, because DuckDB keeps every table that it is handed until the commit.
        stream = pa.RecordBatchReader.from_batches(schema, pulled())
        with self._errors():
            self._connection.register(_STREAM, stream.__arrow_c_stream__())
        target = f"{self.name(table)} ({name_list(schema.names)})"
        # With a low memory limit, preserving order makes the insert single-threaded.
        self.execute(f"SET SESSION preserve_insertion_order = {in_order}")
        count = self.execute(f"INSERT INTO {target} SELECT {', '.join(values)} FROM {_STREAM}")
        if failures:
            raise failures[0]
        self._connection.unregister(_STREAM)
        return count or 0

    def _from_text(self, column: str, kind: str) -> str:
        problem = (
            f"Column {column} has a value that DuckDB's {kind} cannot hold exactly"
            f"{', such as an array of two dimensions' if kind.endswith('[]') else ''}. "
            f"Give its dataset {types_entry(column, 'text')}."
        )
        forms, value = self.text_forms, quoted(column)
        refusal = f"WHEN {forms.is_lost(value, kind)} THEN error({literal(problem)})"
        return f"CASE {refusal} ELSE {forms.parsed(value, kind)} END"

    def retype(self, table: str, column: str, kind: str, values: str | None = None) -> None:
        # ALTER also casts deleted rows, which may hold anything. So check the live rows with a
        # strict cast, and then alter with TRY_CAST.
        cast = f"CAST({values or quoted(column)} AS {kind})"
        self.rows(f"SELECT max(hash({cast})) FROM {self.name(table)}")
        super().retype(table, column, kind, f"TRY_{cast}")

    def same_row(self, target: Target, other: str) -> str:
        column = target.slice_column
        if not column or self.columns(other)[column] == "VARCHAR":
            return super().same_row(target, other)
        # Comparing slice ids directly is three times as fast as casting each to text.
        same = [f"t.{name} = s.{name}" for name in map(quoted, target.own_key)]
        return " AND ".join([*same, f"t.{quoted(column)} IS NOT DISTINCT FROM s.{quoted(column)}"])

    def upsert(self, target: Target, stage: str) -> None:
        # A column store deletes and appends far faster than it updates, and nothing cascades.
        table, same = self.name(target.table), self.same_row(target, stage)
        self.execute(f"DELETE FROM {table} AS t USING {self.name(stage)} AS s WHERE {same}")
        self._copy_rows(target.table, stage)

    def match(self, target: Target, stage: str, scope: str = "TRUE") -> None:
        self.remove(target, scope)
        self._copy_rows(target.table, stage)

    def _copy_rows(self, table: str, stage: str) -> None:
        self.execute(f"INSERT INTO {self.name(table)} BY NAME SELECT * FROM {self.name(stage)}")

    def checksum(self, target: Target) -> Checksum:
        """DuckDB keeps no version of a row, so this hashes every value."""
        columns, version = self.columns(target.table).items(), self._file.outside_version
        hashed = ", ".join(_hashed_parts(quoted(name), kind) for name, kind in columns)
        [(rows, total)] = self.rows(
            f"SELECT count(*), sum(hash(hash({hashed}))) FROM {self.name(target.table)}"
        )
        return Checksum(rows, f"{rows} {total}", version)

    def is_unchanged(self, target: Target, earlier: Checksum) -> bool:
        # Usually nothing else has written the file at all, and the table need not be read again.
        if earlier.outside_version == self._file.outside_version:
            return True
        return super().is_unchanged(target, earlier)

    def fingerprint(self, expressions: Sequence[str]) -> str:
        # DuckDB's own hash() is the same for many values that differ, such as 0.00 and -0.01.
        return f"md5_number_lower(CAST(ROW({', '.join(expressions)}) AS VARCHAR))"

    def index(self, table: str, *indexes: Sequence[str]) -> None:
        """Do nothing: a column scan is as quick as an index, and needs no upkeep."""

    def analyze(self, table: str) -> None:
        """Do nothing: DuckDB updates its statistics as rows go in."""

    @contextmanager
    def scan(
        self, table: str, names: Sequence[str], *, keep_lists: bool = False
    ) -> Iterator["Scan"]:
        types = {name.lower(): kind for name, kind in self.columns(table).items()}
        values = [
            f"{self.text_forms.printed(quoted(name), kind)} AS {quoted(name)}"
            if is_typed_text(kind := types.get(name.lower(), "")) and not keep_lists
            else quoted(name)
            for name in names
        ]
        with self._errors():
            result = self._connection.sql(f"SELECT {', '.join(values)} FROM {self.name(table)}")
            batches: pa.RecordBatchReader = result.to_arrow_reader(_SCAN_ROWS)
            yield batches.schema, batches

    def altering(self, table: str, columns: Collection[str]) -> AbstractContextManager[None]:
        return nullcontext()  # a view is only text until it is read

    def make_private(self, table: str) -> None:
        """Do nothing: whoever can open the file can read all of it."""

    def interrupt(self) -> None:
        with suppress(duckdb.Error):  # it has just been closed
            self._connection.interrupt()

    def _roll_back(self) -> None:
        with suppress(duckdb.Error):
            self._connection.rollback()

    @contextmanager
    def _sole_writer(self, table: str, fence: int) -> Iterator[None]:
        writers, changed = self._file.writers, self._file.changed
        with changed:
            while table in writers:
                their_fence, interrupt = writers[table]
                if their_fence > fence:
                    raise FencedError(table)
                if their_fence < fence:
                    interrupt()
                changed.wait(0.05)
                self.lease.check()
            writers[table] = (fence, self.interrupt)
        try:
            yield
        finally:
            with changed:
                del writers[table]
                changed.notify_all()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        self.lease.check()  # an interrupt between two statements stops neither
        try:
            yield
        except duckdb.Error as error:
            if isinstance(error, duckdb.FatalException | duckdb.InternalException):
                self._file.needs_reopening = True
            if damage.failed_own_check(error):
                self._file.suspect()
            self.lease.check()
            if memory.EXHAUSTED.search(cause := str(error).partition("\n")[0]):
                if self._file.raise_memory_limit(self._memory_mb):
                    raise MoreMemoryError(cause) from error
                raise WarehouseError(f"{cause} {_MORE_MEMORY}") from error
            outside = self._file.needs_reopening or isinstance(error, duckdb.IOException)
            raise (WarehouseError if outside else StatementError)(str(error).strip()) from error


def _hashed_parts(column: str, kind: str) -> str:
    """What to hash for a column, since DuckDB's hash() is the same for some ordinary values."""
    if kind.endswith("]"):  # an empty list and NULL
        return f"CAST({column} AS VARCHAR)"
    if kind.startswith("DECIMAL"):  # 0.00 and -0.01, if it has over 18 digits
        return f"{column}, {column} < 0"
    if kind in ("FLOAT", "DOUBLE"):  # 0.0 and -0.0
        return f"{column}, signbit({column})"
    return column


def _downloads(statement: duckdb.Statement) -> bool:
    if statement.type == StatementType.LOAD:
        return bool(re.search(r"\binstall\b", statement.query, re.I))
    return statement.type.name == "UPDATE_EXTENSIONS"
