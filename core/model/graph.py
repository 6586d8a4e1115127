"""How steps depend on each other, once patterns are matched and their SQL is read."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from core.model.dbt_project import DbtModels, Project
from core.model.sql_tables import TablesRead, tables_read
from core.model.steps import CommandStep, DbtStep, PublishStep, SelectStep, SqlStep, Step

_NOTHING = TablesRead((), True)


def is_pattern(name: str) -> bool:
    return any(sign in name for sign in "*?[")


def matching(names: Iterable[str], known: Collection[str]) -> tuple[str, ...]:
    """Expand names and patterns, such as `ods_*`, into the known names that they match."""
    found: list[str] = []
    for name in names:
        if is_pattern(name):
            found += (each for each in known if fnmatchcase(each.lower(), name.lower()))
        elif name in known:
            found.append(name)
    return tuple(dict.fromkeys(found))


def reachable(starts: Iterable[str], edges: Mapping[str, Iterable[str]]) -> set[str]:
    found, waiting = set(), list(starts)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting.extend(edges.get(name, ()))
    return found


def _made_by_sql(
    reads: Mapping[str, TablesRead], named_after_steps: Collection[str]
) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Find what the steps' SQL creates besides the steps' own tables.

    Returns the tables that each view reads, and the steps that write to each other table.
    """
    view_tables: dict[str, list[str]] = {}
    fillers: dict[str, list[str]] = {}
    for name, read in reads.items():
        for view, tables in read.views.items():
            view_tables.setdefault(view, []).extend(tables)
        for table in read.filled:
            if table not in named_after_steps:
                fillers.setdefault(table, []).append(name)
    return view_tables, fillers


def _is_untraced(table: str, made: Iterable[Collection[str]]) -> bool:
    """Whether no step is known to make the table, and it is not a file or a system table."""
    is_foreign = table.startswith(("_bynine_", "pg_")) or "." in table
    return not is_foreign and not any(table in names for names in made)


def _has_unknown_output(step: Step, read: TablesRead) -> bool:
    """Whether the step may write to tables that we cannot see.

    That is true of a program, of SQL that the parser cannot follow, and of SQL that only calls a
    function.
    """
    if isinstance(step, SqlStep):
        return not (read.is_exact and (read.filled or read.views or read.names))
    return isinstance(step, CommandStep | DbtStep)


class StepGraph:
    """The dependencies between steps, as four maps.

    - `needs`: the steps that a job runs before a step.
    - `traced`: those, and the steps whose tables its SQL is seen to read.
    - `inputs`: those, and the steps that may fill a table that could not be traced.
    - `table_inputs`: like `inputs`, but with each dbt model as a node of its own.
    """

    def __init__(
        self,
        steps: Mapping[str, Step],
        parsed: Mapping[str, TablesRead],
        projects: Mapping[str, Project],
    ) -> None:
        self._steps = steps
        self._rank = {name: step.layer.rank for name, step in steps.items()}
        # The step that fills each table.
        self.step_of_table = {name: name for name in steps} | {
            history: name
            for name, step in steps.items()
            if isinstance(step, SelectStep) and (history := step.history_of(name))
        }
        self.published = {
            name: self._to_publish(step)
            for name, step in steps.items()
            if isinstance(step, PublishStep)
        }
        tables = {table.lower(): name for table, name in self.step_of_table.items()}
        self._dbt = DbtModels(projects, tables, self._rank)
        self.models_of, self.dbt_views = self._dbt.of_step, self._dbt.views
        matches = {given: matching(given, steps) for given in {s.needs for s in steps.values()}}
        listed = {name: self._listed(name, matches[step.needs]) for name, step in steps.items()}
        self.inputs: dict[str, tuple[str, ...]] = {}
        self.all_inputs_known: set[str] = set()
        untraced = []
        reads = {
            name: parsed.get(step.query) or tables_read(step.query) if step.query else _NOTHING
            for name, step in steps.items()
        }
        view_tables, fillers = _made_by_sql(reads, tables)
        made = (tables, view_tables, fillers)

        def steps_that_fill(names: Collection[str], reader: str) -> list[str]:
            built = [tables[table] for table in names if tables.get(table, reader) != reader]
            others = (table for table in names if table not in reads[reader].filled)
            return [*built, *(filler for table in others for filler in fillers.get(table, ()))]

        # The tables that each step reads, and those that each model of a dbt step reads.
        self._read: dict[str, list[str]] = {}
        self._read_by_models: dict[str, dict[str, list[str]]] = {}
        self._untraced_models: set[str] = set()
        for name, step in steps.items():
            if name in self.models_of:
                by_model = self._read_by_models[name] = {}
                for table, model in self.models_of[name].items():
                    models, sources = self._dbt.read_by_model(model)
                    # Ignore the step's own models that come later. A dbt source may name one, even
                    # a model that is built from this one.
                    models = [m for m in models if m in by_model or m not in self.models_of[name]]
                    names = sorted(reachable(sources, view_tables))
                    by_model[table] = [*models, *steps_that_fill(names, name)]
                    if any(_is_untraced(each, made) for each in names):
                        self._untraced_models.add(table)
                self._read[name] = [each for found in by_model.values() for each in found]
                if not self._untraced_models.isdisjoint(by_model):
                    untraced.append(name)
            else:
                read = reads[name]
                names = sorted(reachable(read.names, view_tables))
                models = self._dbt.read_by_query(names, step.query or "")
                self._read[name] = [*steps_that_fill(names, name), *models]
                # A table that is not named after a step or a model may be a view, or the output of
                # any step.
                is_named = all(each in tables or each in self._dbt.names for each in read.names)
                if step.shows_its_inputs and read.is_exact and is_named:
                    self.all_inputs_known.add(name)
                if not read.is_exact or any(
                    _is_untraced(n, (*made, self._dbt.names)) for n in names
                ):
                    untraced.append(name)
            own = self.models_of.get(name, ())
            built = (self._dbt.builder.get(t, t) for t in self._read[name] if t not in own)
            self.inputs[name] = tuple(dict.fromkeys([*listed[name], *built]))
        self.cycle = self._break_cycles(listed)
        self.needs = {
            name: listed[name] if step.needs else self._not_later(self.inputs[name], name)
            for name, step in steps.items()
        }
        # Keep the inputs that were seen, before the presumed ones are added.
        self.traced = dict(self.inputs)
        opaque = [
            name
            for name, step in steps.items()
            if _has_unknown_output(step, reads[name]) and name not in self.models_of
        ]
        if not self.cycle:
            self._presume_inputs(untraced, opaque, listed)

    @cached_property
    def steps(self) -> dict[str, Step]:
        """The steps, each with its `needs` expanded to step names."""
        return {n: s.model_copy(update={"needs": self.needs[n]}) for n, s in self._steps.items()}

    @cached_property
    def change_readers(self) -> dict[str, list[str]]:
        """For each table, the steps that read it and must be told which of its rows changed.

        Those are the steps that take a window, and the derived steps upstream of them.
        """
        derived = {n: self.inputs[n] for n, s in self._steps.items() if not s.reports_data_through}
        windowed = (name for name, step in self._steps.items() if step.takes_window)
        found: dict[str, list[str]] = {}
        for reader in reachable(windowed, derived):
            for table in derived.get(reader, ()):
                found.setdefault(table, []).append(reader)
        return found

    @cached_property
    def step_of_model(self) -> dict[str, str]:
        """The step that owns each dbt model. If several select it, the first to run owns it."""
        in_order = list(self._steps) if self.cycle or not self.models_of else self._order
        return {
            table: name for name in reversed(in_order) for table in self.models_of.get(name, ())
        }

    @cached_property
    def shared_models(self) -> dict[str, list[str]]:
        """For each dbt step, its models that another step selects too. It must lock those."""
        uses = Counter(table for models in self.models_of.values() for table in models)
        return {name: [t for t in models if uses[t] > 1] for name, models in self.models_of.items()}

    @cached_property
    def table_inputs(self) -> dict[str, tuple[str, ...]]:
        """For each step and dbt model, the tables from which its data-through is derived."""
        found = {name: self._as_tables(name, self._read[name]) for name in self._steps}
        for name, by_model in self._read_by_models.items():
            unread = [each for each in found[name] if each not in self._read[name]]
            # A step that is needed but is no model's source may affect any of the models.
            needed = [each for each in unread if each in self.traced[name]]
            for table, read in by_model.items():
                if self.step_of_model[table] == name:
                    inputs = [each for each in read if each in by_model or each in found[name]]
                    if self.models_of[name][table].materialized != "seed":
                        inputs += unread if table in self._untraced_models else needed
                    found[table] = tuple(dict.fromkeys(inputs))
        return found

    def _as_tables(self, name: str, read: Collection[str]) -> tuple[str, ...]:
        """The step's inputs, with each dbt step replaced by those of its models that are read."""
        if not self.models_of:
            return self.inputs[name]
        found: list[str] = []
        for each in self.inputs[name]:
            models = self.models_of.get(each, {}).keys() - self.models_of.get(name, {}).keys()
            found += [table for table in read if table in models] or [each]
        return tuple(dict.fromkeys(found))

    def downstream(self, names: Iterable[str], among: Collection[str]) -> set[str]:
        """Return these steps, and those of `among` that are built from them.

        A step whose inputs are unknown is assumed to read every earlier layer.
        """
        found = set(names)
        first = min((self._rank.get(name, 0) for name in found), default=0)
        for name in self._order if found else ():
            if name in among:
                is_opaque = name not in self.all_inputs_known and not self.traced[name]
                inputs = self._not_later(self.inputs[name], name)
                if (is_opaque and self._rank[name] > first) or found.intersection(inputs):
                    found.add(name)
        return found

    def blocked_by(self, failed: Iterable[str], among: Collection[str]) -> set[str]:
        """Return the failed steps and models, and those that read them or might read them.

        A dbt step is blocked only if all of its models are. A failed dbt step stands for all of its
        models, unless `failed` also names some of them.
        """
        found = set(failed)
        if not found:
            return found
        for name in found & self.models_of.keys():
            if found.isdisjoint(self.models_of[name]):
                found.update(self.models_of[name])
        step_of = self.step_of_model
        first = min(self._rank.get(step_of.get(name, name), 0) for name in found)
        incomplete = {step_of[table] for table in found if table in step_of}

        def is_blocked(table: str, rank: int, *, is_opaque: bool) -> bool:
            return (is_opaque and rank > first) or any(
                (each in found or each in incomplete)
                and self._rank[step_of.get(each, each)] <= rank
                for each in self.table_inputs[table]
            )

        for name in (each for each in self._order if each in among):
            rank, models = self._rank[name], self.models_of.get(name, {})
            for table in models:
                if is_blocked(table, rank, is_opaque=table in self._untraced_models):
                    found.add(table)
                    incomplete.add(name)
            if models:
                if found.issuperset(models):
                    found.add(name)
            elif is_blocked(name, rank, is_opaque=name not in self.all_inputs_known):
                found.add(name)
        return found

    @cached_property
    def _order(self) -> list[str]:
        return list(TopologicalSorter(self.inputs).static_order())

    def _presume_inputs(
        self, readers: Iterable[str], opaque: list[str], listed: Mapping[str, tuple[str, ...]]
    ) -> None:
        """Add presumed inputs to the steps that read a table which could not be traced.

        Any step with unknown output may have filled that table. Such steps count towards the
        reader's data-through, but a job does not run them for the reader.
        """
        upstream = {name: reachable([name], self.inputs) for name in opaque}
        for reader in readers:
            if not upstream.keys().isdisjoint(listed[reader]):
                continue  # the reader's `needs` already name the step that fills it
            candidates = self._not_later(opaque, reader)
            presumed = [name for name in candidates if reader not in upstream[name]]
            self.inputs[reader] = tuple(dict.fromkeys([*self.inputs[reader], *presumed]))
            for built_from in upstream.values():
                if reader in built_from:
                    built_from.update(*(upstream[name] for name in presumed))

    def _listed(self, name: str, matches: Iterable[str]) -> tuple[str, ...]:
        """Return the steps that this step's `needs` and `publish` name.

        A pattern never matches the step itself, nor a step in a later layer.
        """
        given, rank = self._steps[name].needs, self._rank[name]
        needed = (n for n in matches if n in given or (n != name and self._rank[n] <= rank))
        published = (self.step_of_table[table] for table in self.published.get(name, ()))
        return tuple(dict.fromkeys([*needed, *published]))

    def _to_publish(self, step: PublishStep) -> tuple[str, ...]:
        return tuple(
            table
            for table in matching(step.publish, self.step_of_table)
            if not isinstance(self._steps[self.step_of_table[table]], PublishStep)
            and self._rank[self.step_of_table[table]] <= step.layer.rank
        )

    def _not_later(self, names: Iterable[str], than: str) -> tuple[str, ...]:
        return tuple(name for name in names if self._rank[name] <= self._rank[than])

    def _break_cycles(self, listed: Mapping[str, tuple[str, ...]]) -> list[str]:
        """Remove the inputs, found in SQL, that would make a cycle.

        A query that reads a table built from its own output sees the previous run's rows, so that
        table is not an input. Returns a cycle that `needs` alone make, or an empty list.
        """
        place = {name: (self._rank[name], number) for number, name in enumerate(self._steps)}
        while True:
            try:
                TopologicalSorter(self.inputs).prepare()
                return []
            except CycleError as error:
                cycle: list[str] = error.args[1][::-1]
            read = [(step, table) for step, table in pairwise(cycle) if table not in listed[step]]
            if not read:
                return cycle
            step, table = min(
                read, key=lambda edge: (place[edge[0]] > place[edge[1]], place[edge[0]])
            )
            self.inputs[step] = tuple(each for each in self.inputs[step] if each != table)
