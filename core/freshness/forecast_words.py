"""A forecast in words, in the site's local time. They quote no error, so all may read them."""

from datetime import datetime

from core.freshness.forecast import MIN_STARTS, Basis, Forecast, JobForecast, Situation
from core.freshness.sentences import near
from core.text import counted
from core.timing.dates import zone_city
from core.timing.durations import in_minutes
from core.timing.zones import local

# A site whose chance is lower than this is worth a warning.
DOUBTFUL = 0.8

_OUTLOOKS = (
    (0.95, "Very likely on time"),
    (DOUBTFUL, "Likely on time"),
    (0.4, "In doubt"),
    (0.0, "Likely to be late"),
)
_SITUATIONS = {
    Situation.RUNNING: "has been running since {since}",
    Situation.UNREPORTED: "has not yet reported its run of {since}",
    Situation.FELL_SHORT: "did not bring new data with its run of {since}",
    Situation.RECOVERING: "fell short with its run of {since}, and bynine is trying again",
    Situation.NOT_STARTED: "did not start at {since}",
    Situation.PAUSED: "is paused",
    Situation.SILENT: "has reported no run since {since}",
    Situation.NEEDS_A_PERSON: "has failed in a way that needs a person",
    Situation.STALE_SOURCE: "has an input that is out of date",
}
_UNLESS = {
    Situation.NOT_STARTED: "a worker is started",
    Situation.PAUSED: "the job is resumed, or run by hand",
    Situation.SILENT: "it reports again",
    Situation.NEEDS_A_PERSON: "that is mended",
    Situation.STALE_SOURCE: "newer data comes",
}


def outlook(forecast: Forecast) -> str:
    """The forecast as a label of two to four words, such as `Likely on time`."""
    if forecast.basis is Basis.DELIVERED:
        return "Already there"
    if forecast.chance is None:
        return "No forecast"
    if forecast.basis is not Basis.MEASURED:
        return "Will be late"
    return next(words for least, words in _OUTLOOKS if forecast.chance >= least)


def percent(chance: float) -> str:
    """The chance as a percentage. Only an exact 0 or 1 is shown as 0% or 100%."""
    return f"{chance if chance in (0, 1) else min(max(chance, 0.01), 0.99):.0%}"


def headline(forecast: Forecast, zone: str, now: datetime, *, with_arrival: bool = True) -> str:
    """A summary such as `Tomorrow: likely on time (92%). Expected at about 06:10 Tokyo time.`"""
    deadline, today = local(forecast.promise.deadline, zone), local(now, zone).date()
    days_ahead = (deadline.date() - today).days
    day = {0: "Today", 1: "Tomorrow"}.get(days_ahead, f"{deadline:%A}")
    if not 0 <= days_ahead < 7:
        day = f"{deadline:%a} {deadline.day} {deadline:%b}"
    said = f"{day}: {outlook(forecast).lower()}"
    if forecast.basis is Basis.MEASURED and forecast.chance is not None:
        of_what = "" if forecast.chance >= DOUBTFUL else " chance of being on time"
        said += f" ({percent(forecast.chance)}{of_what})"
    if with_arrival and forecast.expected_at and forecast.basis is not Basis.DELIVERED:
        expected = near(forecast.expected_at, zone, forecast.promise.deadline)
        said += f". Expected at about {expected} {zone_city(zone)} time"
    return f"{said}."


def reason(forecast: Forecast, zone: str, now: datetime) -> str:
    """What the forecast rests on."""
    promise, job = forecast.promise, forecast.decider
    if forecast.basis is Basis.DAY_OFF:
        return "It is not a working day there, so nothing is due."
    if forecast.basis is Basis.PASSED:
        return "That deadline has passed. `bynine why` says how the day went."
    if job is None:
        return "No job delivers data to this site yet."
    said = []
    if job.situation:
        since = f"{near(job.since, zone, now)} {zone_city(zone)} time" if job.since else ""
        said.append(f"The job '{job.job}' {_SITUATIONS[job.situation].format(since=since)}.")
    said.append(_evidence(job, promise.deadline))
    if promise.shortfall:
        short = in_minutes(promise.shortfall)
        said.append(f"The plan does not promise the last {short} of the day before.")
    return " ".join(said)


def _evidence(job: JobForecast, deadline: datetime) -> str:
    name = "It" if job.situation else f"The job '{job.job}'"
    if job.basis is Basis.DELIVERED:
        return "The data is already there."
    if job.basis is Basis.BLOCKED and job.situation:
        return f"The site will be late unless {_UNLESS[job.situation]}."
    if job.basis is Basis.NOT_DUE:
        return (
            f"{name} has no start left that can bring the data in time, "
            "so the site will be late unless the job is run."
        )
    if job.basis is Basis.TOO_FEW:
        return (
            f"{name} has {counted(job.runs, 'run')} on record, "
            f"and a forecast needs at least {MIN_STARTS}."
        )
    if job.basis is Basis.UNPRECEDENTED or job.arrivals is None:
        return f"Too few of its last {job.runs:,} runs went like this to give a figure."
    in_time = int((job.arrivals <= deadline.timestamp()).sum())
    said = f"Of {job.runs:,} comparable past runs of '{job.job}', {in_time:,} would be in time."
    if abs(in_time / job.runs - (job.chance or 0)) >= 0.02:
        said += " Those that followed a run like its latest count for most."
    if job.growth:
        said += f" That allows for its growing by {in_minutes(job.growth.per_day * 7)} a week."
    return said
