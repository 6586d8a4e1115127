"""Queueing and cancelling runs, inside the caller's store transaction."""

import threading
from datetime import datetime

from sqlalchemy import event
from sqlmodel import Session

from core.engine import run_state, run_steps
from core.errors import InputError
from core.model.backfill import Backfill, label
from core.model.definitions import named
from core.model.requests import ExtractRequest, Request
from core.store import runs
from core.store.runs import Run, RunKind, RunOptions, Stage, Status
from core.store.workspace import Workspace
from core.text import listed

MAX_WAITING = 100

# Tells this process's engine that there is work, so that it need not wait for its next poll.
work_arrived = threading.Event()


def job(
    workspace: Workspace,
    session: Session,
    name: str,
    *,
    requested_by: str,
    reason: str = "",
    due_at: datetime | None = None,
    key: str | None = None,
    schedule: str | None = None,
    options: RunOptions | None = None,
) -> Run:
    """Queue a run of the job. It waits for `due_at`, and for the job's previous run."""
    if named("job", workspace.definitions(session).jobs, name).external:
        raise InputError(f"Another scheduler runs '{name}'. Report its runs with `bynine record`.")
    if earlier := runs.with_key(session, key):
        return earlier
    if options:
        if options.only and options.start_at:
            raise InputError("Give the only steps to run, or those to start from, but not both.")
        run_steps.chosen(workspace.definitions(session), name, options.only + options.start_at)
    if len(runs.unfinished(session, name)) > MAX_WAITING:
        raise InputError(f"'{name}' already has {MAX_WAITING} runs waiting, which is the limit.")
    run = _queue(workspace, session, RunKind.JOB, name, requested_by, reason, due_at, key)
    run.schedule = schedule
    if options:
        run.options = options.written() or None
    return run


def request(
    workspace: Workspace,
    session: Session,
    wanted: Request,
    *,
    requested_by: str,
    reason: str = "",
    due_at: datetime | None = None,
    key: str | None = None,
) -> Run:
    """Queue an extract or a verification, as a run with one step."""
    if earlier := runs.with_key(session, key):
        return earlier
    if isinstance(wanted, ExtractRequest):
        kind, datasets = RunKind.EXTRACT, wanted.datasets
    else:
        kind, datasets = RunKind.VERIFY, (wanted.dataset,) if wanted.dataset else ()
    for dataset in datasets:
        named("dataset", workspace.definitions(session).datasets, dataset)
    name = f"{kind} {listed(datasets) if datasets else 'everything'}"
    run = _queue(workspace, session, kind, name, requested_by, reason, due_at, key)
    run.request = wanted.model_dump(mode="json")
    return run


def backfill(
    workspace: Workspace,
    session: Session,
    wanted: Backfill,
    *,
    requested_by: str,
    reason: str = "",
    key: str | None = None,
) -> Run:
    """Queue a backfill. It runs beside the job's own runs, and takes the same table locks."""
    now, name = workspace.now(), label(wanted.job)
    wanted.steps(workspace.definitions(session))  # raises for an unknown job or step
    if wanted.window.start > now or wanted.last > now.date():
        raise InputError(f"{wanted.last} has not begun: in GMT, today is {now.date()}.")
    run = _queue(workspace, session, RunKind.BACKFILL, name, requested_by, reason, None, key)
    run.options = RunOptions(backfill=wanted).written()
    return run


def rerun(
    workspace: Workspace,
    session: Session,
    run_id: int,
    *,
    requested_by: str,
    options: RunOptions | None = None,
) -> Run:
    """Queue a rerun: the steps that the run left undone, that have changed, or that are named."""
    old, options = runs.get(session, run_id), options or RunOptions()
    if old.kind is RunKind.OUTSIDE:
        raise InputError(f"Another scheduler made run {run_id}, so it cannot be rerun here.")
    if options.start_at and old.request:
        raise InputError(f"Run {run_id} is a request, which has no steps to choose from.")
    if options.start_at and old.backfill:
        raise InputError(f"Run {run_id} is a backfill. To choose its steps, ask for a new one.")
    if not (old.status.can_be_rerun or (options.start_at and old.status is Status.SUCCEEDED)):
        raise InputError(
            "Only a failed, crashed or cancelled run can be rerun, or one that succeeded if you "
            f"name a step to start from. Run {run_id}: {old.status}."
        )
    reason = f"Rerun of run {run_id}"
    if old.parsed_request:
        wanted = old.parsed_request.without_permissions()
        new = request(workspace, session, wanted, requested_by=requested_by, reason=reason)
        new.options = options.written() or None
    elif old.backfill:
        new = backfill(workspace, session, old.backfill, requested_by=requested_by, reason=reason)
    else:
        if not options.start_at:
            asked = old.parsed_options
            start_at = asked.start_at if old.stage is Stage.PENDING else ()
            options = options.model_copy(update={"only": asked.only, "start_at": start_at})
        if options.allow_drop:
            steps = runs.steps_of(session, run_id)
            stopped = sorted(each.step for each in steps if each.is_stopped_by_drop)
            options = options.model_copy(update={"drop_only": tuple(stopped)})
        new = job(
            workspace, session, old.job, requested_by=requested_by, reason=reason, options=options
        )
    new.rerun_of, new.schedule = run_id, old.schedule
    return new


def cancel(workspace: Workspace, session: Session, run_id: int, *, by: str) -> Run:
    run = runs.get(session, run_id)
    run_state.cancel(workspace, session, run, by)
    wake_on_commit(session)
    return run


def wake_on_commit(session: Session) -> None:
    event.listen(session, "after_commit", lambda _: work_arrived.set(), once=True)


def _queue(
    workspace: Workspace,
    session: Session,
    kind: RunKind,
    name: str,
    requested_by: str,
    reason: str,
    due_at: datetime | None,
    key: str | None,
) -> Run:
    now = workspace.now()
    run = Run(
        kind=kind,
        job=name,
        status=Status.QUEUED,
        requested_by=requested_by,
        requested_at=now,
        due_at=due_at or now,
        reason=reason,
        idempotency_key=key or None,
    )
    session.add(run)
    session.flush()
    wake_on_commit(session)
    return run
