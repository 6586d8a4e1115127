"""Runs that fell short, each with the recovery runs that followed it."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlmodel import Session

from core.freshness.recovery import Recovery
from core.model.definitions import named
from core.monitoring.freshness import FreshnessReader
from core.monitoring.recovery import owed
from core.services.access import Caller, for_admins
from core.store import job_state, runs
from core.store.runs import Run, Status


@dataclass(frozen=True)
class Episode:
    run: int  # the run that fell short
    tries: list[Run]  # oldest first
    recovered_by: Run | None  # the try that brought all that was owed
    recovery: Recovery | None  # while bynine is still trying


@for_admins
def of_runs(caller: Caller, found: Iterable[Run]) -> dict[int, Episode]:
    """By run id, the episode of each of these runs that began one or was a try in one."""
    first_of = {run.id: run.recovers or run.id for run in found}
    with caller.workspace.store.read() as session:
        reader = FreshnessReader(caller.workspace, session)
        states = job_state.of_jobs(session).values()
        open_jobs = {
            each.recovers: each.job for each in states if each.job in reader.definitions.jobs
        }
        tries, episodes = runs.recoveries_of(session, *first_of.values()), {}
        for first in set(first_of.values()):
            own = [run for run in tries if run.recovers == first]
            recovery = reader.job(open_jobs[first]).recovery if first in open_jobs else None
            if recovery and recovery.run != first:  # a later start has taken over
                recovery = None
            if own or recovery:
                last = own[-1] if own and _brought_all(session, reader, own[-1]) else None
                episodes[first] = Episode(first, own, last, recovery)
    return {run: episodes[first] for run, first in first_of.items() if first in episodes}


@for_admins
def recovers(caller: Caller, job: str) -> bool:
    """Whether the job gets recovery runs, by its definition or by default."""
    definitions = caller.workspace.definitions()
    named("job", definitions.jobs, job)
    return owed.recovers(definitions, job)


@for_admins
def recovery_of(caller: Caller, job: str) -> Recovery | None:
    """What the job's recovery is doing, if it is recovering."""
    with caller.workspace.store.read() as session:
        reader = FreshnessReader(caller.workspace, session)
        named("job", reader.definitions.jobs, job)
        return reader.job(job).recovery


def _brought_all(session: Session, reader: FreshnessReader, last: Run) -> bool:
    if last.status is not Status.SUCCEEDED or last.job not in reader.definitions.jobs:
        return False
    first = session.get(Run, last.recovers) or last
    since = first.started_at or first.due_at
    return not owed.owed_beyond(
        reader.definitions, reader.plans, last.job, since, last.data_through
    )
