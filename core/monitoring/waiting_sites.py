"""Which sites wait for each job and table."""

from collections import defaultdict
from collections.abc import Iterable

from core.freshness.promises import serving_jobs
from core.model.lineage import lineage_of
from core.model.problems import ProblemKind
from core.monitoring.freshness import FreshnessReader
from core.planning.site_days import SiteCalendar
from core.store.problems import Problem
from core.timing.zones import local


class WaitingSites:
    """A site waits for the jobs that serve it today, their tables and all that those read."""

    def __init__(self, reader: FreshnessReader) -> None:
        self._reader, definitions = reader, reader.definitions
        self._by_job: dict[str, set[str]] = defaultdict(set)
        jobs_by_calendar: dict[object, tuple[str, ...]] = {}
        for name, site in definitions.sites.items():
            if site.planned:
                continue
            calendar = (SiteCalendar.of(definitions, site), site.jobs)
            if calendar not in jobs_by_calendar:
                promise = reader.plans.promise(
                    site, local(reader.now, site.zone).date(), reader.now
                )
                jobs_by_calendar[calendar] = serving_jobs(definitions, site, promise)
            for job in jobs_by_calendar[calendar]:
                self._by_job[job].add(name)
        lineage = lineage_of(definitions)
        self._jobs_waiting: dict[str, list[str]] = defaultdict(list)
        for job in self._by_job:
            for table in lineage.upstream(lineage.tables_of_job[job]):
                self._jobs_waiting[table].append(job)
        self._known: dict[frozenset[str], list[str]] = {}

    def for_jobs(self, jobs: Iterable[str]) -> list[str]:
        key = frozenset(jobs)
        if key not in self._known:
            self._known[key] = sorted({site for job in key for site in self._by_job.get(job, ())})
        return self._known[key]

    def for_tables(self, tables: Iterable[str]) -> list[str]:
        return self.for_jobs(job for table in tables for job in self._jobs_waiting.get(table, ()))

    def for_problem(self, problem: Problem) -> list[str]:
        if problem.kind is ProblemKind.JOB_FAILED:
            return self.for_jobs([problem.subject])
        if problem.kind is ProblemKind.WAITING:
            tenant = self._reader.definitions.delivered_slices.get(problem.subject)
            return sorted(tenant.sites) if tenant else []
        return self.for_tables(self._reader.health.held_up_by(problem))
