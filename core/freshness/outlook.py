"""Where a growing job is heading: when it passes the budget, and which site is late first."""

from datetime import date, datetime, timedelta
from typing import NamedTuple

import numpy as np

from core.freshness.durations import DAY, Growth
from core.model.definitions import Definitions
from core.planning.coverage import coverage
from core.planning.site_days import dates
from core.planning.starts import NO_RUN, plan_starts
from core.timing.windows import Window

# A linear trend is not projected further ahead than this.
HORIZON = timedelta(days=366)


class FirstLate(NamedTuple):
    site: str
    day: date


def first_late(
    definitions: Definitions, job: str, growth: Growth, now: datetime
) -> FirstLate | None:
    """The first deadline that a usual run misses, for a job that follows the plan."""
    own_schedule = definitions.jobs[job].trigger.schedule
    sites = {
        name: site
        for name, site in definitions.sites.items()
        if not site.planned and (site.jobs is None or job in site.jobs)
    }
    window = Window(now - timedelta(days=14), now + HORIZON + timedelta(days=2))
    starts = [s.at for s in plan_starts(definitions, window) if own_schedule in (None, s.schedule)]
    if not sites or not starts:
        return None
    days = dates(now.date(), (now + HORIZON).date())
    found = coverage(definitions, days, sites)
    served = found.served
    # The earliest start that keeps the promise has the most time.
    times = np.array([*(start.timestamp() for start in starts), np.inf])
    start = times[np.searchsorted(times, np.minimum(served.cutoff, served.starts_at))]
    days_on = (start - growth.until.timestamp()) / DAY
    ends = start + growth.latest.total_seconds() + days_on * growth.per_day.total_seconds()
    is_late = served.working & (served.schedule != NO_RUN) & (start < served.deadline)
    is_late &= (ends > served.deadline) & (served.deadline > now.timestamp())
    is_late = is_late[found.rows]
    if own_schedule:  # other schedules' sites wait for this job only if they name it
        names_it = np.array([site.jobs is not None for site in sites.values()])
        is_own = served.schedule[found.rows] == found.schedules.index(own_schedule)
        is_late &= is_own | names_it[:, None]
    if not is_late.any():
        return None
    deadlines = np.where(is_late, served.deadline[found.rows], np.inf)
    row, column = np.unravel_index(deadlines.argmin(), deadlines.shape)
    return FirstLate(list(sites)[row], days[column])
