"""Typed text in PostgreSQL, whose own casts read and print it."""

from typing import TYPE_CHECKING

from core.model import typed_text
from core.warehouse.base import StatementError
from core.warehouse.sql import literal
from core.warehouse.text_forms import TextForms

if TYPE_CHECKING:
    import pyarrow as pa

# A view depends on a column by its rule. bynine's own indexes are made again after any change.
_DEPENDENTS = """
SELECT DISTINCT coalesce(ev_class::regclass::text, pg_describe_object(classid, objid, 0))
FROM pg_depend
JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
LEFT JOIN pg_rewrite ON classid = 'pg_rewrite'::regclass AND pg_rewrite.oid = objid
LEFT JOIN pg_class ON classid = 'pg_class'::regclass AND pg_class.oid = objid
WHERE refclassid = 'pg_class'::regclass AND refobjid = to_regclass({table}) AND attname = {column}
    AND left(coalesce(relname, ''), 8) <> '_bynine_'
ORDER BY 1
"""


class PostgresTextForms(TextForms):
    def own_type(self, sql_type: str) -> str:
        return sql_type

    def parsed(self, value: str, kind: str) -> str:
        return f"CAST({value} AS {kind})"

    def printed(self, value: str, kind: str) -> str:
        return f"CAST({value} AS TEXT)"

    def all_parse(self, table: str, value: str, kind: str) -> bool:
        warehouse, parses = self._warehouse, True
        warehouse.execute("SAVEPOINT bynine_parse")
        try:
            warehouse.rows(f"SELECT count({self.parsed(value, kind)}) FROM {warehouse.name(table)}")
        except StatementError:
            warehouse.execute("ROLLBACK TO bynine_parse")
            parses = False
        warehouse.execute("RELEASE bynine_parse")
        return parses

    def dependents(self, table: str, column: str) -> list[str]:
        name = literal(self._warehouse.name(table))
        found = self._warehouse.rows(_DEPENDENTS.format(table=name, column=literal(column)))
        return [each for (each,) in found]

    def as_scanned(self, batch: "pa.RecordBatch") -> "pa.RecordBatch":
        import pyarrow as pa
        import pyarrow.compute as pc

        from core.warehouse.postgres.copy import without_nul

        arrays = [
            pc.ascii_lower(values) if typed_text.type_of(field) == "uuid" else without_nul(values)
            for field, values in zip(batch.schema, batch, strict=True)
        ]
        return pa.RecordBatch.from_arrays(arrays, schema=batch.schema)
