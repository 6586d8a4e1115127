"""The API's routes for forecasts, explanations and runtimes."""

from datetime import date

from core.model.fields import Frozen
from core.services import forecast, on_time, runtimes
from core.web.endpoint import Call


class ForecastQuery(Frozen):
    site: str | None = None
    region: str | None = None
    on: date | None = None


def list_forecasts(call: Call, given: ForecastQuery) -> list[forecast.ForecastReport]:
    """Each site's chance of being on time, on a date or at its next deadline."""
    return [forecast.ForecastReport.of(each) for each in forecast.sites(call.caller, **dict(given))]


class WhyQuery(Frozen):
    site: str
    on: date | None = None


def explain_day(call: Call, given: WhyQuery) -> on_time.Why:
    """Why a site's day went as it did. By default, its last deadline."""
    return on_time.why(call.caller, given.site, given.on)


class RuntimesQuery(Frozen):
    job: str | None = None


def list_runtimes(call: Call, given: RuntimesQuery) -> list[runtimes.RuntimesReport]:
    """How long jobs take, and where that is heading."""
    return [runtimes.RuntimesReport.of(each) for each in runtimes.of_jobs(call.caller, given.job)]
