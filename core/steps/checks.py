"""Running a step's data checks on its table, inside the transaction that fills it."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Literal

from core.errors import BynineError, suggestion
from core.model.checks import Checks
from core.sql import quoted
from core.steps.context import DetailedError, Outcome, StepContext
from core.text import counted, listed, shortened
from core.warehouse.base import StatementError, Warehouse
from core.warehouse.target import DELETED_AT

SAMPLE_ROWS = 5
_SAMPLE_COLUMNS = 30


@dataclass(frozen=True)
class CheckResult:
    table: str
    name: str
    status: Literal["passed", "warning", "failed"]
    text: str  # has counts, but never values from the data
    sample: list[dict[str, str | None]] = field(default_factory=list)


class TableChecker:
    """Runs a table's checks. Create it before the table changes, and call `check` afterwards."""

    def __init__(
        self, context: StepContext, warehouse: Warehouse, table: str, checks: Checks
    ) -> None:
        self._context, self._warehouse, self._table, self._checks = (
            context,
            warehouse,
            table,
            checks,
        )
        has_rows = checks.max_drop is not None and warehouse.columns(table)
        self.rows_before = self._count(self._live_rows()) if has_rows else 0

    def check(
        self, rows: int | None = None, key: Sequence[str] = (), of: str = "The new rows"
    ) -> list[CheckResult]:
        """Run the checks. If one fails, raise, which rolls the transaction back.

        `rows` is the count for `min_rows` and `max_drop`, and defaults to the table's. A `key` is
        checked to be unique and not null. `of` names the new rows in the error.
        """
        if not (self._checks.names or key):
            return []
        if self._checks.sql:
            self._warehouse.allow_more_memory()
        results = [*self._row_checks(key), *self._size_checks(rows)]
        if failed := [each for each in results if each.status == "failed"]:
            causes = "\n".join(f"{each.name}: {each.text}" for each in failed)
            names = dict.fromkeys(each.name for each in failed)
            raise DetailedError(
                f"{of} failed {listed(names)}, so {self._table} is unchanged.\n{causes}",
                {"checks": list(map(asdict, results))},
            )
        return results

    def _row_checks(self, key: Sequence[str]) -> Iterator[CheckResult]:
        checks, live = self._checks, self._live_rows()
        for name, columns in (("key", key), *(("unique", each) for each in checks.unique)):
            if not columns:
                continue
            spelt = self._columns(name, columns)
            together, has_all = ", ".join(spelt), " AND ".join(f"{c} IS NOT NULL" for c in spelt)
            twice = f"SELECT {together}, count(*) AS _rows FROM {live} AS t WHERE {has_all} "
            twice += f"GROUP BY {together} HAVING count(*) > 1"
            yield self._fail_on_any_row(
                name, twice, "value", f"of {', '.join(columns)} in several rows"
            )
        for name, columns in (("key", key), ("not_null", checks.not_null)):
            for column, spelt_as in zip(columns, self._columns(name, columns), strict=True):
                empty = f"SELECT * FROM {live} AS t WHERE {spelt_as} IS NULL"
                yield self._fail_on_any_row(name, empty, "row", f"with no {column}")
        for name, query in checks.sql.items():
            query = re.sub(r";[\s;]*$", "", query).replace(
                "{table}", self._warehouse.name(self._table)
            )
            yield self._fail_on_any_row(name, query, "row", "found")

    def _size_checks(self, rows: int | None) -> Iterator[CheckResult]:
        least, most, before = self._checks.min_rows, self._checks.max_drop, self.rows_before
        if least is None and most is None:
            return
        rows = self._count(self._live_rows()) if rows is None else rows
        if least is not None:
            text = f"{counted(rows, 'row')}, and the least is {least:,}."
            yield self._result("min_rows", rows < least, text)
        if most is not None:
            text = f"From {before:,} to {counted(rows, 'row')}, and it may fall by {most:g}%."
            result = self._result("max_drop", 100 * (before - rows) > most * before, text)
            if result.status == "failed" and self._context.allow_drop:
                result = replace(result, status="warning")
            elif result.status == "failed":
                result = replace(result, text=f"{text} If that is meant, use --allow-drop.")
            yield result

    def _fail_on_any_row(self, name: str, query: str, noun: str, what: str) -> CheckResult:
        """Run a check that fails if the query returns any row, and keep a sample of the rows."""
        try:
            count = self._count(f"(\n{query}\n)")
            as_json = f"SELECT CAST(to_json(_row) AS TEXT) FROM (\n{query}\n) AS _row"
            found = self._warehouse.rows(f"{as_json} LIMIT {SAMPLE_ROWS}") if count else []
        except StatementError as error:
            raise BynineError(
                f"The check {name} of {self._table} cannot be run: {error}"
            ) from error
        result = self._result(
            name, count > 0, f"{counted(count, noun) if count else f'No {noun}'} {what}."
        )
        return replace(result, sample=[self._shown(text) for (text,) in found])

    def _result(self, name: str, has_failed: bool, text: str) -> CheckResult:
        if not has_failed:
            return CheckResult(self._table, name, "passed", text)
        status: Literal["warning", "failed"] = "warning" if name in self._checks.warn else "failed"
        return CheckResult(self._table, name, status, text)

    def _shown(self, row: str) -> dict[str, str | None]:
        values = json.loads(row, parse_float=str, parse_int=str, parse_constant=str)
        return {
            name: None if value is None else shortened(self._context.definitions.scrub(str(value)))
            for name, value in list(values.items())[:_SAMPLE_COLUMNS]
        }

    def _columns(self, check: str, names: Sequence[str]) -> list[str]:
        spelt = (
            {name.lower(): name for name in self._warehouse.columns(self._table)} if names else {}
        )
        for name in names:
            if name.lower() not in spelt:
                raise BynineError(
                    f"{self._table} has no column '{name}', which its {check} check needs."
                    f"{suggestion(name, spelt.values())}"
                )
        return [quoted(spelt[name.lower()]) for name in names]

    def _live_rows(self) -> str:
        """Return SQL for the table without the rows that are marked as deleted."""
        definitions, name = self._context.definitions, self._warehouse.name(self._table)
        dataset = definitions.datasets.get(definitions.loaded_tables.get(self._table, ""))
        if (
            dataset
            and dataset.deletes == "mark"
            and DELETED_AT in self._warehouse.columns(self._table)
        ):
            return f"(SELECT * FROM {name} WHERE {DELETED_AT} IS NULL)"
        return name

    def _count(self, relation: str) -> int:
        return int(self._warehouse.value(f"SELECT count(*) FROM {relation} AS _counted"))


def reported(outcome: Outcome, results: Sequence[CheckResult], table_rows: int | None) -> Outcome:
    """Add the results of the checks and the table's row count to the outcome."""
    details = {"checks": list(map(asdict, results))} if results else {}
    warnings = [f"The check {r.name} warns. {r.text}" for r in results if r.status == "warning"]
    return replace(
        outcome,
        details=outcome.details | details | {"table_rows": table_rows},
        warnings=(*outcome.warnings, *warnings),
    )
