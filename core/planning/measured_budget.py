"""The budget that past runs justify: the slowest job's slow day, and room for one recovery."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from statistics import median_high

from core.planning.runtimes import NEAR
from core.text import counted, listed
from core.timing.durations import about, in_minutes

# The least room that a budget leaves for recovery. Five tries fit in this time.
MIN_RECOVERY = timedelta(minutes=30)

_QUARTER_HOUR = timedelta(minutes=15)


@dataclass(frozen=True)
class MeasuredJob:
    name: str
    runs: int
    slow: timedelta  # the 95th percentile of its runs
    growth: timedelta  # what a clear trend will have added to that in a month
    recoveries: Sequence[timedelta]  # how much later than usual each recovered start delivered

    @property
    def room(self) -> timedelta:
        """The time to allow for recovery: its usual cost, at most a wait and a whole second run."""
        usual = median_high(self.recoveries) if self.recoveries else MIN_RECOVERY
        return min(max(usual, MIN_RECOVERY), MIN_RECOVERY + self.slow)

    @property
    def budget(self) -> timedelta:
        """The job's budget in whole quarter hours, with margin to avoid a near-budget warning."""
        slow = self.slow + self.growth
        needed = max(slow + self.room, slow / NEAR + timedelta(seconds=1))
        return -(-needed // _QUARTER_HOUR) * _QUARTER_HOUR


@dataclass(frozen=True)
class MeasuredBudget:
    slowest: MeasuredJob
    declared: tuple[timedelta, str] | None  # the longest `runtime` that a job declares, and whose
    unmeasured: Sequence[str]  # jobs on the plan with too few runs, and no declared runtime

    @property
    def budget(self) -> timedelta:
        """The slowest job's budget, but at least any declared runtime, or the plan is refused."""
        return max(self.slowest.budget, self.declared[0] if self.declared else timedelta())

    def reasons(self) -> Iterator[str]:
        job = self.slowest
        growing = f", and is on course for {in_minutes(job.growth)} more in a month"
        yield (
            f"Past runs justify a budget of {about(job.budget)} for each run: over "
            f"{counted(job.runs, 'run')}, '{job.name}' took {in_minutes(job.slow)} on a slow day"
            f"{growing if job.growth else ''}. That leaves at least {in_minutes(job.room)} "
            "to recover from a failure."
        )
        if self.declared and self.budget > job.budget:
            yield (
                f"The budget stays at {about(self.budget)} or more for as long as "
                f"'{self.declared[1]}' declares that runtime."
            )
        if self.unmeasured:
            names = listed(f"'{name}'" for name in self.unmeasured)
            yield f"It does not allow for {names}, with too few runs to measure."
