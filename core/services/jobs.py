"""What runs when, how long it takes, and changing that."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from core.engine import scheduler, submit
from core.engine.next_starts import next_starts as coming_starts
from core.engine.next_starts import next_starts_from
from core.errors import InputError
from core.model.definitions import Definitions, named
from core.model.jobs import Job
from core.model.problems import TableStatus
from core.model.steps import FilesStep
from core.monitoring import problem_text
from core.monitoring.health import Health
from core.planning import advice
from core.planning.advice import BatchWindow, RateAdvice, StepTiming
from core.planning.indicator_jobs import own_job_name
from core.planning.runtimes import Pressure, budget_pressure
from core.planning.triggers import Due
from core.services import definitions as defined
from core.services.access import Caller, for_admins
from core.store import job_state, run_search, runs
from core.store import runtimes as history
from core.store.job_state import JobState
from core.store.runs import Run, RunOptions, StepRun
from core.store.runtimes import Runtimes


@dataclass(frozen=True)
class JobStatus:
    name: str
    job: Job
    is_indicator: bool
    paused: bool
    next_start: Due | None
    current: Run | None  # the oldest run that has not ended
    last: Run | None  # the newest run that has ended
    health: TableStatus  # the worst of its tables' statuses
    problems: list[str]  # the titles of the problems that hold its tables up, most urgent first
    troubled: dict[str, TableStatus]  # the status of each table that they hold up

    @property
    def latest_status(self) -> str:
        run = self.current or self.last
        return run.status if run else "never_run"

    @property
    def is_failing(self) -> bool:
        return self.health.is_broken

    @property
    def why_no_start(self) -> str:
        if self.paused:
            return "It is paused"
        if self.job.trigger.kind == "manual":
            return "It runs only when asked"
        if self.job.trigger.delay:
            return "Its delay is counted from the end of a run"
        return "The plan has no start for it"


@dataclass(frozen=True)
class JobTiming:
    runtimes: Runtimes
    rate: RateAdvice | None
    pressure: Pressure | None


@for_admins
def statuses(caller: Caller, name: str | None = None) -> list[JobStatus]:
    """The status of every job, or of the named one."""
    now = caller.workspace.now()
    with caller.workspace.store.read() as session:
        definitions = caller.workspace.definitions(session)
        jobs = definitions.jobs if name is None else {name: named("job", definitions.jobs, name)}
        states, last = job_state.of_jobs(session), run_search.last_ended(session, jobs)
        current = {run.job: run for run in reversed(run_search.unfinished_job_runs(session))}
        health = Health(session, definitions)
        worst = {each: health.job_status(each) for each in jobs}
        troubled = {each: health.troubled(health.lineage.tables_of_job[each]) for each in jobs}
        titles = {
            each: list(map(problem_text.title, health.problems_of_job(each))) for each in jobs
        }
    found = []
    for each, job in jobs.items():
        state = states.get(each) or JobState(job=each)
        # While a delay job runs, its next start is unknown, since the delay counts from the end.
        is_known = not (job.trigger.delay and each in current)
        starts = next_starts_from(definitions, state, last.get(each), now)
        due = next(starts, None) if is_known else None
        newest, is_indicator = last.get(each), definitions.is_indicator(job)
        found.append(
            JobStatus(
                each,
                job,
                is_indicator,
                state.paused,
                due,
                current.get(each),
                newest,
                worst[each],
                titles[each],
                troubled[each],
            )
        )
    return found


@for_admins
def next_starts(
    caller: Caller, name: str, count: int = 5, after: datetime | None = None
) -> list[Due]:
    return coming_starts(caller.workspace, name, count, after)


@for_admins
def timings(caller: Caller, name: str | None = None) -> dict[str, JobTiming]:
    """Measured runtimes and the advice that follows, for every job that has some, or for one."""
    with caller.workspace.store.read() as session:
        definitions = caller.workspace.definitions(session)
        measured = {
            each: history.job_runtimes(session, each)
            for each in definitions.jobs
            if name in (None, each)
        }
    now = caller.workspace.now()
    return {
        each: _timing(definitions, each, times, now) for each, times in measured.items() if times
    }


@for_admins
def costly_reconciling(caller: Caller, name: str) -> tuple[float, tuple[str, ...]] | None:
    """If a frequent job spends most of its time comparing rows: that share, and the steps."""
    with caller.workspace.store.read() as session:
        definitions = caller.workspace.definitions(session)
        rate = advice.rate_of(named("job", definitions.jobs, name).trigger, caller.workspace.now())
        if rate is None or rate >= timedelta(hours=1):
            return None
        steps = [step for run in history.recent_steps(session, name) for step in run]
    work = sum((_spent(step).took for step in steps), timedelta()).total_seconds()
    costly = [step for step in steps if step.details.get("reconcile_seconds")]
    seconds = sum(step.details["reconcile_seconds"] for step in costly)
    if not work or 2 * seconds <= work:
        return None
    return min(seconds / work, 1), tuple(sorted({step.step for step in costly}))


@for_admins
def batch_window(caller: Caller, name: str) -> BatchWindow | None:
    """How much of the job's time goes on waiting for files and loading them.

    Returns None if the job loads no files, or already loads them as they arrive.
    """
    with caller.workspace.store.read() as session:
        definitions = caller.workspace.definitions(session)
        job = named("job", definitions.jobs, name)
        has_files = (
            not definitions.steps_of(FilesStep)
            .keys()
            .isdisjoint(definitions.steps_for(job.targets))
        )
        if not has_files or job.trigger.delay or job.trigger.every:
            return None
        recent = history.recent_steps(session, name)
    spent = [{step.step: _spent(step) for step in steps} for steps in recent]
    return advice.batch_window(definitions.graph.steps, spent)


@for_admins
def start(
    caller: Caller,
    name: str,
    *,
    token: str | None = None,
    reason: str = "",
    options: RunOptions | None = None,
) -> Run:
    """Queue a run now. The same token twice gives the same run."""
    workspace, by = caller.workspace, caller.name
    with workspace.store.write() as session:
        is_new = not runs.with_key(session, token)
        run = submit.job(
            workspace, session, name, requested_by=by, reason=reason, key=token, options=options
        )
        if is_new:
            caller.audit(session, "run", name, run=run.id, reason=reason, **run.options or {})
        return run


@for_admins
def set_paused(caller: Caller, name: str, paused: bool) -> None:
    with caller.workspace.store.write() as session:
        if job_state.of_job(session, name).paused != paused:
            caller.audit(session, "pause" if paused else "resume", name)
        scheduler.set_paused(caller.workspace, session, name, paused)


@for_admins
def set_trigger(caller: Caller, name: str, trigger: str | Mapping[str, str]) -> None:
    """Change a job's trigger, given in the form that the workspace file uses."""
    job = named("job", caller.workspace.definitions().jobs, name)
    defined.save(caller, {("jobs", name): job.written() | {"trigger": trigger}})


@for_admins
def load_as_files_come(caller: Caller, step: str) -> str:
    """Give a files step a delay job of its own. Returns the job's name."""
    definitions = caller.workspace.definitions()
    if not isinstance(named("step", definitions.steps, step), FilesStep):
        raise InputError(f"'{step}' is not a files step.")
    name = own_job_name(definitions, step)
    defined.save(
        caller, {("jobs", name): {"targets": [step], "trigger": {"delay": advice.FILE_DELAY}}}
    )
    return name


def _timing(definitions: Definitions, name: str, runtimes: Runtimes, now: datetime) -> JobTiming:
    job = definitions.jobs[name]
    rate = None if job.external else advice.rate_advice(job.trigger, runtimes.longest, now)
    return JobTiming(runtimes, rate, budget_pressure(definitions, job, runtimes.slow))


def _spent(step: StepRun) -> StepTiming:
    return StepTiming(
        step.finished_at - step.started_at if step.started_at and step.finished_at else timedelta(),
        timedelta(seconds=step.details.get("waited_seconds", 0)),
        timedelta(seconds=step.details.get("earlier_seconds", 0)),
        step.details.get("earlier_files", 0),
    )
