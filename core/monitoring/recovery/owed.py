"""Which jobs recover, and the data that sites are still owed after a run."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from sqlmodel import Session

from core.freshness.data_through import oldest
from core.freshness.promises import PlanHistory, required_through, serving_jobs
from core.model.definitions import Definitions
from core.model.sites import Site
from core.planning.coverage import Promise
from core.planning.site_days import SiteCalendar
from core.store import table_state
from core.timing.zones import local

# A site's last working day is looked for this many days back.
_DAYS_BACK = 7


class Owed(NamedTuple):
    """A data-through that a job has to reach."""

    through: datetime
    deadline: datetime | None  # None if no site waits for it


def recovers(definitions: Definitions, name: str) -> bool:
    """Whether the job gets recovery runs: its `recover` key, or else whether a site awaits it."""
    job = definitions.jobs[name]
    return name in awaited_jobs(definitions) if job.recover is None else job.recover


def owed(
    session: Session, definitions: Definitions, plans: PlanHistory, name: str, since: datetime
) -> list[Owed]:
    """What a run that began at `since` should have brought, and the job's targets still lack."""
    targets = definitions.targets_of(definitions.jobs[name])
    through = oldest(table_state.tables_through(session, targets))
    return owed_beyond(definitions, plans, name, since, through)


def owed_beyond(
    definitions: Definitions,
    plans: PlanHistory,
    name: str,
    since: datetime,
    through: datetime | None,
) -> list[Owed]:
    """As `owed`, for a job whose data reaches `through`."""
    if name in awaited_jobs(definitions):
        wanted = _promised(definitions, plans, name, since)
    else:
        wanted = (Owed(since, None),)
    return [each for each in wanted if through is None or through < each.through]


@lru_cache(maxsize=256)
def _promised(
    definitions: Definitions, plans: PlanHistory, name: str, since: datetime
) -> tuple[Owed, ...]:
    awaited, found = awaited_jobs(definitions)[name], set()
    for site in _distinct_sites(definitions):
        for promise in _working_days(plans, site, since):
            is_waiting = not awaited.isdisjoint(serving_jobs(definitions, site, promise))
            if is_waiting and required_through(promise) <= since:
                found.add(Owed(required_through(promise), promise.deadline))
                break
    return tuple(sorted(found))


def _working_days(plans: PlanHistory, site: Site, at: datetime) -> Iterator[Promise]:
    """The site's promises, newest first. Tomorrow's is included, as its run may start today."""
    tomorrow = local(at, site.zone).date() + timedelta(days=1)
    for back in range(_DAYS_BACK + 2):
        promise = plans.promise(site, tomorrow - timedelta(days=back), at)
        if promise.status != "day_off":
            yield promise


@lru_cache(maxsize=4)
def _distinct_sites(definitions: Definitions) -> list[Site]:
    """One site for each calendar and choice of jobs, since such sites are promised the same."""
    present = (site for site in definitions.sites.values() if not site.planned)
    return list({(SiteCalendar.of(definitions, s), s.jobs): s for s in present}.values())


@lru_cache(maxsize=4)
def awaited_jobs(definitions: Definitions) -> dict[str, set[str]]:
    """Each job that bynine runs and some site depends on, mapped to the sites' jobs that need it.

    A site depends on its own jobs, and on any job whose target those read but do not build.
    """
    followers = [name for name, job in definitions.jobs.items() if job.follows_plan]
    serving: set[str] = set()
    for site in definitions.sites.values():
        if not site.planned:
            serving.update(followers if site.jobs is None else site.jobs)
    found: dict[str, set[str]] = defaultdict(set)
    for name in serving:
        job = definitions.jobs[name]
        if job.external:
            continue
        found[name].add(name)
        read = set(definitions.steps_for(job.targets, with_inputs=True))
        if built_elsewhere := read.difference(definitions.steps_for(job.targets)):
            for other, defined in definitions.jobs.items():
                if not built_elsewhere.isdisjoint(definitions.targets_of(defined)):
                    found[other].add(name)
    return dict(found)
