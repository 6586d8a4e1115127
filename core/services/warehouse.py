"""Reading the warehouse, and checking it against its sources."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from core.engine import in_process, submit
from core.errors import BynineError, InputError
from core.model.requests import VerifyRequest
from core.services.access import Caller, for_admins
from core.steps.extract.request import series_verified, tables_verified
from core.store import runs
from core.store.runs import Run, Status, StepRun
from core.warehouse import opened
from core.warehouse.base import (
    StatementError,
    TextResult,
    WarehouseError,
    WriterLease,
    with_enough_memory,
)
from core.warehouse.results import Result, Value, exact  # noqa: F401

MAX_ROWS = 1_000_000
_ALL_MATCH = "Every table and series matches its source"


@dataclass(frozen=True)
class Verification:
    """The result of `verify`. Counts are of rows, and a repair lists its tables in `repaired`."""

    run: int
    ok: bool
    differences: list[dict[str, Any]]
    repaired: list[dict[str, Any]]
    unlisted: int
    rows: int
    missing: int
    changed: int
    extra: int

    @classmethod
    def of(cls, request: VerifyRequest, step: StepRun) -> "Verification":
        # A repair cannot mend a series. Its recipient gets the rows in the next package.
        found = step.details["differences"]
        repaired = [each for each in found if request.repair and not each.get("series")]
        left = [each for each in found if not request.repair or each.get("series")]
        counts = {name: step.details[name] for name in ("unlisted", "missing", "changed", "extra")}
        return cls(step.run_id, not left, left, repaired, rows=step.rows or 0, **counts)

    @property
    def has_series(self) -> bool:
        """Whether any series differs."""
        return any(each.get("series") for each in self.differences)

    def sentence(self, dataset: str | None) -> str:
        if not (self.differences or self.repaired):
            matching = f"The warehouse matches {dataset}" if dataset else _ALL_MATCH
            return f"{matching}. Rows compared: {self.rows:,}."
        counts = f"{self.missing:,} missing, {self.changed:,} changed, {self.extra:,} extra"
        if dataset:
            return f"{'Repaired' if self.ok else 'The warehouse differs from'} {dataset}: {counts}."
        said = f"Some rows differed from their sources: {counts}."
        if self.repaired:
            said += " The tables are repaired."
        return f"{said} A series gets its rows in its next package." if self.has_series else said

    def table(self) -> list[dict[str, Any]]:
        """The differences, as people read them."""
        return [
            {"Table": e["table"], "Slice": e["slice"] or "(empty)", "GMT day": e["day"] or "(none)"}
            | {name.title(): e[name] for name in ("missing", "changed", "extra")}
            for e in (*self.differences, *self.repaired)
        ]


@for_admins
def query(caller: Caller, sql: str, on_wait: Callable[[str], None] = lambda _: None) -> Result:
    """Run one read-only query, waiting if another process has the DuckDB file."""
    workspace = caller.workspace
    url = workspace.warehouse_url

    def read() -> TextResult:
        with opened(url, WriterLease(log=on_wait)) as warehouse:
            return warehouse.read_only(sql, MAX_ROWS + 1)

    try:
        result = with_enough_memory(read, on_wait)
    except WarehouseError as error:
        kind = InputError if isinstance(error, StatementError) else BynineError
        raise kind(workspace.definitions().scrub(str(error))) from None
    if len(result.rows) > MAX_ROWS:
        raise InputError(f"The result has over {MAX_ROWS:,} rows. Add a LIMIT, or use an extract.")
    return exact(result)


@for_admins
def start_verifying(caller: Caller, request: VerifyRequest, token: str | None = None) -> Run:
    """Queue a comparison over all dates. The same `token` gives the same run."""
    if (request.allow_empty or request.allow_drop) and not request.repair:
        raise InputError("Only a repair can be allowed to remove rows.")
    workspace, dataset = caller.workspace, request.dataset
    definitions = workspace.definitions()
    if not (tables_verified(definitions, request) or series_verified(definitions, request)):
        raise InputError("There is nothing to verify, since no step extracts a dataset.")
    with workspace.store.write() as session:
        if earlier := runs.with_key(session, token):
            return earlier
        run = submit.request(workspace, session, request, requested_by=caller.name, key=token)
        options = request.model_dump(include={"repair", "allow_empty", "allow_drop"})
        caller.audit(session, "verify", dataset or "everything", run=run.id, **options)
        return run


@for_admins
def verify(
    caller: Caller,
    dataset: str | None = None,
    *,
    repair: bool = False,
    allow_empty: bool = False,
    allow_drop: bool = False,
) -> Verification:
    """Queue a comparison as `start_verifying` does, and wait for its result."""
    allowed = {"allow_empty": allow_empty, "allow_drop": allow_drop}
    request = VerifyRequest(dataset=dataset, repair=repair, **allowed)
    run = in_process.finish(caller.workspace, start_verifying(caller, request).id)
    if run.status is not Status.SUCCEEDED:
        raise BynineError(f"Run {run.id} {run.status}: {run.error}")
    with caller.workspace.store.read() as session:
        [step] = runs.steps_of(session, run.id)
    return Verification.of(request, step)
