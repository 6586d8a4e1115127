"""Reading dbt's `run_results.json` into an outcome for each model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from core.errors import BynineError
from core.steps.context import BlockedError, DetailedError, Outcome, StepContext, TableOutcome
from core.steps.dbt.plan import Plan
from core.text import counted, listed, shortened
from core.warehouse.dbt_models import Columns

MAX_RESULTS = 5000

_FAILED = ("error", "fail", "runtime error", "partial success")
_MAX_NAMED = 10


@dataclass(frozen=True)
class Result:
    """What dbt said of one model, test or hook."""

    id: str
    status: str
    seconds: float
    message: str
    tables: Sequence[str]  # the tables that it builds or tests

    @property
    def kind(self) -> str:
        return self.id.partition(".")[0].replace("_", " ")

    @property
    def name(self) -> str:
        """The name within the id, which is `kind.package.name`, plus a hash for a generic test."""
        parts = self.id.split(".")
        return parts[2] if self.kind == "test" else ".".join(parts[2:])

    @property
    def is_test(self) -> bool:
        return "test" in self.kind

    @property
    def has_failed(self) -> bool:
        return self.status in _FAILED

    @property
    def has_built(self) -> bool:
        return not (self.is_test or self.has_failed or self.status == "skipped")


def read(context: StepContext, plan: Plan, given: Sequence[Mapping[str, Any]]) -> list[Result]:
    """Parse dbt's results, with failures first and warnings next."""
    tables: dict[str, list[str]] = {}
    for table, model in plan.models.items():
        for id in (model.id, *model.tests):
            tables.setdefault(id, []).append(table)
    found = [
        Result(
            each["unique_id"],
            each["status"],
            round(each.get("execution_time") or 0, 2),
            shortened(context.definitions.scrub(" ".join(str(each.get("message") or "").split()))),
            tables.get(each["unique_id"], ()),
        )
        for each in given
    ]
    return sorted(found, key=lambda each: (not each.has_failed, each.status != "warn"))


def outcome(
    context: StepContext,
    plan: Plan,
    results: Sequence[Result],
    failure: BynineError | None,
    columns: Mapping[str, Columns],
    rows: Mapping[str, int],
) -> Outcome:
    """Return the step's outcome, or raise DetailedError if a model failed or was skipped.

    The error carries every model's outcome.
    """
    # A blocked view that was only recreated is still blocked, although dbt reports success.
    results = [r for r in results if not (r.tables and plan.blocked.keys() >= set(r.tables))]
    failed = [each for each in results if each.has_failed]
    errors = {t: _error(t, each) for each in reversed(failed) for t in each.tables}
    built = {t for each in results if each.has_built for t in each.tables} - errors.keys()
    skipped = [table for table in plan.wanted if table not in built and table not in errors]
    message = _message(failed, failure if not plan.blocked else None, skipped)
    if message and (not errors or any(not each.tables for each in failed)):
        errors[context.name] = message  # such as a hook, or a test of a source

    through = plan.data_through(built)
    tables = {
        table: TableOutcome(through[table], rows.get(table), definition_hash=model.checksum)
        for table, model in plan.models.items()
        if table in built
    }
    causes = plan.blocked | _causes(context, skipped, errors)
    unbuilt = [table for table in plan.models if table in errors or table in causes]
    if context.backfill:
        # A model that fails leaves its table as it was. One that fails a test has bad rows.
        errors = {t: errors[t] for each in failed if each.kind == "test" for t in each.tables}
    tables |= {table: TableOutcome(blocked_by=cause) for table, cause in causes.items()}
    tables |= {table: TableOutcome(error=error) for table, error in errors.items()}
    details = {
        "dbt": _listed(plan, results, rows),
        "columns": {table: columns[table] for table in built if table in columns},
        "unbuilt": unbuilt,
    }
    if message:
        raise DetailedError(message, details, tables)
    if plan.blocked:
        roots = listed(sorted(set(plan.blocked.values())))
        left_out, made = counted(len(plan.blocked), "model"), f"{len(built):,}"
        text = f"dbt left out {left_out} because of the failure of {roots}, and built {made}."
        raise BlockedError(text, details | {"is_blocked": True}, tables)
    warned = [f"{each.name}: {each.message}" for each in results if each.status == "warn"]
    return Outcome(
        window_start=plan.window.start,
        window_end=plan.window.end,
        data_through=plan.step_through(through),
        details=details,
        warnings=tuple(warned[:_MAX_NAMED]),
        tables=tables,
    )


def _error(table: str, result: Result) -> str:
    if result.is_test:
        return f"{table} failed its test {result.name}. {result.message}"
    return f"dbt could not build {table}. {result.message}"


def _message(failed: Sequence[Result], failure: BynineError | None, skipped: Sequence[str]) -> str:
    """Describe what went wrong, or return "" if dbt built all that it was asked to."""
    if failed:
        names = listed((f"{each.kind} {each.name}" for each in failed), _MAX_NAMED)
        causes = (f"{each.name}: {each.message}" for each in failed[:_MAX_NAMED])
        return "\n".join([f"dbt failed at {names}.", *causes])
    if failure:
        return str(failure)
    return f"dbt did not build {listed(skipped, _MAX_NAMED)}." if skipped else ""


def _causes(
    context: StepContext, skipped: Sequence[str], failed: Collection[str]
) -> dict[str, str]:
    """For each model that dbt skipped, the failed table that it builds on."""
    inputs, found = context.definitions.graph.table_inputs, dict[str, str]()
    for table in skipped:
        behind = (name if name in failed else found.get(name) for name in inputs[table])
        fallback = context.name if context.name in failed else min(failed)
        found[table] = next(filter(None, behind), fallback)
    return found


def _listed(plan: Plan, results: Sequence[Result], rows: Mapping[str, int]) -> list[dict[str, Any]]:
    """Return the results as rows, for the run's page and each model's page."""
    left_out = [
        Result(plan.models[table].id, "skipped", 0, f"Left out, since {cause} failed.", [table])
        for table, cause in plan.blocked.items()
    ]
    failed = [each for each in results if each.has_failed]
    return [
        {
            "name": each.name,
            "kind": each.kind,
            "status": "error" if each.status == "partial success" else each.status,
            "seconds": each.seconds,
            "message": each.message,
            "table": each.tables[0] if each.tables else None,
            "rows": rows.get(each.tables[0]) if each.tables and each.has_built else None,
        }
        for each in [*failed, *left_out, *results[len(failed) :]][:MAX_RESULTS]
    ]
