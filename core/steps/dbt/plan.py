"""Choosing which of a dbt step's models to build, and working out their data-through."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from sqlmodel import Session

from core.freshness.data_through import oldest
from core.model.graph import reachable
from core.model.problems import ProblemKind
from core.steps import window
from core.steps.context import StepContext
from core.store import problems, runs, table_state
from core.store.runs import Run


class Plan:
    """The models that one run of a dbt step builds (`wanted`) or must skip (`blocked`).

    `missing` are the models that were built before, and that the warehouse no longer has.
    """

    def __init__(self, context: StepContext, missing: Collection[str]) -> None:
        self._context, self._graph = context, context.definitions.graph
        self._began, self._missing = context.workspace.now(), missing
        self.models = self._graph.models_of.get(context.name, {})
        self._inputs = self._graph.table_inputs
        self._outside = {
            each for table in (context.name, *self.models) for each in self._inputs[table]
        } - self.models.keys()
        with context.workspace.store.read() as session:
            run = runs.get(session, context.run_id)
            self.states = table_state.of_tables(session, [*self.models, *self._outside])
            # The models to leave out, each with the failed table that is the cause.
            self.blocked = self._blocked(session, run)
            broken = _broken_tables(session)
        self._through = {name: state.data_through for name, state in self.states.items()}
        unblocked = [table for table in self.models if table not in self.blocked]
        self._static = self._without_inputs()
        self.window = self._window(unblocked)
        is_resumed = (run.rerun_of or run.recovers) and not run.parsed_options.start_at
        if context.backfill:
            chosen = context.backfill.tables(context.definitions)
            self.wanted = [table for table in unblocked if table in chosen]
        elif is_resumed and context.name not in broken.failed:
            self.wanted = self._out_of_date(unblocked, broken.unbuilt)
        else:
            self.wanted = unblocked

    def is_built(self, table: str) -> bool:
        return table in self.states and table not in self._missing

    def data_through(self, built: Collection[str]) -> dict[str, datetime | None]:
        """Return each model's data-through, given that the models in `built` have been built."""
        with self._context.workspace.store.read() as session:
            # An input may have been found stale or lost while dbt ran.
            now = table_state.of_tables(session, self._outside)
        through = dict(self._through)
        for name, state in now.items():
            through[name] = oldest([through.get(name), state.data_through])
        for table in self.models:
            if table in built:
                through[table] = self._data_through_if_built(table, through)
        return {table: through.get(table) for table in self.models}

    def step_through(self, through: Mapping[str, datetime | None]) -> datetime | None:
        return oldest([self._began, *(through[t] for t in self.models if t not in self._static)])

    def views_to_restore(self) -> list[str]:
        """Return the views that were not chosen, but must be built again all the same.

        PostgreSQL drops a view when dbt replaces a table that it reads.
        """
        replaced, found = set(self.wanted), []
        for table, model in self.models.items():
            is_kept_view = model.materialized == "view" and table in self.states
            if is_kept_view and table not in replaced and replaced & set(self._inputs[table]):
                replaced.add(table)
                found.append(table)
        return found

    def _blocked(self, session: Session, run: Run) -> dict[str, str]:
        steps = runs.steps_of(session, run.id)
        failed = [table for step in steps if step.status.is_broken for table in step.failed_tables]
        if run.recovers:  # a recovery run never retries a failure that needs a person
            failed += (table for table in _broken_tables(session).failed if table in self.models)
        among = {step.step for step in steps if not step.is_done}
        found: dict[str, str] = {}
        for cause in failed:
            for table in self._graph.blocked_by([cause], among) & self.models.keys():
                found.setdefault(table, cause)
        return found

    def _without_inputs(self) -> set[str]:
        """Return the seeds, and the models made only from seeds and constants.

        These never age, so they do not hold back the data-through of their readers.
        """
        found: set[str] = set()
        for table, model in self.models.items():
            if not model.sources and found.issuperset(self._inputs[table]):
                found.add(table)
        return found

    def _window(self, unblocked: Collection[str]) -> window.StepWindow:
        """Return the step's window, ignoring inputs that only blocked models read."""
        inputs = self._outside
        if self.blocked:
            inputs = inputs & reachable(
                unblocked, {table: self._inputs[table] for table in self.models}
            )
        through = [self._through.get(name) for name in inputs]
        found = window.of_step(replace(self._context, inputs_through=through))
        is_new = any(
            self.models[table].uses_window and not self.is_built(table) for table in unblocked
        )
        return replace(found, start=None) if is_new and not self._context.backfill else found

    def _data_through_if_built(
        self, table: str, through: Mapping[str, datetime | None]
    ) -> datetime | None:
        """Return the data-through that the model would get from inputs with these data-throughs."""
        ages = [through.get(name) for name in self._inputs[table] if name not in self._static]
        if self.models[table].uses_window:
            ages.append(self.window.end)
        return oldest(ages or [self._began])

    def _out_of_date(self, unblocked: Collection[str], unbuilt: Collection[str]) -> list[str]:
        found: dict[str, None] = {}
        # The step's success clears its pending changes, so models with a window must see them now.
        has_changes = self._context.changed_since and not self.blocked
        for table in unblocked:
            model, state = self.models[table], self.states.get(table)
            if (
                state is None
                or state.definition_hash != model.checksum
                or table in unbuilt
                or table in self._missing
                or (model.uses_window and (has_changes or state.data_through != self.window.end))
                or any(name in found or self._is_newer(name, table) for name in self._inputs[table])
            ):
                found[table] = None
        return list(found)

    def _is_newer(self, name: str, model: str) -> bool:
        """Whether this input has been built since the model was."""
        own, other = self.states[model], self.states.get(name)
        if other is None or other.run_id == own.run_id:
            return False
        return other.run_id > own.run_id or other.finished_at > own.started_at


class _BrokenTables(NamedTuple):
    failed: set[str]  # the tables whose own failure is open
    unbuilt: set[str]  # the failed tables, and those that are blocked or lost


def _broken_tables(session: Session) -> _BrokenTables:
    found = problems.open_problems(session)
    breaking = {each.id for each in found if each.kind.breaks_tables}
    return _BrokenTables(
        {each.subject for each in found if each.kind is ProblemKind.FAILED},
        {link.name for link in problems.links(session) if link.problem_id in breaking},
    )
