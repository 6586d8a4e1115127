"""The demo's latest runs. They are real, and are made on a clock that is set back."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime, timedelta
from pathlib import Path
from random import Random

from core.demo import helpdesk
from core.engine import in_process, submit
from core.errors import BynineError
from core.planning.starts import plan_starts
from core.store.runs import SCHEDULER, Status
from core.store.workspace import Workspace
from core.timing.windows import Window

# Eleven starts: a forecast needs ten, and each one adds to the wait for the demo.
LENGTH = timedelta(hours=88)

_OUTAGE = 1  # the position of the start that finds the source down


def replay(workspace: Workspace, job: str, source: Path, past: Window, random: Random) -> None:
    """Run the job at each of the plan's starts, with the source changing in between."""
    since = past.start
    for position, start in enumerate(plan_starts(workspace.definitions(), past)):
        helpdesk.change(source, since, start.at, random)
        since, is_down = start.at, position == _OUTAGE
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
        if run.status is not Status.SUCCEEDED and not is_down:
            raise BynineError(f"The demo's job {job} failed. {run.error}")
    helpdesk.change(source, since, past.end, random)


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
