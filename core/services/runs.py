"""The history of runs, and stopping or rerunning one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from datetime import datetime, timedelta

from core.engine import in_process, submit
from core.errors import InputError
from core.model.definitions import Definitions
from core.model.steps import Layer
from core.planning.critical_path import critical_path
from core.services.access import Caller, for_admins
from core.store import rollups, run_search, runs
from core.store.rollups import RollUp
from core.store.run_search import RunFilter as RunFilter
from core.store.runs import SCHEDULER, LogLine, Run, RunKind, Status, StepRun  # noqa: F401
from core.store.runs import RunOptions as RunOptions
from core.store.runs import Stage as Stage
from core.timing.windows import Window

MAX_RUNS = 100_000


@dataclass(frozen=True)
class RunReport:
    """A run as commands and the API give it."""

    run: int
    job: str
    status: Status
    started_at: datetime | None
    finished_at: datetime | None
    requested_by: str
    kind: RunKind
    due_at: datetime
    data_through: datetime | None
    rows: int | None
    skips: int
    reason: str
    error: str | None
    warnings: list[str]
    rerun_of: int | None
    recovers: int | None

    @classmethod
    def of(cls, run: Run) -> "RunReport":
        return cls(run.id, *(getattr(run, each.name) for each in fields(cls)[1:]))


@dataclass(frozen=True)
class RunDetail:
    run: Run
    steps: list[StepRun]  # in layer order, then as they started
    spans: dict[str, Window]  # of the steps that started; a running one reaches to now
    critical: list[str]
    budget: timedelta | None  # if its job follows the plan
    has_job: bool  # else it is a request, or its job has been removed
    reruns: list[Run]
    # The extracts and file loads behind its failed steps, which a plain rerun would not repeat.
    reused_sources: list[str]


@for_admins
def history(
    caller: Caller, filters: RunFilter | None = None, *, before: int | None = None, limit: int = 50
) -> list[Run]:
    """Matching runs, newest first. `before` is the id of the last run on the previous page."""
    if not 1 <= limit <= MAX_RUNS:
        raise InputError(f"Ask for 1 to {MAX_RUNS:,} runs.")
    if before is not None and not 0 < before < 2**31:
        raise InputError(f"{before} is not a run's number.")
    with caller.workspace.store.read() as session:
        frequent = _frequent_jobs(caller.workspace.definitions(session))
        return run_search.search(session, filters or RunFilter(), before, limit, frequent)


@for_admins
def last_day(caller: Caller) -> dict[Status, int]:
    """The last 24 hours' runs counted by status, without routine and recovery runs."""
    since = caller.workspace.now() - timedelta(days=1)
    with caller.workspace.store.read() as session:
        frequent = _frequent_jobs(caller.workspace.definitions(session))
        return run_search.counts_since(session, since, frequent)


@for_admins
def has_routine(caller: Caller) -> bool:
    """Whether any job's scheduled successes count as routine."""
    definitions = caller.workspace.definitions()
    scheduled = (job for job in definitions.jobs.values() if job.trigger.kind != "manual")
    return bool(_frequent_jobs(definitions)) or any(map(definitions.is_indicator, scheduled))


@for_admins
def latest_reruns(caller: Caller, found: Iterable[Run]) -> dict[int | None, int]:
    """For each of these runs that was rerun, the id of its newest rerun."""
    with caller.workspace.store.read() as session:
        return {each.rerun_of: each.id for each in runs.reruns_of(session, *(r.id for r in found))}


@for_admins
def pruned_days(caller: Caller, job: str) -> list[RollUp]:
    """Daily totals of the job's runs that retention has removed, newest first."""
    with caller.workspace.store.read() as session:
        return rollups.of_job(session, job)[::-1]


@for_admins
def get(caller: Caller, run_id: int) -> Run:
    with caller.workspace.store.read() as session:
        return runs.get(session, run_id)


@for_admins
def detail(caller: Caller, run_id: int) -> RunDetail:
    with caller.workspace.store.read() as session:
        run, steps = runs.get(session, run_id), runs.steps_of(session, run_id)
        definitions, reruns = caller.workspace.definitions(session), runs.reruns_of(session, run_id)
    end = run.finished_at or caller.workspace.now()
    steps.sort(key=lambda s: (Layer(s.layer).rank, not s.started_at, s.started_at or end, s.step))
    spans = {s.step: Window(s.started_at, s.finished_at or end) for s in steps if s.started_at}
    name = run.backfill.job if run.backfill else run.job
    job = None if run.request else definitions.jobs.get(name)
    return RunDetail(
        run,
        steps,
        spans,
        critical_path(definitions.graph.steps, spans) if job else [],
        definitions.plan.budget if job and job.follows_plan and not run.backfill else None,
        job is not None,
        reruns,
        _reused_sources(definitions, steps) if job else [],
    )


@for_admins
def log(
    caller: Caller, run_id: int, step: str | None = None, limit: int | None = None, search: str = ""
) -> list[LogLine]:
    """The last `limit` lines that contain `search`, oldest first."""
    with caller.workspace.store.read() as session:
        return run_search.log_lines(session, runs.get(session, run_id).id, step, limit, search)


@for_admins
def cancel(caller: Caller, run_id: int) -> Run:
    """Ask a run to stop. It is marked cancelled once its steps have stopped."""
    with caller.workspace.store.write() as session:
        if (status := runs.get(session, run_id).status).is_over:
            raise InputError(f"Run {run_id} is already over: it is marked {status}.")
        run = submit.cancel(caller.workspace, session, run_id, by=caller.name)
        caller.audit(session, "cancel", run.job, run=run_id)
        return run


@for_admins
def rerun(
    caller: Caller, run_id: int, options: RunOptions | None = None, token: str | None = None
) -> Run:
    """Queue what a run left undone. Repeating the call while that runs returns the same run."""
    options = options or RunOptions()
    with caller.workspace.store.write() as session:
        for each in runs.reruns_of(session, runs.get(session, run_id).id):
            asked = each.parsed_options
            is_same = (
                options.start_at in ((), asked.start_at)
                and options.allow_drop == asked.allow_drop
                and options.take_over == asked.take_over
            )
            if (is_same and not each.status.is_over) or (token and token == each.idempotency_key):
                return each
        run = submit.rerun(
            caller.workspace, session, run_id, requested_by=caller.name, options=options
        )
        run.idempotency_key = token
        caller.audit(session, "rerun", run.job, run=run.id, of=run_id, **options.written())
        return run


@for_admins
def finish(
    caller: Caller, run_id: int, on_progress: Callable[[list[StepRun]], object] | None = None
) -> Run:
    """For commands: do the run's work here, or wait for whoever has it."""
    return in_process.finish(caller.workspace, run_id, on_progress)


def _reused_sources(definitions: Definitions, steps: list[StepRun]) -> list[str]:
    done = {step.step for step in steps if step.is_done}
    failed = [step.step for step in steps if step.status.is_broken]
    behind = definitions.steps_for(failed, with_inputs=True)
    return [n for n in behind if n in done and definitions.steps[n].reports_data_through]


def _frequent_jobs(definitions: Definitions) -> list[str]:
    intervals = ((name, job.trigger.interval) for name, job in definitions.jobs.items())
    return [name for name, interval in intervals if interval and interval < timedelta(hours=1)]
