"""Which of a job's steps are behind, and whether trying them again can help."""

from collections.abc import Collection, Sequence
from datetime import datetime
from functools import cached_property

from sqlmodel import Session

from core.freshness.data_through import oldest
from core.model.definitions import Definitions
from core.model.problems import STEP_FAILURES, ProblemKind
from core.model.steps import ExtractStep, FilesStep
from core.monitoring.health import Health
from core.monitoring.recovery.owed import Owed
from core.store import problems, table_state
from core.store.problems import Problem

# Problems of these kinds leave a table unbuilt. The other kinds only hold its data-through back.
_UNBUILT = (*STEP_FAILURES, ProblemKind.NOT_REBUILT, ProblemKind.LOST)


class Behind:
    """Compares one job's tables with what is owed, using their states and the open problems.

    `under_way` names the steps that a run has yet to finish. They need no recovery so far.
    """

    def __init__(
        self,
        health: Health,
        definitions: Definitions,
        job: str,
        owed: Sequence[Owed],
        under_way: Collection[str] = (),
    ) -> None:
        self._health, self._definitions, self._graph = health, definitions, definitions.graph
        self._owed, self._under_way = owed, set(under_way)
        targets = definitions.jobs[job].targets
        self._own = set(definitions.steps_for(targets))
        # The job's own steps, and those of other jobs whose tables it reads.
        self._all = set(definitions.steps_for(targets, with_inputs=True))

    @cached_property
    def steps(self) -> set[str]:
        """The steps for the next recovery run. It is empty if other jobs must go first."""
        first = {name for name in self._to_try if not self._can_wait(name)} | self._to_rebuild
        return self._graph.downstream(first & self._own, self._own) - self._needs_person

    @cached_property
    def remaining(self) -> set[str]:
        """Every step that is behind: `steps`, other jobs' steps, and all that build on them."""
        first = self._to_try | self._to_rebuild
        return self._graph.downstream(first, self._all) - self._needs_person

    @cached_property
    def is_enough(self) -> bool:
        """Whether recovery can bring all that is owed without a person's help."""
        if not self.remaining or self._needs_person:
            return False
        return all(name in self._to_try for name in self._short_sources)

    @cached_property
    def causes(self) -> list[Problem]:
        """The open transient problems that recovery is waiting on, most urgent first."""
        ids = {each.id for name in self.remaining for each in self._problems_by_step.get(name, ())}
        return [each for each in self._health.problems if each.id in ids and each.can_pass]

    @cached_property
    def _problems_by_step(self) -> dict[str, list[Problem]]:
        """Each step's own problems, except waiting packages, which have their own retries."""
        found: dict[str, list[Problem]] = {}
        for problem in self._health.problems:
            if problem.kind is not ProblemKind.WAITING:
                for table in self._health.tables_hit_by(problem):
                    found.setdefault(self._health.lineage.step_of[table], []).append(problem)
        return found

    @cached_property
    def _unbuilt(self) -> set[str]:
        """The steps that failed, or that a run left out because of a failure."""
        causes = (each for each in self._health.problems if each.kind in _UNBUILT)
        tables = {table for each in causes for table in self._health.tables_linked_to(each)}
        tables -= self._needs_person | self._partly_needs_person
        models_of = self._graph.models_of
        builders = (name for name in models_of if not tables.isdisjoint(models_of[name]))
        return self._all.intersection([*tables, *builders])

    @cached_property
    def _partly_needs_person(self) -> set[str]:
        """The dbt steps with a model that needs a person. Their other models may still recover."""
        models_of = self._graph.models_of
        return {name for name in models_of if not self._needs_person.isdisjoint(models_of[name])}

    @cached_property
    def _needs_person(self) -> set[str]:
        """The steps and dbt models whose failure needs a person, and all that they block."""
        step_of = self._health.lineage.step_of
        failed = (
            table
            for problem in self._health.problems
            if problem.kind in _UNBUILT and not problem.can_pass
            for table in self._health.tables_hit_by(problem)
            if step_of[table] in self._all
        )
        return self._graph.blocked_by(failed, self._all)

    @cached_property
    def _short_sources(self) -> set[str]:
        """The extracts and file loads whose own data does not reach what is owed."""
        newest, found = max(each.through for each in self._owed), set()
        # If no site waits for the job, nothing says how new its data must be, so only a step with a
        # problem counts as behind.
        has_site = any(each.deadline for each in self._owed)
        for name in (
            self._all if has_site else self._all & self._problems_by_step.keys()
        ) - self._under_way:
            state = self._health.states.get(name)
            if self._definitions.steps[name].reports_data_through and (
                state is None or state.data_through is None or state.data_through < newest
            ):
                found.add(name)
        return found

    @cached_property
    def _to_try(self) -> set[str]:
        """The steps to run again, in case their obstacle has cleared."""
        sources = {name for name in self._short_sources if self._may_bring_more(name)}
        return (sources | self._unbuilt) - self._under_way - self._needs_person

    @cached_property
    def _to_rebuild(self) -> set[str]:
        """The steps whose inputs have caught up since they were built, as through another job."""
        through = {name: state.data_through for name, state in self._health.states.items()}
        return {
            name
            for name in self._all - self._under_way - self._needs_person - self._partly_needs_person
            if not self._definitions.steps[name].reports_data_through
            and _would_serve(
                self._owed,
                through.get(name),
                [through.get(n) for n in self._graph.table_inputs[name]],
            )
        }

    def _can_wait(self, name: str) -> bool:
        """Whether a package step can sit a try out, because a table step has the same problem.

        Each try of a package step sends every tenant a package, even if the source has nothing new.
        The table step's tries show just as well when the source has recovered.
        """
        if name in self._unbuilt or not self._makes_packages(name):
            return False
        own = {problem.id for problem in self._problems_by_step.get(name, ())}
        watchers = (each for each in self._to_try & self._own if not self._makes_packages(each))
        return any(
            problem.id in own
            for each in watchers
            for problem in self._problems_by_step.get(each, ())
        )

    def _makes_packages(self, name: str) -> bool:
        step = self._definitions.steps[name]
        return isinstance(step, ExtractStep) and step.format is not None

    def _may_bring_more(self, name: str) -> bool:
        step, own_problems = self._definitions.steps[name], self._problems_by_step.get(name, [])
        if own_problems:
            return all(problem.can_pass for problem in own_problems)
        if name not in self._own:
            return False  # another job loads it, and nothing says that it is about to
        if isinstance(step, FilesStep):
            return step.wait is None  # a step that waits, and did not fail, already has its file
        # A last-N-days window ends at GMT midnight, so running it again brings nothing newer.
        return isinstance(step, ExtractStep) and step.last_days is None


def has_nothing_new(
    session: Session, definitions: Definitions, job: str, name: str, owed: Sequence[Owed]
) -> bool:
    """Whether a recovery run can skip a ready step, because it would bring nothing that is owed."""
    step = definitions.steps[name]
    if step.reports_data_through or is_unbuilt(session, name):
        return False
    inputs = definitions.graph.table_inputs[name]
    (own,) = table_state.tables_through(session, [name])
    # It may read anything in the earlier layers, and its own data-through is only its start time.
    if not inputs:
        of_job = definitions.steps_for(definitions.jobs[job].targets)
        inputs = tuple(n for n in of_job if definitions.steps[n].layer.rank < step.layer.rank)
        own = None
    return not _would_serve(owed, own, table_state.tables_through(session, inputs))


def is_unbuilt(session: Session, name: str) -> bool:
    """Whether the step has failed, or a run has left it out because of a failure."""
    return any(kind in _UNBUILT for kind in problems.of_table(session, name).values())


def _would_serve(
    owed: Sequence[Owed], own: datetime | None, inputs: Sequence[datetime | None]
) -> bool:
    """Whether a table built from these inputs would reach something owed that it lacks now."""
    reached = oldest(inputs)
    return reached is not None and any(
        each.through <= reached and (own is None or own < each.through) for each in owed
    )
