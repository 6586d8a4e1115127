"""How long each job takes, where that is heading, and which of its steps are growing."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import NamedTuple

from sqlmodel import Session

from core.freshness.durations import Durations, Growth
from core.freshness.outcomes import JobHistory, PastRun, trigger_of
from core.freshness.outlook import HORIZON, FirstLate, first_late
from core.model.definitions import Definitions
from core.monitoring.job_history import job_history
from core.store import past_runs
from core.store.workspace import Workspace
from core.timing.durations import in_minutes

MONTH = timedelta(days=30)

# Growth is looked for only in the longest steps, and in none that takes under this share of the
# job.
_MAX_STEPS = 30
_SMALLEST_SHARE = 0.02
_LATEST_RUNS = 3


class GrowingStep(NamedTuple):
    step: str
    growth: Growth


@dataclass(frozen=True)
class Trend:
    job: str
    history: JobHistory
    hours_per_month: float
    budget: timedelta | None  # if the job follows the plan
    growth: Growth | None
    over_budget_at: datetime | None
    first_late: FirstLate | None
    today: date

    @property
    def over_budget_on(self) -> date | None:
        return self.over_budget_at.date() if self.over_budget_at else None

    @property
    def needs_warning(self) -> bool:
        """Whether the job will exceed the budget within a month."""
        return self.over_budget_on is not None and self.over_budget_on <= self.today + MONTH

    @property
    def sentence(self) -> str:
        growth, over = self.growth, self.over_budget_on
        if growth is None:
            return f"The job '{self.job}' shows no clear growth."
        said = [
            f"The job '{self.job}' has grown from {in_minutes(growth.at(growth.since))} to "
            f"{in_minutes(growth.latest)} since {_day(growth.since.date())}, "
            f"or by {in_minutes(growth.per_day * 7)} a week."
        ]
        if self.budget and over and over <= self.today:
            said.append(f"It is over the budget of {in_minutes(self.budget)}.")
        elif self.budget:
            when = f"on {_day(over)}" if over else "in over a year"
            said.append(f"At that rate it passes the budget of {in_minutes(self.budget)} {when}.")
        if self.first_late:
            site, day = self.first_late
            said.append(f"{site} would be the first site to be late, on {_day(day)}.")
        return " ".join(said)


def job_trend(workspace: Workspace, session: Session, name: str) -> Trend:
    definitions, now = workspace.definitions(session), workspace.now()
    history, trigger = job_history(workspace, session, name), trigger_of(definitions.jobs[name])
    growth = history.durations.growth if history.can_show_growth and history.durations else None
    if growth and now - growth.until > MONTH:  # it has stopped running, so it has stopped growing
        growth = None
    budget = definitions.plan.budget if trigger.plan or trigger.schedule else None
    over_budget_at = growth.reaches(budget, HORIZON) if growth and budget else None
    return Trend(
        name,
        history,
        _hours_per_month(history.runs, is_regular=trigger.kind != "manual"),
        budget,
        growth,
        over_budget_at,
        first_late(definitions, name, growth, now) if growth and over_budget_at else None,
        now.date(),
    )


def growing_steps(
    session: Session, definitions: Definitions, history: JobHistory
) -> list[GrowingStep]:
    """The steps with a clear upward trend, fastest growing first."""
    good = {runs[0].id: start for start, runs in history.outcomes if runs and runs[0].succeeded}
    if not history.can_show_growth or history.durations is None:
        return []
    latest = {
        step: max(end - begin for begin, end in times.values())
        for step, times in past_runs.step_times(session, list(good)[-_LATEST_RUNS:]).items()
        if step in definitions.steps
    }
    least = timedelta(seconds=history.durations.levels[-1] * _SMALLEST_SHARE)
    longest = sorted((s for s in latest if latest[s] >= least), key=lambda s: -latest[s])
    found = []
    for step, times in past_runs.step_times(session, good, longest[:_MAX_STEPS]).items():
        ran = [run for run in good if run in times]
        seconds = [(times[run][1] - times[run][0]).total_seconds() for run in ran]
        if growth := Durations.fit([good[run] for run in ran], seconds).growth:
            found.append(GrowingStep(step, growth))
    return sorted(found, key=lambda each: -each.growth.per_day)


def _hours_per_month(runs: Sequence[PastRun], *, is_regular: bool) -> float:
    """Hours run in the job's latest month, failures included.

    For a scheduled job with less than a month of runs, the total is scaled up to a month.
    """
    latest = [run for run in runs if runs[-1].began - run.began < MONTH]
    hours = sum((run.ended - run.began for run in latest), timedelta()) / timedelta(hours=1)
    if not is_regular or len(latest) < len(runs):
        return hours
    starts = [run.due for run in latest if run.is_scheduled and run.is_whole]
    if len(starts) < 2 or starts[-1] <= starts[0]:
        return hours
    covered = (starts[-1] - starts[0]) * len(starts) / (len(starts) - 1)
    return hours * max(MONTH / covered, 1)


def _day(day: date) -> str:
    return f"{day.day} {day:%B %Y}"
