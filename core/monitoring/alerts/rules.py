"""What deserves an alert: sites in trouble, and runs that never started or overran."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlmodel import col, select

from core.freshness import sentences
from core.freshness.jobs import GRACE, JobProgress
from core.freshness.status import SiteStatus, delivered
from core.model.alerts import AlertKind
from core.monitoring.freshness import FreshnessReader
from core.store import alerts, key_values
from core.store.runs import SCHEDULER, Run, RunKind, Status
from core.store.workspace import Workspace
from core.text import shortened
from core.timing.dates import show
from core.timing.durations import about
from core.timing.zones import local

# Older runs raise no alerts, whether they were imported or ended while no engine was up.
RECENT = timedelta(days=1)
LEAST_QUIET = timedelta(hours=1)
_WATCHED = "alerts_watched_jobs"
_TROUBLE = {SiteStatus.LATE: AlertKind.LATE, SiteStatus.AT_RISK: AlertKind.AT_RISK}


@dataclass(frozen=True)
class AlertCandidate:
    kind: AlertKind
    subject: str
    event: object  # distinguishes it from other alerts of its kind and subject
    text: str
    is_about_site: bool = False
    # The alert is muted if one of its kind and subject has been raised since then.
    quiet_since: datetime | None = None
    problems: tuple[int, ...] = ()  # the ids of the problems that it reports

    @property
    def key(self) -> str:
        return f"{self.kind} {self.event} {self.subject}"


def about_sites(reader: FreshnessReader) -> Iterator[AlertCandidate]:
    sites = {name: site for name, site in reader.definitions.sites.items() if not site.planned}
    warned = alerts.open_by_subject(reader.session, _TROUBLE.values(), AlertKind.RECOVERED)
    for name, freshness in reader.sites(sites).items():
        zone = sites[name].zone
        event: object
        if kind := _TROUBLE.get(freshness.status):
            event = local(reader.now, zone).date()
        elif name in warned and delivered(freshness.promise, freshness.data_through):
            kind, event = AlertKind.RECOVERED, f"from alert {warned[name]}"
        else:
            continue
        said = [sentences.sentence(freshness, zone), sentences.causes(freshness)]
        text = f"{' '.join(filter(None, said))} As of {show(reader.now, zone)}."
        yield AlertCandidate(kind, name, event, text, is_about_site=True)


def about_jobs(reader: FreshnessReader, watched: dict[str, datetime]) -> Iterator[AlertCandidate]:
    yield from _not_begun(reader)
    for name, job in reader.definitions.jobs.items():
        if job.external and name in watched:
            yield from _not_reported(reader, reader.job(name), watched[name])
        if job.follows_plan:
            yield from _over_budget(reader, reader.job(name))


def watched_jobs(workspace: Workspace) -> dict[str, datetime]:
    """Since when each outside job has had its present trigger. Earlier starts were not due."""
    with workspace.store.read() as session:
        before = json.loads(key_values.get(session, _WATCHED) or "{}")
        jobs = workspace.definitions(session).jobs
    after = {}
    for name, job in jobs.items():
        if job.external and job.trigger.kind != "manual":
            trigger = job.trigger.fingerprint
            is_same = name in before and before[name]["trigger"] == trigger
            after[name] = (
                before[name] if is_same else {"trigger": trigger, "since": str(workspace.now())}
            )
    if after != before:
        with workspace.store.write() as session:
            key_values.put(session, _WATCHED, json.dumps(after))
    return {name: datetime.fromisoformat(each["since"]) for name, each in after.items()}


def _not_begun(reader: FreshnessReader) -> Iterator[AlertCandidate]:
    """Alerts for bynine's own starts: missed with no worker up, or stuck in the queue."""
    session, now, jobs = reader.session, reader.now, reader.definitions.jobs
    scheduled = select(Run).where(Run.requested_by == SCHEDULER, Run.kind == RunKind.JOB)
    timed = [name for name, job in jobs.items() if job.follows_plan or job.trigger.cron]
    lately = scheduled.where(col(Run.requested_at) > now - 2 * GRACE, col(Run.job).in_(timed))
    for run in session.exec(lately):
        if run.requested_at > run.due_at + GRACE:
            text = f"No worker was up at {show(run.due_at, 'UTC')}. Run {run.id} makes up for it."
            yield AlertCandidate(AlertKind.NEVER_STARTED, run.job, run.due_at, text)
    busy = select(Run.job).where(Run.status == Status.RUNNING)
    stuck = scheduled.where(Run.status == Status.QUEUED, col(Run.requested_at) < now - GRACE)
    for run in session.exec(stuck.where(col(Run.job).not_in(busy))).all():
        last = reader.job(run.job).last if run.job in jobs else None
        if last is None or last.ends_at < now - GRACE:
            text = f"Run {run.id} was due at {show(run.due_at, 'UTC')}, and is still waiting."
            yield AlertCandidate(
                AlertKind.NEVER_STARTED, run.job, run.due_at, text, quiet_since=now - LEAST_QUIET
            )


def _not_reported(
    reader: FreshnessReader, job: JobProgress, since: datetime
) -> Iterator[AlertCandidate]:
    start = job.missed(reader.now)
    if start and start >= since:
        quiet = _quiet_since(reader, job.name, job.last.ends_at if job.last else None)
        text = f"No run has been reported for its start at {show(start, 'UTC')}."
        yield AlertCandidate(AlertKind.NEVER_STARTED, job.name, start, text, quiet_since=quiet)


def _over_budget(reader: FreshnessReader, job: JobProgress) -> Iterator[AlertCandidate]:
    budget, now = reader.definitions.plan.budget, reader.now
    for attempt, verb in ((job.last, "took"), (job.running, "is still going after")):
        if attempt and attempt.ends_at > now - RECENT:
            took = min(attempt.ends_at, now) - attempt.began
            if took > budget:
                text = f"Run {attempt.run} {verb} {about(took)}. The budget is {about(budget)}."
                quiet = now - LEAST_QUIET
                yield AlertCandidate(
                    AlertKind.OVER_BUDGET, job.name, attempt.run, text, quiet_since=quiet
                )


def _quiet_since(reader: FreshnessReader, job: str, mended: datetime | None) -> datetime:
    """Limit a continuing alert to once a day, or to once an hour if the job follows the plan."""
    defined, hour_ago = reader.definitions.jobs.get(job), reader.now - LEAST_QUIET
    if defined and defined.follows_plan:
        return hour_ago
    return min(hour_ago, max(filter(None, (mended, reader.now - RECENT))))


def first_line(error: str, most: int = 300) -> str:
    return shortened(error.partition("\n")[0], most)
