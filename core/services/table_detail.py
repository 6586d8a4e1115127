"""All that the store knows about one table: its lineage, columns, problems and recent builds."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any

from sqlmodel import Session, col, select

from core.model.definitions import Definitions
from core.model.lineage import lineage_of
from core.model.problems import ProblemKind
from core.model.steps import Step
from core.services import problems as problem_service
from core.services import tables
from core.services.access import Caller, for_admins
from core.services.problems import ProblemReport
from core.services.tables import TableReport
from core.store import problems, table_state
from core.store.runs import Run, Status, StepRun
from core.sync.state import column_changes

RECENT_RUNS = 30
_MAX_NOTICES = 200

# The step run's statuses that mean it tried to build the table. A skipped one did not.
_TRIED = (Status.SUCCEEDED, Status.FAILED, Status.CRASHED, Status.CANCELLED, Status.RUNNING)
_TABLE_NOTICES = (ProblemKind.COLUMNS, ProblemKind.DRIFT, ProblemKind.DATA_LOST)
# Our word for each status that dbt gives a model or a test.
DBT_STATUSES = {
    **dict.fromkeys(("success", "pass"), "succeeded"),
    **dict.fromkeys(("error", "fail", "runtime error"), "failed"),
    "warn": "warning",
}


@dataclass(frozen=True)
class Relative:
    """A table that feeds another or reads it, directly or through others."""

    report: TableReport
    through: str | None  # the next table on the shortest way to the other; None if it is direct


@dataclass(frozen=True)
class Build:
    """One run's try at building a table."""

    run: int
    job: str
    status: str
    started_at: datetime
    finished_at: datetime | None
    rows: int | None  # in the table afterwards
    written: int | None
    checks: list[dict[str, Any]]  # each has a table, name, status, text and sample
    columns: dict[str, str]  # with their types, if the run recorded them
    error: str


@dataclass(frozen=True)
class ColumnChange:
    at: datetime
    run: int | None
    text: str


@dataclass(frozen=True)
class TableDetail:
    report: TableReport
    step: Step
    dataset: str | None  # the dataset that is loaded into it
    quiet_since: datetime | None  # its source's newest row, if that is older than usual
    problems: list[ProblemReport]  # those that hold it up, and notices about it
    upstream: list[Relative]  # nearest first, as with `downstream`
    downstream: list[Relative]
    columns: dict[str, str]
    column_changes: list[ColumnChange]  # newest first, as with `builds`
    builds: list[Build]
    # For each job that builds it: the tables that a run from its step would build, itself included.
    rebuilds: dict[str, list[str]]
    exposures: list[str]  # the reports and applications that dbt says read it

    @property
    def is_stopped_by_drop(self) -> bool:
        """Whether its last build was refused because it would have removed too many rows."""
        name = self.report.table
        # A package step's own problems include those of its slices.
        own = (p for p in self.problems if p.subject == name or p.kind is ProblemKind.WAITING)
        return any("--allow-drop" in each.text for each in own)


@for_admins
def detail(caller: Caller, name: str) -> TableDetail:
    everything = {each.table: each for each in tables.listing(caller)}
    if name not in everything:
        name = tables.listing(caller, name)[0].table  # in another letter case, or else unknown
    report = everything[name]
    with caller.workspace.store.read() as session:
        definitions = caller.workspace.definitions(session)
        state = table_state.of_tables(session, [name]).get(name)
        builds = _builds(session, name, report.step)
        changes = _column_changes(session, name, builds)
    lineage, recorded = lineage_of(definitions), (state and state.columns) or {}
    return TableDetail(
        report=report,
        step=definitions.steps[report.step],
        dataset=definitions.loaded_tables.get(name),
        quiet_since=state.quiet_since if state else None,
        problems=[
            each
            for each in problem_service.listing(caller)
            if name in each.tables or (each.subject == name and each.kind in _TABLE_NOTICES)
        ],
        upstream=_relatives(name, lineage.inputs, everything),
        downstream=[
            each
            for each in _relatives(name, lineage.readers, everything)
            if each.report.table != report.step
        ],
        columns=dict(recorded.get(name, ())),
        column_changes=changes,
        builds=builds,
        rebuilds=_rebuilds(definitions, report),
        exposures=list(lineage.models[name].exposures) if name in lineage.models else [],
    )


def _relatives(
    name: str, edges: Mapping[str, Sequence[str]], reports: Mapping[str, TableReport]
) -> list[Relative]:
    found: dict[str, Relative] = {}
    queue = deque([name])
    while queue:
        nearer = queue.popleft()
        for other in sorted(set(edges[nearer]) - found.keys()):
            found[other] = Relative(reports[other], None if nearer == name else nearer)
            queue.append(other)
    return list(found.values())


def _rebuilds(definitions: Definitions, report: TableReport) -> dict[str, list[str]]:
    """The tables that each job would rebuild from this step. The job with the most comes first."""
    lineage = lineage_of(definitions)
    onward = lineage.downstream(t for t, step in lineage.step_of.items() if step == report.step)
    found = {job: [t for t in lineage.tables_of_job[job] if t in onward] for job in report.jobs}
    return dict(sorted(found.items(), key=lambda each: -len(each[1])))


def _builds(session: Session, table: str, step: str) -> list[Build]:
    # A query for each status, because the index is on step, status and finishing time.
    query = select(StepRun, Run.job).join(Run).where(StepRun.step == step)
    query = query.order_by(col(StepRun.finished_at).desc()).limit(RECENT_RUNS)
    found = [
        _build(table, job, step_run, step_run.started_at)
        for status in _TRIED
        for step_run, job in session.exec(query.where(StepRun.status == status))
        if step_run.started_at
    ]
    return sorted(found, key=lambda each: (each.started_at, each.run), reverse=True)[:RECENT_RUNS]


def _build(table: str, job: str, step: StepRun, started_at: datetime) -> Build:
    details = step.details
    status, error = str(step.status), step.error or ""
    rows, written, checks = details.get("table_rows"), step.rows, details.get("checks", [])
    if table != step.step:
        # One of dbt's models, which may have been built although the step failed.
        results = [
            each for each in details.get("dbt", ()) if each.get("table", each["name"]) == table
        ]
        rows, written, checks = None, None, [_dbt_check(r) for r in results if _is_test(r)]
        if "dbt" in details and not results:
            status, error = "skipped", ""  # it was up to date, so this run did not build it
        for result in results:
            if not _is_test(result):
                status, rows = _dbt_status(result), result.get("rows")
                error = result["message"] if status == "failed" else ""
    return Build(
        run=step.run_id,
        job=job,
        status=status,
        started_at=started_at,
        finished_at=step.finished_at,
        rows=rows,
        written=written,
        checks=checks,
        columns=dict(details.get("columns", {}).get(table, ())),
        error=error,
    )


def _dbt_status(result: Mapping[str, Any]) -> str:
    return str(DBT_STATUSES.get(result["status"], result["status"]))


def _is_test(result: Mapping[str, Any]) -> bool:
    return "test" in result["kind"]


def _dbt_check(result: Mapping[str, Any]) -> dict[str, Any]:
    status = _dbt_status(result)
    return {
        "table": result.get("table"),
        "name": result["name"],
        "status": "passed" if status == "succeeded" else status,
        "text": result["message"],
        "sample": [],
    }


def _column_changes(session: Session, table: str, builds: list[Build]) -> list[ColumnChange]:
    """Column changes between recent builds, and the source's changes recorded as notices."""
    found = {
        each.run_id: ColumnChange(each.opened_at, each.run_id, each.text)
        for each in problems.about(session, table, _MAX_NOTICES)
        if each.kind is ProblemKind.COLUMNS
    }
    for after, before in pairwise(each for each in builds if each.columns):
        if changes := column_changes(before.columns, after.columns):
            found[after.run] = ColumnChange(after.started_at, after.run, " ".join(changes))
    return sorted(found.values(), key=lambda each: each.at, reverse=True)
