"""The demo's latest runs. They are real, and are made on a clock that is set back."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime, timedelta
from pathlib import Path
from random import Random

from core.demo import helpdesk
from core.engine import in_process, scheduler, submit
from core.errors import BynineError
from core.planning.starts import plan_starts
from core.store import job_state
from core.store.runs import SCHEDULER, Run, Status
from core.store.workspace import Workspace
from core.timing.windows import Window

# Long enough for eleven starts. A forecast needs ten, and each one slows the demo's start-up.
LENGTH = timedelta(hours=88)

# The start before the last finds the source down, and so does recovery's first try.
_OUTAGE = timedelta(minutes=2)


def replay(workspace: Workspace, job: str, source: Path, past: Window, random: Random) -> None:
    """Run the job at each of the plan's starts, with the source changing in between."""
    since, starts = past.start, list(plan_starts(workspace.definitions(), past))
    for start in starts:
        helpdesk.change(source, since, start.at, random)
        since, is_down = start.at, start is starts[-2]
        with clock_at(workspace, start.at), _missing(source) if is_down else nullcontext():
            with workspace.store.write() as session:
                run = submit.job(
                    workspace,
                    session,
                    job,
                    requested_by=SCHEDULER,
                    due_at=start.at,
                    schedule=start.schedule,
                )
            run = in_process.finish(workspace, run.id)
        if is_down:
            run = _recover(workspace, run, source, start.at + _OUTAGE)
        if run.status is not Status.SUCCEEDED:
            raise BynineError(f"The demo's job {job} failed. {run.error}")
    helpdesk.change(source, since, past.end, random)


def _recover(workspace: Workspace, run: Run, source: Path, down_until: datetime) -> Run:
    """Make each try when the scheduler would, and return the last run."""
    while True:
        with workspace.store.read() as session:
            due = job_state.of_job(session, run.job).recover_at
        if due is None:
            return run
        with clock_at(workspace, due), _missing(source) if due < down_until else nullcontext():
            with workspace.store.write() as session:
                state = job_state.of_job(session, run.job)
                queued = scheduler.start_recovery(workspace, session, state)
            run = in_process.finish(workspace, queued.id) if queued else run
        if due >= down_until:
            return run


@contextmanager
def clock_at(workspace: Workspace, instant: datetime) -> Iterator[None]:
    clock, behind = workspace.now, workspace.now() - instant
    workspace.now = lambda: clock() - behind
    try:
        yield
    finally:
        workspace.now = clock


@contextmanager
def _missing(file: Path) -> Iterator[None]:
    away = file.rename(file.with_suffix(".away"))
    try:
        yield
    finally:
        away.rename(file)
