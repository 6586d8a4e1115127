"""A job's recent runs by its steps, to see which step fails and since when."""

from collections.abc import Sequence
from dataclasses import dataclass

from core.services.access import Caller, for_admins
from core.store import run_search, step_history
from core.store.run_search import RunFilter
from core.store.runs import Run, RunKind, Status, StepRun

MAX_RUNS = 14


@dataclass(frozen=True)
class RunGrid:
    runs: list[Run]  # oldest first
    steps: list[str]  # in the job's order, then any that it no longer has
    failed: set[str]  # the steps that failed in any of the runs


@for_admins
def of_job(caller: Caller, job: str) -> RunGrid:
    """The job's grid. Skipped starts are left out, as they have no steps."""
    wanted = RunFilter(job=job, kind=RunKind.JOB)
    with caller.workspace.store.read() as session:
        definitions = caller.workspace.definitions(session)
        found = run_search.search(session, wanted, None, 3 * MAX_RUNS)
        runs = [run for run in found if run.status is not Status.SKIPPED][:MAX_RUNS]
        ids = [run.id for run in runs]
        ran, failed = step_history.step_names(session, ids), step_history.failed_steps(session, ids)
    now = definitions.steps_for(definitions.jobs[job].targets) if job in definitions.jobs else []
    return RunGrid(runs[::-1], [*now, *sorted(ran.difference(now))], failed)


@for_admins
def outcomes(
    caller: Caller, run_ids: Sequence[int], steps: Sequence[str]
) -> dict[tuple[int, str], StepRun]:
    """Step results by run id and step. A job may have thousands, so ask only for those shown."""
    with caller.workspace.store.read() as session:
        found = step_history.outcomes(session, run_ids, steps)
    return {(each.run_id, each.step): each for each in found}
