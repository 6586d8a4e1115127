"""The warehouse on PostgreSQL."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING, Any
from uuid import uuid4
from zlib import crc32

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.types.string import TextLoader
from sqlalchemy import URL

from core.model.sources import Dataset
from core.sql import quoted
from core.warehouse import ownership
from core.warehouse.base import (
    OWN_TABLES,
    TEMPORARY,
    Checksum,
    SeveralStatementsError,
    StatementError,
    TextResult,
    Warehouse,
    WarehouseError,
    WriterLease,
)
from core.warehouse.postgres import dependents, in_place, locks, reshape, sole_writer
from core.warehouse.postgres.session import Session
from core.warehouse.postgres.text_forms import PostgresTextForms
from core.warehouse.sql import literal, name_list
from core.warehouse.target import Target

if TYPE_CHECKING:
    import pyarrow as pa

    from core.warehouse.base import Scan

_COPY_ROWS = 8192
_NEW = f"{TEMPORARY}new"
_AS_TEXT = f"{TEMPORARY}as_text"


@contextmanager
def opened(url: URL, lease: WriterLease) -> Iterator[Warehouse]:
    with closing(Session(url, lease)) as session:
        found = ", ".join(
            f"to_regclass(quote_ident(current_schema()) || '.{table}') IS NOT NULL"
            for table in (ownership.OLD_FENCES, *OWN_TABLES)
        )
        [(first, is_old, *has_own)] = session.open(f"SELECT current_schema(), {found}")
        if not (schema := session.chosen_schema or first):
            raise WarehouseError(
                "No schema on the warehouse role's search path exists, or the role may use none. "
                "Name one as schema under [warehouse]."
            )
        warehouse = PostgresWarehouse(lease, schema, session)
        if lease.fence is not None and (is_old or schema != first or not all(has_own)):
            warehouse.make_own_tables()
        yield warehouse


class PostgresWarehouse(Warehouse):
    widest_decimal = 76
    longest_name = 63
    reserved_columns = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
    updates_in_place = True
    has_schemas = True
    how_a_mark_is_lost = "replaced the table {table} with another"

    def __init__(self, lease: WriterLease, schema: str, session: Session) -> None:
        super().__init__(lease, schema)
        self._session, self._errors = session, session.errors
        self.text_forms = PostgresTextForms(self)
        self._with_nul: set[str] = set()

    @property
    def _connection(self) -> psycopg.Connection[Any]:
        return self._session.connection

    def make_own_tables(self) -> None:
        """Create bynine's own tables, and the schema if need be. Upgrade bynine 0.1's tables."""
        self.execute("BEGIN")
        self.execute(f"SELECT pg_advisory_xact_lock({sole_writer.LOCK_CLASS}, 0)")
        try:
            # Even with IF NOT EXISTS, this would need the right to make schemas.
            if not self.rows("SELECT FROM pg_namespace WHERE nspname = ?", [self.schema]):
                self.execute(f"CREATE SCHEMA {quoted(self.schema)}")
            tables = self.tables()
            for table in OWN_TABLES.keys() - tables:
                declared = OWN_TABLES[table].format(mark_type="regclass")
                self.execute(f"CREATE TABLE {self.name(table)} ({declared})")
        except StatementError as error:
            raise WarehouseError(
                f"bynine cannot make its tables in the schema {self.schema}: "
                f"{str(error).splitlines()[0]}. Make the schema, and let this role create in it."
            ) from error
        if ownership.OLD_FENCES in tables:
            self.execute(ownership.upgrade_statements(self.name, self.schema))
        self._commit()

    def name(self, table: str) -> str:
        schema = "pg_temp" if table.startswith(TEMPORARY) else quoted(self.schema)
        return f"{schema}.{quoted(table.lower())}"

    def tables(self) -> set[str]:
        found = self.rows(
            "SELECT relname FROM pg_class JOIN pg_namespace AS n ON n.oid = relnamespace "
            f"WHERE nspname = {literal(self.schema)} AND relkind IN ('r', 'p', 'v', 'm', 'f')"
        )
        return {name for (name,) in found}

    def is_view(self, table: str) -> bool:
        found = f"SELECT relkind FROM pg_class WHERE oid = to_regclass({literal(self.name(table))})"
        return self.value(found) in ("v", "m", "f")

    def apply_mark(self, table: str) -> str | None:
        """The mark is the table's oid as a `regclass`, so the table itself is not touched.

        pg_dump writes a `regclass` as the table's name, and a restore turns that into the new oid.
        """
        return f"to_regclass({literal(self.name(table))})" if self.columns(table) else None

    def with_present_marks(self, query: str) -> list[tuple[Any, ...]]:
        present = f"to_regclass({literal(quoted(self.schema))} || '.' || quote_ident(name))"
        return self.rows(f"SELECT *, {present} FROM ({query}) AS named")

    def _execute(self, sql: str, parameters: Sequence[object]) -> int | None:
        with self._errors():
            return _changed_rows(self._session.run(sql, parameters))

    def run_script(self, sql: str) -> int | None:
        self._known_columns.clear()
        with self._errors():
            return _changed_rows(self._session.run(sql, alone=True))

    def rows(self, sql: str, parameters: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        with self._errors():
            return self._session.run(sql, parameters).fetchall()

    def read_only(self, sql: str, most_rows: int) -> TextResult:
        # Once it has run a query, a transaction cannot be made writable.
        self.execute(f"BEGIN READ ONLY; {self._session.whole_wait()}; SELECT 1")
        with self._errors(), self._connection.cursor() as cursor:
            types = cursor.adapters.types
            for each in types:
                cursor.adapters.register_loader(each.oid, TextLoader)
                cursor.adapters.register_loader(each.array_oid, TextLoader)
            # Streaming also makes the server refuse a second statement, such as a COMMIT.
            with closing(row for row in cursor.stream(sql)) as stream:
                rows = list(islice(stream, most_rows))
            shape = self._connection.pgconn.describe_prepared(b"")  # even with no rows
            fields = range(shape.nfields)
            kinds = [(types.get(oid := shape.ftype(n)), oid) for n in fields]
            return TextResult(
                [(shape.fname(n) or b"").decode() for n in fields],
                [kind.name if kind and kind.oid == oid else "other" for kind, oid in kinds],
                rows,
            )

    def check_syntax(self, statements: str) -> None:
        # The server parses them all before it runs the first, which fails.
        with self._errors(), suppress(psycopg.errors.DivisionByZero):
            self._connection.execute(f"SELECT 1 / 0;\n{statements}")

    def _columns(self, table: str) -> dict[str, str]:
        return dict(
            self.rows(
                "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute "
                f"WHERE attrelid = to_regclass({literal(self.name(table))}) "
                "AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
            )
        )

    def replace(self, table: str, select: str) -> int:
        name, create = self.name(table), f"CREATE TEMP TABLE {_NEW} AS\n{select}"
        with self._errors():
            try:  # asking for a binary result makes the server take one statement only
                count = self._session.run(create, alone=True, binary=True).rowcount
            except psycopg.errors.SyntaxError as error:
                if error.diag.source_function == "exec_parse_message":
                    raise SeveralStatementsError from None
                raise
        if self.columns(table):  # altering it, and not dropping it, keeps all that is attached
            self.analyze(_NEW)
            with reshape.to_columns(self, table, self.columns(_NEW)):
                self.match(Target.keyed(table), _NEW)
        else:
            self.execute(f"CREATE TABLE {name} AS TABLE {self.name(_NEW)}")
        self.execute(f"DROP TABLE {self.name(_NEW)}")
        self.analyze(table)
        return count

    def insert(
        self,
        table: str,
        schema: "pa.Schema",
        batches: Iterable["pa.RecordBatch"],
        *,
        in_order: bool = False,
    ) -> int:
        import pyarrow as pa

        types = {name: self.columns(table)[name] for name in schema.names}
        arrays = [f.name for f in schema if f.type == pa.string() and types[f.name].endswith("[]")]
        if not arrays:
            return self._copy(table, schema, batches)
        # A binary COPY cannot take an array's text, so the server reads that in a second step.
        declared = (f"{quoted(n)} {'text' if n in arrays else kind}" for n, kind in types.items())
        self.execute(f"CREATE TEMP TABLE {_AS_TEXT} ({', '.join(declared)})")
        count = self._copy(_AS_TEXT, schema, batches)
        values = (self.text_forms.parsed(quoted(name), kind) for name, kind in types.items())
        self.execute(
            f"INSERT INTO {self.name(table)} ({name_list(types)}) SELECT {', '.join(values)} "
            f"FROM {self.name(_AS_TEXT)}; DROP TABLE {self.name(_AS_TEXT)}"
        )
        return count

    def _copy(self, table: str, schema: "pa.Schema", batches: Iterable["pa.RecordBatch"]) -> int:
        from core.warehouse.postgres.copy import HEADER, TRAILER, encoded

        types = list(map(self.columns(table).__getitem__, schema.names))
        sql = f"COPY {self.name(table)} ({name_list(schema.names)}) FROM STDIN (FORMAT binary)"
        if not table.startswith(TEMPORARY):  # COPY cannot be retried, so take the lock first
            self.execute(f"INSERT INTO {self.name(table)} SELECT WHERE FALSE")
        with self._errors(), self._connection.cursor() as cursor:
            cursor.execute(self._session.whole_wait())
            with cursor.copy(sql) as copy:
                copy.write(HEADER)
                for batch in batches:
                    self.lease.check()
                    # In small pieces, so that the server takes one while we encode the next.
                    for first in range(0, batch.num_rows, _COPY_ROWS):
                        copy.write(
                            memoryview(
                                encoded(batch.slice(first, _COPY_ROWS), types, self._note_nul)
                            )
                        )
                copy.write(TRAILER)
            self._connection.execute(locks.setting(locks.ATTEMPT_SECONDS, "LOCAL"))
            return cursor.rowcount

    def _note_nul(self, column: str) -> None:
        if column not in self._with_nul:
            self._with_nul.add(column)
            self.lease.log(f"In column '{column}', a NUL is U+FFFD, as PostgreSQL cannot hold it.")

    def retype(self, table: str, column: str, kind: str, values: str | None = None) -> None:
        # Our indexes may not suit the new type. The load makes them again.
        for (index,) in self.rows(
            "SELECT DISTINCT objid::regclass::text FROM pg_depend "
            "JOIN pg_class ON classid = 'pg_class'::regclass AND pg_class.oid = objid "
            "JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid "
            f"WHERE refobjid = to_regclass({literal(self.name(table))}) "
            f"AND attname = {literal(column)} AND relkind = 'i' AND left(relname, 8) = '_bynine_'"
        ):
            self.execute(f"DROP INDEX {index}")
        super().retype(table, column, kind, values)

    def checksum(self, target: Target) -> Checksum:
        """Sum the rows' `xmin`, which every write changes, so that any edit is noticed."""
        [(rows, total)] = self.rows(
            # The difference of two ages is a transaction's id. It is far quicker than a cast.
            f"SELECT count(*), count(*) * age('3'::xid)::numeric - coalesce(sum(age(xmin)), 0) "
            f"FROM {self.name(target.table)}"
        )
        return Checksum(rows, f"{rows} {int(total) % 2**32}")

    def upsert(self, target: Target, stage: str) -> None:
        in_place.upsert(self, target, stage)

    def match(self, target: Target, stage: str, scope: str = "TRUE") -> None:
        in_place.match(self, target, stage, scope)

    def is_referenced(self, table: str) -> bool:
        return bool(in_place.referenced_key(self, table))

    def remove(self, target: Target, condition: str, stage: str | None = None) -> None:
        if stage:
            referenced = in_place.referenced_key(self, target.table)
            in_place.remove(self, target, condition, stage, referenced)
        else:
            super().remove(target, condition)

    def retype_overwritten(self, table: str, types: Mapping[str, str]) -> None:
        reshape.retype_overwritten(self, table, types)

    def fingerprint(self, expressions: Sequence[str]) -> str:
        return f"hashtextextended(CAST(ROW({', '.join(expressions)}) AS TEXT), 0)"

    def index(self, table: str, *indexes: Sequence[str]) -> None:
        name = self.name(table)
        existing = self.rows(
            "SELECT left(relname, 16) FROM pg_index JOIN pg_class ON oid = indexrelid "
            f"WHERE indrelid = to_regclass({literal(name)})"
        )
        wanted = (", ".join(f"({each})" for each in expressions) for expressions in indexes)
        prefixes = {f"_bynine_{crc32(listed.encode()):08x}": listed for listed in wanted}
        # A renamed table keeps its indexes, so a name based on the table's could clash.
        if missing := [
            f"CREATE INDEX {prefix}_{uuid4().hex[:8]} ON {name} ({listed})"
            for prefix, listed in prefixes.items()
            if (prefix,) not in existing
        ]:
            self.execute("; ".join(missing))
            self.analyze(table)

    def analyze(self, table: str) -> None:
        # A small sample is enough to choose between an index and a scan.
        self.execute(
            f"SET LOCAL default_statistics_target = 10; ANALYZE {self.name(table)}; "
            "SET LOCAL default_statistics_target TO DEFAULT"
        )

    @contextmanager
    def scan(
        self, table: str, names: Sequence[str], *, keep_lists: bool = False
    ) -> Iterator["Scan"]:
        from core import sources

        assert self._connection.info.transaction_status == TransactionStatus.IDLE
        self._session.close()  # a pooler may have no second connection to give
        dataset = Dataset(connection="warehouse", table=f"{self.schema}.{table.lower()}")
        url, lease, timeout = self._session.url, self.lease, self._session.timeout
        with (
            sources.connect(url, "UTC", lease.check, timeout, lease.log, filtered=True) as session,
            session.read(dataset, sources.Selection(columns=names)) as stream,
        ):
            yield stream.schema, stream

    def altering(self, table: str, columns: Collection[str]) -> AbstractContextManager[None]:
        return dependents.set_aside(self, table, columns)

    def make_private(self, table: str) -> None:
        dependents.revoke_all(self, self.name(table))

    def interrupt(self) -> None:
        self._session.interrupt()

    def _commit(self) -> None:
        with self._errors():  # a deferred constraint may need a lock
            self._connection.execute(f"{self._session.whole_wait()}; COMMIT")

    def _roll_back(self) -> None:
        with suppress(psycopg.Error):
            self._connection.rollback()

    def _sole_writer(self, table: str, fence: int) -> AbstractContextManager[None]:
        return sole_writer.holding(self, self._session, table, fence)


def _changed_rows(cursor: psycopg.Cursor[Any]) -> int | None:
    return cursor.rowcount if cursor.rowcount >= 0 and not cursor.description else None
