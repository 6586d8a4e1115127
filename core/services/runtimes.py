"""How long jobs take, and where that is heading."""

from dataclasses import dataclass
from datetime import date, timedelta

from core.model.definitions import named
from core.model.problems import ProblemKind
from core.monitoring.trends import GrowingStep, growing_steps, job_trend
from core.monitoring.trends import Trend as Trend
from core.services.access import Caller, for_admins
from core.store import problems, runtimes
from core.store.runtimes import Runtimes


@dataclass(frozen=True)
class JobRuntimes:
    trend: Trend
    runtimes: Runtimes | None  # None until it has succeeded
    growing_steps: list[GrowingStep]


@dataclass(frozen=True)
class RuntimesReport:
    """A job's runtimes as commands and the API give them."""

    job: str
    median_minutes: float | None
    p95_minutes: float | None
    hours_per_month: float
    over_budget_on: date | None
    growing_steps: list[str]
    runs: int
    first_late_site: str | None
    first_late_on: date | None
    sentence: str

    @classmethod
    def of(cls, each: JobRuntimes) -> "RuntimesReport":
        trend, measured, late = each.trend, each.runtimes, each.trend.first_late
        return cls(
            job=trend.job,
            median_minutes=_minutes(measured.typical) if measured else None,
            p95_minutes=_minutes(measured.slow) if measured else None,
            hours_per_month=round(trend.hours_per_month, 2),
            over_budget_on=trend.over_budget_on,
            growing_steps=[found.step for found in each.growing_steps],
            runs=measured.count if measured else 0,
            first_late_site=late.site if late else None,
            first_late_on=late.day if late else None,
            sentence=trend.sentence,
        )


@for_admins
def of_jobs(caller: Caller, name: str | None = None) -> list[JobRuntimes]:
    """Runtimes of every job or the named one, ordered by how soon they exceed the budget."""
    workspace, found = caller.workspace, []
    with workspace.store.read() as session:
        definitions = workspace.definitions(session)
        if name is not None:
            named("job", definitions.jobs, name)
        for job in definitions.jobs if name is None else [name]:
            trend = job_trend(workspace, session, job)
            steps = growing_steps(session, definitions, trend.history)
            found.append(JobRuntimes(trend, runtimes.job_runtimes(session, job), steps))
    return sorted(
        found, key=lambda each: (each.trend.over_budget_on or date.max, -each.trend.hours_per_month)
    )


@for_admins
def slowing_jobs(caller: Caller) -> set[str]:
    """The jobs with an open notice that they are on course to outgrow the budget."""
    with caller.workspace.store.read() as session:
        return {each.subject for each in problems.open_problems(session, ProblemKind.SLOWING)}


def _minutes(duration: timedelta) -> float:
    return round(duration / timedelta(minutes=1), 2)
