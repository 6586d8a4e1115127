"""Forecasts of whether each site's data will be on time. Every role may see every site's."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta

from core.errors import InputError
from core.freshness import forecast_words
from core.freshness.forecast import Basis, Forecast, forecast_under
from core.model.definitions import Definitions
from core.monitoring.forecast import Forecaster
from core.monitoring.job_history import job_history
from core.planning import coverage
from core.planning.starts import FIRST_YEAR
from core.services import freshness
from core.services.access import Caller, for_admins, for_users
from core.timing.dates import with_site_name
from core.timing.zones import local

MAX_AHEAD = timedelta(days=366)


@dataclass(frozen=True)
class SiteForecast:
    site: str
    zone: str
    day: date
    forecast: Forecast
    as_of: datetime

    @property
    def outlook(self) -> str:
        return forecast_words.outlook(self.forecast)

    @property
    def headline(self) -> str:
        said = forecast_words.headline(self.forecast, self.zone, self.as_of)
        return with_site_name(said, self.site, self.zone)

    @property
    def short_headline(self) -> str:
        """The headline without the expected arrival."""
        return forecast_words.headline(self.forecast, self.zone, self.as_of, with_arrival=False)

    @property
    def reason(self) -> str:
        said = forecast_words.reason(self.forecast, self.zone, self.as_of)
        return with_site_name(said, self.site, self.zone)

    @property
    def is_doubtful(self) -> bool:
        chance = self.forecast.chance
        return chance is not None and chance < forecast_words.DOUBTFUL


@dataclass(frozen=True)
class ForecastReport:
    """A forecast as commands and the API give it, with instants in the site's own offset."""

    site: str
    date: date
    chance: float | None
    expected_at: datetime | None
    runs: int
    reason: str
    deadline: datetime
    job: str | None  # the one that is least sure to be in time
    basis: Basis

    @classmethod
    def of(cls, each: SiteForecast) -> "ForecastReport":
        found = each.forecast
        expected_at = found.expected_at and found.expected_at.replace(microsecond=0)
        return cls(
            site=each.site,
            date=each.day,
            chance=None if found.chance is None else round(found.chance, 3),
            expected_at=expected_at and local(expected_at, each.zone),
            runs=found.runs,
            reason=each.reason,
            deadline=local(found.promise.deadline, each.zone),
            job=found.decider.job if found.decider else None,
            basis=found.basis,
        )


@for_users
def sites(
    caller: Caller,
    site: str | None = None,
    region: str | None = None,
    on: date | None = None,
    *,
    own: bool = False,
    awaited: bool = False,
) -> list[SiteForecast]:
    """Each site's forecast for that local date, or its next deadline. Lowest chance first.

    With `awaited`, a deadline whose data has already arrived is skipped for the next one.
    """
    if on and not date(FIRST_YEAR + 1, 1, 1) <= on <= caller.workspace.now().date() + MAX_AHEAD:
        raise InputError(f"A forecast reaches up to {MAX_AHEAD.days} days ahead, not to {on}.")
    names, found = freshness.site_names(caller, site, region, own=own), []
    with caller.workspace.store.read() as session:
        forecaster = Forecaster(caller.workspace, session)
        for name in names:
            if defined := forecaster.definitions.sites.get(name):
                day, forecast = forecaster.site(defined, on, awaited=awaited)
                found.append(SiteForecast(name, defined.zone, day, forecast, forecaster.now))
    return sorted(found, key=_lowest_chance_first)


@for_admins
def under_plan(caller: Caller, draft: Definitions, days: int = 7) -> dict[str, Forecast]:
    """Each site's worst forecast over the coming days, under a draft or the present plan.

    It uses only past runs, so that two plans are compared on the same evidence.
    """
    workspace, found = caller.workspace, {}
    with workspace.store.read() as session:
        present = workspace.definitions(session).jobs
        named = {job for site in draft.sites.values() for job in site.jobs or ()}
        histories = {
            name: job_history(workspace, session, name)
            for name, job in draft.jobs.items()
            if name in present and (job.follows_plan or name in named)
        }
    first = workspace.now().date() + timedelta(days=2)  # no zone has begun that date yet
    week = coverage.coverage(draft, [first + timedelta(n) for n in range(days)])
    promises = [week.on(day) for day in week.days]
    alike: dict[object, Forecast] = {}
    for name, site in draft.sites.items():
        own = [on_day[name] for on_day in promises]
        for promise in own:
            if (promise, site.jobs) not in alike:
                alike[promise, site.jobs] = forecast_under(draft, histories, site, promise)
        found[name] = min(
            (alike[promise, site.jobs] for promise in own),
            key=lambda each: (each.basis is Basis.DAY_OFF, each.chance or 0),
        )
    return found


def _lowest_chance_first(each: SiteForecast) -> tuple[float, datetime, str]:
    chance = each.forecast.chance
    return 2 if chance is None else chance, each.forecast.promise.deadline, each.site
