"""Every table's and job's status, derived from the tables' states and the open problems."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property

from sqlmodel import Session

from core.freshness.data_through import oldest
from core.freshness.on_time import DataThroughPoint
from core.model.definitions import Definitions
from core.model.lineage import lineage_of
from core.model.problems import STEP_FAILURES, ProblemKind, TableStatus, worst
from core.store import data_through, problems, table_state
from core.store.problems import Problem
from core.store.table_state import TableState
from core.timing.windows import BEGINNING

_STATUS_OF_KIND = {
    ProblemKind.LOST: TableStatus.LOST,
    **dict.fromkeys(STEP_FAILURES, TableStatus.FAILED),
    ProblemKind.STALE: TableStatus.STALE,
    ProblemKind.REPLICA: TableStatus.STALE,
    ProblemKind.HIDDEN_LAG: TableStatus.STALE,
    ProblemKind.SET_ASIDE: TableStatus.STALE,
    ProblemKind.WAITING: TableStatus.WAITING,
}


class Health:
    """Statuses and problems as the session sees them. Each part is read once, on demand."""

    def __init__(self, session: Session, definitions: Definitions) -> None:
        self._session, self._definitions = session, definitions
        self.lineage = lineage_of(definitions)

    @cached_property
    def states(self) -> dict[str, TableState]:
        return table_state.of_tables(self._session)

    @cached_property
    def problems(self) -> list[Problem]:
        """The open problems, most urgent first."""
        return problems.open_problems(self._session)

    def status(self, table: str) -> TableStatus:
        if table in self._troubled:
            return self._troubled[table]
        if table not in self._through:
            return TableStatus.NEVER
        return TableStatus.OK if self._through[table] else TableStatus.STALE

    def job_status(self, job: str) -> TableStatus:
        """The worst of its tables' statuses."""
        if self._own_failure(job):
            return TableStatus.FAILED
        return worst(map(self.status, self.lineage.tables_of_job[job]))

    def troubled(self, tables: Iterable[str]) -> dict[str, TableStatus]:
        """The status of each of these tables that some problem holds up."""
        return {table: self._troubled[table] for table in tables if table in self._troubled}

    def is_broken(self, job: str) -> bool:
        """Whether the job has failed, or has a table that is failed, blocked or lost."""
        statuses = self.troubled(self.lineage.tables_of_job[job]).values()
        return bool(self._own_failure(job)) or any(each.is_broken for each in statuses)

    def data_through_history(
        self, job: str, since: datetime, until: datetime
    ) -> list[DataThroughPoint]:
        """The job's data-through over time, including what other jobs or requests added last."""
        points = data_through.history(self._session, job, since, until)
        defined = self._definitions.jobs.get(job)
        targets = self._definitions.targets_of(defined) if defined else ()
        through = oldest(self._through.get(name) for name in targets)
        if not (points and through) or (points[-1].data_through or BEGINNING) >= through:
            return points
        # A stale source's tables look fresh from their load until its staleness check at the run's
        # end.
        if any(each.public_text for each in self.problems_of_job(job)):
            return points
        at = max(self.states[name].finished_at for name in targets)
        earlier = [point for point in points if point.at < at]
        return [*earlier, DataThroughPoint(at, through)] if earlier and at <= until else points

    def problems_of(self, tables: Iterable[str]) -> list[Problem]:
        """The problems that hold up these tables or their inputs."""
        names = set(tables)
        return [each for each in self.problems if not names.isdisjoint(self.held_up_by(each))]

    def problems_of_job(self, job: str) -> list[Problem]:
        return [*self._own_failure(job), *self.problems_of(self.lineage.tables_of_job[job])]

    def tables_hit_by(self, problem: Problem) -> list[str]:
        """The tables that have the problem themselves, as opposed to being skipped for it."""
        links = self._links.get(problem.id, {})
        return sorted(name for name, is_skipped in links.items() if not is_skipped)

    def tables_linked_to(self, problem: Problem) -> list[str]:
        """The tables that have the problem, and those that a run skipped because of it."""
        return sorted(self._links.get(problem.id, {}))

    def jobs_linked_to(self, problem: Problem) -> set[str]:
        """The jobs that build the tables linked to the problem."""
        jobs_of = self.lineage.jobs_of_table
        return {job for table in self.tables_linked_to(problem) for job in jobs_of[table]}

    def held_up_by(self, problem: Problem) -> set[str]:
        """The tables linked to the problem, and every table that is built from them."""
        return self._held_up[problem.id]

    def _own_failure(self, job: str) -> list[Problem]:
        return [p for p in self.problems if p.kind is ProblemKind.JOB_FAILED and p.subject == job]

    @cached_property
    def _through(self) -> dict[str, datetime | None]:
        """Each table's data-through. Far quicker to read than `states`, for pages that refresh."""
        return table_state.all_through(self._session)

    @cached_property
    def _links(self) -> dict[int, dict[str, bool]]:
        """For each problem: its tables, each with whether it was skipped."""
        found: dict[int, dict[str, bool]] = defaultdict(dict)
        for link in problems.links(self._session) if self.problems else ():
            if link.name in self.lineage.step_of:
                found[link.problem_id][link.name] = link.is_skipped
        return found

    @cached_property
    def _held_up(self) -> dict[int, set[str]]:
        found = {}
        for problem in self.problems:
            own = self._links.get(problem.id, {})
            # Waiting packages affect only their own step, since no table is built from them.
            spreads = problem.kind is not ProblemKind.WAITING
            found[problem.id] = self.lineage.downstream(own) if spreads else set(own)
        return found

    @cached_property
    def _troubled(self) -> dict[str, TableStatus]:
        """The status of each table that some problem holds up."""
        found: dict[str, list[TableStatus]] = defaultdict(list)
        for problem in self.problems:
            own = _STATUS_OF_KIND.get(problem.kind, TableStatus.BLOCKED)
            inherited = TableStatus.BLOCKED if own.is_broken else own
            hit = set(self.tables_hit_by(problem))
            for table in self.held_up_by(problem):
                if table in hit:
                    found[table].append(own)
                elif inherited.is_broken or table in self._through:
                    found[table].append(inherited)
        return {table: worst(statuses) for table, statuses in found.items()}
