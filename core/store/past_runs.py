"""A job's recent runs and their steps, as forecasts and trends need them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from core.freshness.outcomes import PastRun
from core.store.runs import SCHEDULER, Run, RunKind, RunOptions, Status, StepRun

# Four months of a three-start plan, with its reruns.
MAX_RUNS = 400
MAX_AGE = timedelta(days=120)


def recent(session: Session, job: str, now: datetime) -> tuple[PastRun, ...]:
    """The job's ended runs, oldest first. A cancelled run counts only if it was scheduled."""
    found = []
    asked = {"job": job, "since": now - MAX_AGE}
    for run in session.connection().execute(_recent(), asked):
        is_outside = run.kind is RunKind.OUTSIDE
        is_scheduled = is_outside or (run.requested_by == SCHEDULER and run.recovers is None)
        if run.status is Status.SKIPPED or (run.status is Status.CANCELLED and not is_scheduled):
            continue
        is_partial = bool(run.options) and RunOptions.model_validate(run.options).is_partial
        found.append(
            PastRun(
                run.id,
                run.due_at,
                run.started_at or run.finished_at,
                run.finished_at,
                run.status is Status.SUCCEEDED,
                run.data_through,
                is_scheduled=is_scheduled,
                is_whole=run.rerun_of is None and run.recovers is None and not is_partial,
                is_imported=is_outside and bool(run.reason),
            )
        )
    return tuple(reversed(found))


def step_times(
    session: Session, runs: Collection[int], steps: Collection[str] | None = None
) -> dict[str, dict[int, tuple[datetime, datetime]]]:
    """When each successful step began and ended, by step name and then by run id."""
    # As an expression, the status is kept from its index, which SQLite would read for every run.
    has_succeeded = col(StepRun.status).concat("") == Status.SUCCEEDED
    query = select(StepRun.step, StepRun.run_id, StepRun.started_at, StepRun.finished_at).where(
        col(StepRun.run_id).in_(runs), has_succeeded
    )
    if steps is not None:
        query = query.where(col(StepRun.step).in_(steps))
    found: dict[str, dict[int, tuple[datetime, datetime]]] = defaultdict(dict)
    for step, run, began, ended in session.exec(query):
        if began and ended:
            found[step][run] = began, ended
    return found


def requested_between(session: Session, job: str, first: datetime, last: datetime) -> Sequence[Run]:
    """The runs that were requested in that period and have begun, in the order they began."""
    query = select(Run).where(Run.job == job, col(Run.requested_at).between(first, last))
    query = query.where(col(Run.started_at).is_not(None)).order_by(col(Run.requested_at))
    return sorted(session.exec(query.limit(MAX_RUNS)), key=lambda run: run.started_at or last)


# Cached, since every open home page asks this at every refresh.
@cache
def _recent() -> Any:
    names = (
        *("id", "kind", "status", "requested_by", "reason", "options", "rerun_of", "recovers"),
        *("due_at", "started_at", "finished_at", "data_through"),
    )
    return (
        select(*(getattr(Run, name) for name in names))
        .where(Run.job == bindparam("job"), Run.requested_at >= bindparam("since"))
        .where(col(Run.finished_at).is_not(None))
        .order_by(col(Run.requested_at).desc(), col(Run.id).desc())
        .limit(MAX_RUNS)
    )
