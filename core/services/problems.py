"""What is wrong now, by root cause."""

from dataclasses import dataclass
from datetime import datetime

from core.errors import InputError, NotFoundError
from core.freshness.recovery import Recovery
from core.model.problems import ProblemKind
from core.monitoring import problem_text
from core.monitoring.freshness import FreshnessReader
from core.monitoring.waiting_sites import WaitingSites
from core.services.access import Caller, for_admins
from core.store import problems
from core.store.database import by_id
from core.store.problems import Problem


@dataclass(frozen=True)
class ProblemReport:
    """An open problem, as pages, commands and the API give it."""

    id: int
    kind: ProblemKind
    subject: str
    since: datetime
    run: int | None
    title: str
    text: str
    tables: list[str]  # the tables that it holds up, directly or through their inputs
    sites: list[str]  # the sites that wait for those tables
    can_pass: bool  # whether it may pass with no person's help
    is_recovering: bool  # bynine is trying again by itself
    next_try_at: datetime | None  # None while a try is under way
    is_notice: bool  # it holds nothing up, and can be dismissed

    @property
    def holding_up(self) -> str:
        others = [table for table in self.tables if table != self.subject]
        return problem_text.holding_up(others, self.sites)


@for_admins
def listing(caller: Caller) -> list[ProblemReport]:
    """The open problems, most urgent first."""
    with caller.workspace.store.read() as session:
        reader = FreshnessReader(caller.workspace, session)
        if not (found := reader.health.problems):
            return []
        sites = WaitingSites(reader)
        return [
            ProblemReport(
                id=each.id,
                kind=each.kind,
                subject=each.subject,
                since=each.opened_at,
                run=each.run_id,
                title=problem_text.title(each),
                text=each.text,
                tables=sorted(reader.health.held_up_by(each)),
                sites=sites.for_problem(each),
                can_pass=each.can_pass,
                is_recovering=bool(recoveries := _recoveries(reader, each)),
                next_try_at=min((r.next_at for r in recoveries if r.next_at), default=None),
                is_notice=each.kind.is_notice,
            )
            for each in found
        ]


@for_admins
def dismiss(caller: Caller, problem_id: int) -> None:
    """Close a notice. Dismissing one that is closed already does nothing."""
    with caller.workspace.store.write() as session:
        if (problem := by_id(session, Problem, problem_id)) is None:
            raise NotFoundError(f"There is no problem {problem_id}.")
        if not problem.kind.is_notice:
            raise InputError(
                f"Problem {problem_id} is not a notice, so it stays open until it is mended."
            )
        if problem.closed_at is None:
            problems.close(session, problem, caller.workspace.now())
            caller.audit(session, "dismiss", f"{problem.kind} {problem.subject}", text=problem.text)


def _recoveries(reader: FreshnessReader, problem: Problem) -> list[Recovery]:
    """The jobs' recoveries that are waiting for this problem to clear."""
    jobs = reader.health.jobs_linked_to(problem) if problem.can_pass else ()
    found = (reader.job(job).recovery for job in jobs)
    return [each for each in found if each and problem.id in each.problems]
