"""Is each site's data there? Every role may see every site, but only admins see a run's errors."""

from dataclasses import dataclass
from datetime import date, datetime

from core.engine.freshness import REACH, Snapshot
from core.errors import InputError, unknown
from core.model.definitions import Definitions, named
from core.model.sites import Site
from core.planning.acceptance import Acceptance, accepted
from core.planning.freshness import sentences
from core.planning.freshness.promises import owed
from core.planning.freshness.status import Freshness, JobFreshness, SiteStatus
from core.planning.starts import FIRST_YEAR, LAST_YEAR
from core.services.access import Caller, for_users
from core.store import acceptances, deliveries, runs
from core.store.runs import Status
from core.timing.zones import local

_NEED = {status: rank for rank, status in enumerate(SiteStatus)}


@dataclass(frozen=True)
class SiteFreshness:
    name: str
    site: Site
    freshness: Freshness
    acceptance: Acceptance | None

    @property
    def status(self) -> SiteStatus:
        return self.freshness.status

    @property
    def day(self) -> date:
        return local(self.freshness.as_of, self.site.zone).date()

    @property
    def sentence(self) -> str:
        return sentences.sentence(self.freshness, self.site.zone)

    @property
    def cause(self) -> str:
        return sentences.causes(self.freshness)


@dataclass(frozen=True)
class Report:
    """A site as commands and the API give it, with instants in its own offset."""

    site: str
    status: SiteStatus
    data_through: datetime | None
    next_ready_at: datetime | None
    deadline: datetime
    region: str
    zone: str
    sentence: str
    cause: str | None

    @classmethod
    def of(cls, each: SiteFreshness) -> "Report":
        zone, through, ready = (
            each.site.zone,
            each.freshness.data_through,
            each.freshness.next_ready_at,
        )
        return cls(
            site=each.name,
            status=each.status,
            data_through=through and local(through, zone),
            next_ready_at=ready and local(ready.replace(microsecond=0), zone),
            deadline=local(each.freshness.promise.deadline, zone),
            region=each.site.region,
            zone=zone,
            sentence=each.sentence,
            cause=each.cause or None,
        )


@dataclass(frozen=True)
class Table:
    name: str
    layer: str
    data_through: datetime | None
    built_at: datetime | None
    in_last_run: Status | None
    is_behind: bool
    is_input: bool  # it needs no other step, so if it is behind after a success, its feed is


@dataclass(frozen=True)
class JobDetail:
    freshness: JobFreshness
    external: bool
    tables: list[Table]
    error: str | None  # admins only: an error may quote any slice's values


@for_users
def sites(
    caller: Caller,
    site: str | None = None,
    region: str | None = None,
    at: datetime | None = None,
    *,
    own: bool = False,
) -> list[SiteFreshness]:
    """Most in need first. A planned site is left out unless it is asked for by name."""
    if at and not FIRST_YEAR < (at - REACH).year <= at.year < LAST_YEAR:
        raise InputError(f"Freshness is known from {FIRST_YEAR + 1} to {LAST_YEAR - 1}.")
    with caller.workspace.store.read() as session:
        snapshot = Snapshot(caller.workspace, session, at)
        names = _chosen(snapshot.definitions, site, region)
        judged = snapshot.sites(name for name in names if not own or caller.owns_site(name))
        agreed = acceptances.by_site(session)
    found = []
    for name, freshness in judged.items():
        defined, acceptance = snapshot.definitions.sites[name], None
        if name in agreed:
            day = local(snapshot.now, defined.zone).date()
            acceptance = accepted(agreed[name], day, freshness.promise.shortfall)
        found.append(SiteFreshness(name, defined, freshness, acceptance))
    return sorted(found, key=_need)


@for_users
def detail(caller: Caller, site: SiteFreshness) -> list[JobDetail]:
    """Each of the site's jobs, with every table that it builds."""
    wanted, now = owed(site.freshness.promise), site.freshness.as_of
    found = []
    with caller.workspace.store.read() as session:
        definitions = caller.workspace.definitions(session)
        for job in site.freshness.jobs:
            defined = named("job", definitions.jobs, job.job)
            names = definitions.steps_for(defined.targets)
            built = deliveries.last_built(session, names, now)
            latest = {s.step: s for s in runs.steps_of(session, job.run)} if job.run else {}
            tables = []
            for name in names:
                step, through = (
                    definitions.steps[name],
                    built[name].data_through if name in built else None,
                )
                if caller.is_admin or caller.indicators or not step.indicator:
                    tables.append(
                        Table(
                            name=name,
                            layer=step.layer,
                            data_through=through,
                            built_at=built[name].finished_at if name in built else None,
                            in_last_run=latest[name].status if name in latest else None,
                            is_behind=through is None or through < wanted,
                            is_input=not step.needs,
                        )
                    )
            broken = (s for s in latest.values() if s.status in (Status.FAILED, Status.CRASHED))
            error = next((s.error for s in broken), None) if caller.is_admin else None
            found.append(JobDetail(job, defined.external, tables, error))
    return found


def _chosen(definitions: Definitions, site: str | None, region: str | None) -> list[str]:
    if site is not None:
        return [_spelt("site", site, list(definitions.sites))]
    present = {name: each for name, each in definitions.sites.items() if not each.planned}
    if region is None:
        return list(present)
    region = _spelt("region", region, [each.region for each in definitions.sites.values()])
    return [name for name, each in present.items() if each.region == region]


def _spelt(kind: str, name: str, known: list[str]) -> str:
    """A bookmark or command may have a name in any letter case."""
    if name in known:
        return name
    for each in known:
        if each.lower() == name.strip().lower():
            return each
    raise unknown(kind, name, set(known))


def _need(each: SiteFreshness) -> tuple[int, datetime, int, str]:
    """The worst status, then the nearest deadline, then the most users."""
    return _NEED[each.status], each.freshness.promise.deadline, -(each.site.users or 0), each.name
