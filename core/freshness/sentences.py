"""A site's freshness in words, in its local time. Pages, commands and alerts share them."""

from datetime import datetime, timedelta

from core.freshness.jobs import Cause
from core.freshness.recovery import Recovery
from core.freshness.status import Freshness, JobFreshness, SiteStatus
from core.timing.dates import zone_city
from core.timing.durations import about
from core.timing.zones import local

_CAUSES = {
    Cause.NEVER_RAN: "has not finished a run yet",
    Cause.NEW_TARGET: "has a new target that it has not built yet",
    Cause.FAILED: "failed",
    Cause.CANCELLED: "was cancelled",
    Cause.STALE: "ran, but on inputs that were out of date",
    Cause.LOST: "must run again, because the warehouse has lost its tables",
    Cause.SLOW: "is running behind",
    Cause.TOO_LONG: "usually takes too long to meet the deadline",
    Cause.NOT_STARTED: "did not start",
    Cause.NOT_REPORTED: "has not reported its run",
    Cause.NOT_DUE: "has no run due before the deadline",
    Cause.PAUSED: "is paused",
}
_MAX_NAMED = 3


def sentence(freshness: Freshness, zone: str) -> str:
    """What is there, and when the rest comes."""
    if not freshness.jobs:
        return "No job delivers data to this site yet."
    parts = (_what_is_there, _how_quiet, _what_comes)
    return " ".join(filter(None, (part(freshness, zone) for part in parts)))


def causes(freshness: Freshness) -> str:
    """What is wrong, without quoting any error or log, so that every role may read it."""
    wrong = [f"The job '{job.job}' {cause_words(job)}." for job in freshness.jobs if job.cause]
    if len(wrong) > _MAX_NAMED:
        wrong[_MAX_NAMED:] = [f"Others in trouble: {len(wrong) - _MAX_NAMED}."]
    why = dict.fromkeys(text for job in freshness.jobs for text in job.held_back)
    return " ".join([*wrong, *list(why)[:_MAX_NAMED]])


def cause_words(job: JobFreshness) -> str:
    return _CAUSES[job.cause] if job.cause else ""


def recovery_words(recovery: Recovery, zone: str, now: datetime) -> str:
    """What is in the way, and when the next try is."""
    if recovery.next_at is None:
        return "bynine is trying again now."
    obstacle = recovery.obstacle.capitalize()
    return f"{obstacle}, so bynine tries again {_at(recovery.next_at, zone, now)}."


def near(instant: datetime, zone: str, now: datetime) -> str:
    """An instant in few words: `12:00` today, `Sunday 23:00` within a week, else with the date."""
    moment, today = local(instant, zone), local(now, zone).date()
    if moment.date() == today:
        return f"{moment:%H:%M}"
    if abs((moment.date() - today).days) < 7:
        return f"{moment:%A %H:%M}"
    year = "" if moment.year == today.year else f" {moment.year}"
    return f"{moment.day} {moment:%B}{year} {moment:%H:%M}"


def _what_is_there(freshness: Freshness, zone: str) -> str:
    through = freshness.data_through
    if any(job.cause is Cause.LOST for job in freshness.jobs):
        return "Data is missing from the warehouse."
    if through is None:
        some = any(job.has_delivered for job in freshness.jobs)
        return "Some of the data has never arrived." if some else "No data has arrived yet."
    reach = f"{near(through, zone, freshness.as_of)} {zone_city(zone)} time"
    if freshness.is_complete:
        return f"All of yesterday is there: the data is complete to {reach} today."
    cutoff = freshness.promise.cutoff
    behind = [j.job for j in freshness.jobs if j.data_through and j.data_through < cutoff]
    if len(behind) == 1 < len(freshness.jobs):
        return f"Data from '{behind[0]}' is complete to {reach}."
    return f"The data is complete to {reach}."


def _how_quiet(freshness: Freshness, zone: str) -> str:
    if freshness.quiet_since is None:
        return ""
    newest = f"{near(freshness.quiet_since, zone, freshness.as_of)} {zone_city(zone)} time"
    return f"A source is quieter than usual: its newest row is from {newest}."


def _what_comes(freshness: Freshness, zone: str) -> str:
    status, now, arrival = freshness.status, freshness.as_of, freshness.next_ready_at
    if freshness.is_complete:
        return ""
    deadline = near(freshness.promise.deadline, zone, now)
    clock = "" if freshness.data_through else f" {zone_city(zone)} time"
    if arrival is None:
        return "" if status is SiteStatus.DAY_OFF else "No run is due that would bring the rest."
    when = _at(arrival, zone, now, "at about") + clock
    recoveries = [job.recovery for job in freshness.jobs if job.recovery]
    if recoveries and status is not SiteStatus.DAY_OFF:
        trying = recovery_words(max(recoveries, key=lambda each: each.ends_at), zone, now)
        is_too_late = status is not SiteStatus.LATE and arrival > freshness.promise.deadline
        after = f", after the {deadline} deadline" if is_too_late else ""
        return f"{trying} If that works, the data should arrive {when}{after}."
    if status is SiteStatus.PARTIAL and freshness.missing:
        return f"The last {_span(freshness.missing)} should arrive {when}."
    if status is SiteStatus.DAY_OFF or freshness.data_through is None:
        return f"The next run should end {when}."
    if any(job.cause is Cause.STALE for job in freshness.jobs):
        return f"The next run should end {when}, and needs newer inputs to bring more."
    short = freshness.promise.shortfall
    what = f"All but the last {_span(short)} of yesterday" if short else "The rest of yesterday"
    if status is not SiteStatus.LATE and arrival > freshness.promise.deadline:
        return f"{what} should arrive {when}, after the {deadline} deadline."
    return f"{what} should arrive {when}."


def _at(instant: datetime, zone: str, now: datetime, word: str = "at") -> str:
    day, _, hour = near(instant, zone, now).rpartition(" ")
    return f"on {day} {word} {hour}" if day else f"{word} {hour}"


def _span(duration: timedelta) -> str:
    minutes = max(round(duration / timedelta(minutes=1)), 1)
    return {1: "minute", 60: "hour"}.get(minutes) or about(timedelta(minutes=minutes))
