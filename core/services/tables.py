"""Each table's state and lineage. `table_detail` has the rest of what is known of one."""

from dataclasses import dataclass
from datetime import datetime

from sqlmodel import col, select

from core.model.definitions import Definitions, known_spelling
from core.model.lineage import Lineage
from core.model.problems import TableStatus
from core.model.steps import FilesStep
from core.monitoring import problem_text
from core.monitoring.freshness import FreshnessReader
from core.monitoring.health import Health
from core.monitoring.waiting_sites import WaitingSites
from core.services.access import Caller, for_admins, for_users
from core.store.runs import Status, StepRun
from core.store.table_state import TableState
from core.text import listed

_RANKS = {status: place for place, status in enumerate(TableStatus)}


@dataclass(frozen=True)
class TableReport:
    """A table as pages, commands and the API give it."""

    table: str
    step: str
    status: TableStatus
    data_through: datetime | None
    rows: int | None
    inputs: list[str]  # the direct ones, as with `readers`
    readers: list[str]
    jobs: list[str]  # the jobs that build it
    sites: list[str]  # the sites that wait for it
    built_at: datetime | None
    run: int | None  # the run that last built it
    evidence: str  # how its data-through is known
    problems: list[str]  # the titles of the problems that hold it up


@dataclass(frozen=True)
class AwaitedTable:
    """What a super user may see of a table. Row counts and errors would reveal other slices."""

    table: str
    status: TableStatus
    data_through: datetime | None


@dataclass(frozen=True)
class Activity:
    running: set[str]  # the steps that are running now
    warning_checks: dict[str, list[str]]  # for each table, the checks that warned in its last build


@for_admins
def listing(caller: Caller, name: str | None = None) -> list[TableReport]:
    """Every table, worst first, or just the named one."""
    with caller.workspace.store.read() as session:
        reader = FreshnessReader(caller.workspace, session)
        health, sites = reader.health, WaitingSites(reader)
        lineage, titles = health.lineage, _problem_titles(health)
        names = list(lineage.step_of)
        if name is not None:
            names = [known_spelling("table", name, names)]
        found = [
            TableReport(
                table=table,
                step=lineage.step_of[table],
                status=health.status(table),
                data_through=state.data_through if state else None,
                rows=state.rows if state else None,
                inputs=sorted(lineage.inputs[table]),
                readers=sorted(_readers(lineage, table)),
                jobs=lineage.jobs_of_table[table],
                sites=sites.for_tables([table]),
                built_at=state.finished_at if state else None,
                run=state.run_id if state else None,
                evidence=_evidence(reader.definitions, health, table),
                problems=titles.get(table, []),
            )
            for table in names
            for state in [health.states.get(table)]
        ]
    return sorted(found, key=_worst_first)


@for_users
def awaited(caller: Caller) -> list[AwaitedTable]:
    """The tables that the caller's sites wait for, worst first."""
    with caller.workspace.store.read() as session:
        reader = FreshnessReader(caller.workspace, session)
        health, sites, steps = reader.health, WaitingSites(reader), reader.definitions.steps
        found = [
            AwaitedTable(table, health.status(table), state.data_through if state else None)
            for table, step in health.lineage.step_of.items()
            if any(map(caller.owns_site, sites.for_tables([table])))
            if caller.is_admin or caller.indicators or not steps[step].is_indicator
            for state in [health.states.get(table)]
        ]
    return sorted(found, key=_worst_first)


@for_admins
def activity(caller: Caller) -> Activity:
    # With an inner join, SQLite would scan every step that ever ran.
    last_checks = select(TableState.name, col(StepRun.details)["checks"]).outerjoin(
        StepRun,
        (col(StepRun.run_id) == TableState.run_id) & (col(StepRun.step) == TableState.name),
    )
    with caller.workspace.store.read() as session:
        running = session.exec(select(StepRun.step).where(StepRun.status == Status.RUNNING))
        return Activity(
            running=set(running),
            warning_checks={
                table: [each["name"] for each in checks if each["status"] == "warning"]
                for table, checks in session.exec(last_checks)
                if checks
            },
        )


@for_admins
def of_job(caller: Caller, job: str) -> list[TableStatus]:
    """The status of each table that the job builds."""
    with caller.workspace.store.read() as session:
        health = Health(session, caller.workspace.definitions(session))
        return [health.status(table) for table in health.lineage.tables_of_job.get(job, ())]


def _readers(lineage: Lineage, table: str) -> list[str]:
    """The table's readers. For a dbt model that includes its exposures, but not its own step."""
    model = lineage.models.get(table)
    found = [name for name in lineage.readers[table] if name != lineage.step_of[table]]
    return [*found, *(model.exposures if model else ())]


def _worst_first(each: TableReport | AwaitedTable) -> tuple[int, str]:
    return _RANKS[each.status], each.table.lower()


def _problem_titles(health: Health) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for problem in health.problems:
        for table in health.held_up_by(problem):
            found.setdefault(table, []).append(problem_text.title(problem))
    return found


def _from_inputs(definitions: Definitions, health: Health, table: str) -> str:
    said = ["It is as new as the oldest of its inputs was when it was built."]
    graph, states = definitions.graph, health.states
    if presumed := [n for n in graph.inputs.get(table, ()) if n not in graph.traced[table]]:
        said.append(
            f"Its SQL reads a table that bynine cannot trace, so {listed(presumed)} may have "
            "filled it. Give it `needs` to say which step does."
        )
    inputs = health.lineage.inputs[table]
    if ageless := [name for name in inputs if not (name in states and states[name].data_through)]:
        said.append(f"The age of {listed(ageless)} is not known.")
    return " ".join(said)


def _evidence(definitions: Definitions, health: Health, table: str) -> str:
    if (state := health.states.get(table)) is None:
        return "It has never been built."
    if state.evidence:
        return f"{state.evidence.rstrip('.')}."
    step, inputs = definitions.steps[health.lineage.step_of[table]], health.lineage.inputs[table]
    if isinstance(step, FilesStep):
        return "It is as new as the newest file that was loaded."
    if step.reports_data_through:
        return "Its last read took new rows, and did not compare the rest with the source."
    if inputs:
        return _from_inputs(definitions, health, table)
    return "It has no input that bynine can see, so it counts as new when its step began."
