"""A step that two scheduled runs need at the same time runs once, and both use its table."""

from collections.abc import Collection
from datetime import datetime, timedelta

from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from core.engine import stale_sources, step_state
from core.model.definitions import Definitions
from core.model.steps import ExtractStep
from core.store import problems, runs, table_state
from core.store.runs import SCHEDULER, Run, RunKind, Status, StepRun
from core.store.table_state import TableState

# An indicator may reuse an extract that began this long before the indicator fell due: a share of
# its interval, up to a maximum.
_PART_OF_INTERVAL, _MAX_AGE = 0.1, timedelta(seconds=5)

_WAITING_FOR = (
    select(Run.id)
    .join(StepRun)
    .where(StepRun.status == Status.QUEUED, StepRun.step == bindparam("name"))
    .where(col(StepRun.ready_at).is_not(None), Run.requested_by == SCHEDULER)
)


def runs_waiting_for(session: Session, step: str) -> list[Run]:
    """The scheduled runs in which this step is next in line."""
    session.flush()
    ids = session.connection().scalars(_WAITING_FOR, {"name": step}).all()
    return [runs.get(session, id) for id in ids]


def reuse(
    session: Session, definitions: Definitions, run: Run, names: Collection[str], now: datetime
) -> list[str]:
    """Skip each of these ready steps that another run has just done, and return their names."""
    is_scheduled = run.kind is RunKind.JOB and run.requested_by == SCHEDULER
    if not is_scheduled or run.parsed_options.is_partial or run.job not in definitions.jobs:
        return []
    reused = []
    for name, last in table_state.of_tables(session, names).items():
        if name in definitions.steps and _is_reusable(session, definitions, run, last):
            step_state.skip(session.get_one(StepRun, (run.id, name)), last.run_id, last)
            reused.append(name)
            run.status = Status.RUNNING
            run.started_at = run.started_at or max(last.started_at, _free_since(session, run))
    if reused:
        stale_sources.check(session, definitions, run, now, reused)
    return reused


def _free_since(session: Session, run: Run) -> datetime:
    """When the run could first have started: it was due, and its job's last run had ended."""
    others = select(Run.finished_at).where(Run.job == run.job, col(Run.started_at).is_not(None))
    last_end = session.exec(others.order_by(col(Run.id).desc()).limit(1)).first()
    return max(run.due_at, last_end or run.due_at)


def _is_reusable(session: Session, definitions: Definitions, run: Run, last: TableState) -> bool:
    """Whether the table's last build has everything that this run's build would have."""
    is_recent = _is_recent_extract(definitions, run, last) or (
        _is_of_same_start(session, run, last)
        and _has_newest_inputs(session, definitions, run, last)
    )
    if not is_recent or last.definition_hash != definitions.step_hash(last.name):
        return False
    return not any(kind.breaks_tables for kind in problems.of_table(session, last.name).values())


def _is_recent_extract(definitions: Definitions, run: Run, last: TableState) -> bool:
    """Whether an indicator's run may reuse an extract that began just before it fell due.

    Indicators' ticks drift apart, so they seldom fall due at exactly the same instant.
    """
    interval, step = definitions.jobs[run.job].trigger.interval, definitions.steps[last.name]
    if not interval or run.queue != "indicator" or not isinstance(step, ExtractStep) or step.needs:
        return False
    return last.started_at >= run.due_at - min(interval * _PART_OF_INTERVAL, _MAX_AGE)


def _is_of_same_start(session: Session, run: Run, last: TableState) -> bool:
    if last.started_at < run.due_at or last.run_id == run.id:
        return False
    other = session.get(Run, last.run_id)
    return other is not None and other.requested_by == SCHEDULER and other.due_at == run.due_at


def _has_newest_inputs(
    session: Session, definitions: Definitions, run: Run, last: TableState
) -> bool:
    """Whether the table was built after the last build of each of its inputs.

    If its inputs are not all known, every step in the job's earlier layers counts as one.
    """
    graph, steps = definitions.graph, definitions.steps
    inputs = set(graph.inputs[last.name])
    if last.name not in graph.all_inputs_known:
        rank, of_job = steps[last.name].layer.rank, definitions.jobs[run.job].targets
        inputs.update(n for n in definitions.steps_for(of_job) if steps[n].layer.rank < rank)
    built = table_state.of_tables(session, inputs).values() if inputs else []
    return all(each.finished_at <= last.started_at for each in built)
