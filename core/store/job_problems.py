"""Problems that concern a whole job, and closing problems when definitions change."""

from collections.abc import Iterable
from datetime import datetime

from sqlmodel import Session, col, select

from core.model.definitions import Definitions
from core.model.lineage import lineage_of
from core.model.problems import ProblemKind
from core.store import problems
from core.store.runs import Run, Status


def update_for_outside_jobs(session: Session, jobs: Iterable[str], now: datetime) -> None:
    """Open or close each outside job's problem, by whether its newest run failed.

    Call this whenever those jobs' runs have changed.
    """
    for job in jobs:
        last = _newest_run(session, job)
        if last and last.status is Status.FAILED:
            report_failure(session, last, last.finished_at or now)
        else:
            problems.close(session, problems.find(session, ProblemKind.JOB_FAILED, job), now)


def _newest_run(session: Session, job: str) -> Run | None:
    newest = select(Run).where(Run.job == job).order_by(col(Run.finished_at).desc()).limit(1)
    newest = newest.execution_options(populate_existing=True)
    found = [
        session.exec(newest.where(Run.status == status)).first()
        for status in (Status.FAILED, Status.SUCCEEDED)
    ]
    return max(filter(None, found), key=lambda run: (run.finished_at, run.id), default=None)


def report_failure(session: Session, run: Run, at: datetime) -> None:
    """Report a run that failed although none of its steps did."""
    text = run.error or ""
    problems.report(session, ProblemKind.JOB_FAILED, run.job, text, at, run.id, job=run.job)


def close_for_removed(session: Session, definitions: Definitions, now: datetime) -> None:
    """Close the problems of tables, jobs, slices and alert channels that have been removed."""
    if not (found := problems.open_problems(session)):
        return
    subjects = {
        ProblemKind.JOB_FAILED: definitions.jobs,
        ProblemKind.CHANNEL: definitions.alerts,
        ProblemKind.WAITING: definitions.delivered_slices,
    }
    for problem in found:
        if problem.kind in subjects and problem.subject not in subjects[problem.kind]:
            problems.close(session, problem, now)
    kinds, jobs_of = {each.id: each.kind for each in found}, lineage_of(definitions).jobs_of_table
    for link in problems.links(session):
        # A table that no job builds can still be lost, or have packages waiting to be sent.
        needs_job = kinds[link.problem_id] not in (ProblemKind.LOST, ProblemKind.WAITING)
        if link.name not in jobs_of or (needs_job and not jobs_of[link.name]):
            problems.detach(session, link.name, [link.problem_id], now)
