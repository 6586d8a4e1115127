"""How steps depend on each other, once patterns are matched and their SQL is read."""

from collections.abc import Callable, Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from core.model.sql_tables import TablesRead, tables_read
from core.model.steps import CommandStep, DbtStep, PublishStep, SelectStep, SqlStep, Step

_NOTHING = TablesRead((), True)


def is_pattern(name: str) -> bool:
    return any(sign in name for sign in "*?[")


def matching(names: Iterable[str], known: Collection[str]) -> tuple[str, ...]:
    """The known names that these names and patterns, such as `ods_*`, stand for."""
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
    """The tables behind each view that a step defines, and the steps that fill each other table."""
    behind: dict[str, list[str]] = {}
    fillers: dict[str, list[str]] = {}
    for name, read in reads.items():
        for view, tables in read.views.items():
            behind.setdefault(view, []).extend(tables)
        for table in read.filled:
            if table not in named_after_steps:
                fillers.setdefault(table, []).append(name)
    return behind, fillers


def _is_untraced(table: str, made: Iterable[Collection[str]]) -> bool:
    """Whether no step is seen to make it, and it is neither a file nor a system's own table."""
    is_foreign = table.startswith(("_bynine_", "pg_")) or "." in table
    return not is_foreign and not any(table in names for names in made)


def _hides_its_output(step: Step, read: TablesRead) -> bool:
    """A program, or SQL that is beyond the parser or only calls a function, may fill any table."""
    if isinstance(step, SqlStep):
        return not (read.is_exact and (read.filled or read.views or read.names))
    return isinstance(step, CommandStep | DbtStep)


class StepGraph:
    """`needs` are what a job runs with a step. `inputs` add the other tables that its SQL reads."""

    def __init__(self, steps: Mapping[str, Step], parsed: Mapping[str, TablesRead]) -> None:
        self._steps = steps
        self._rank = {name: step.layer.rank for name, step in steps.items()}
        # The step that fills each table.
        self.makers = {name: name for name in steps} | {
            history: name
            for name, step in steps.items()
            if isinstance(step, SelectStep) and (history := step.history_of(name))
        }
        self.published = {
            name: self._to_publish(step)
            for name, step in steps.items()
            if isinstance(step, PublishStep)
        }
        tables = {table.lower(): name for table, name in self.makers.items()}
        matches = {given: matching(given, steps) for given in {s.needs for s in steps.values()}}
        listed = {name: self._listed(name, matches[step.needs]) for name, step in steps.items()}
        self.inputs: dict[str, tuple[str, ...]] = {}
        self.all_inputs_known: set[str] = set()
        untraced = []
        reads = {
            name: parsed.get(step.query) or tables_read(step.query) if step.query else _NOTHING
            for name, step in steps.items()
        }
        behind, fillers = _made_by_sql(reads, tables)
        for name, step in steps.items():
            read = reads[name]
            names = sorted(reachable(read.names, behind))
            built = [tables[table] for table in names if tables.get(table, name) != name]
            others = (table for table in names if table not in read.filled)
            built += (filler for table in others for filler in fillers.get(table, ()))
            self.inputs[name] = tuple(dict.fromkeys([*listed[name], *built]))
            # A table that no step bears the name of may be a view of one, or any step's output.
            if step.shows_its_inputs and read.is_exact and tables.keys() >= set(read.names):
                self.all_inputs_known.add(name)
            made = (tables, behind, fillers)
            if not read.is_exact or any(_is_untraced(table, made) for table in names):
                untraced.append(name)
        self.cycle = self._break_cycles(listed)
        self.needs = {
            name: listed[name] if step.needs else self._not_later(self.inputs[name], name)
            for name, step in steps.items()
        }
        # The inputs that bynine can see, without those that it can only presume.
        self.traced = dict(self.inputs)
        opaque = [name for name, step in steps.items() if _hides_its_output(step, reads[name])]
        if not self.cycle:
            self._presume_inputs(untraced, opaque, listed)

    @cached_property
    def steps(self) -> dict[str, Step]:
        """Each with its `needs` spelt out."""
        return {n: s.model_copy(update={"needs": self.needs[n]}) for n, s in self._steps.items()}

    @cached_property
    def change_readers(self) -> dict[str, list[str]]:
        """For each table, the steps through which its changed rows reach a step with a window."""
        derived = {n: self.inputs[n] for n, s in self._steps.items() if not s.reports_data_through}
        windowed = (name for name, step in self._steps.items() if step.takes_window)
        found: dict[str, list[str]] = {}
        for reader in reachable(windowed, derived):
            for table in derived.get(reader, ()):
                found.setdefault(table, []).append(reader)
        return found

    def downstream(self, names: Iterable[str], among: Collection[str]) -> set[str]:
        """These, and the steps that build on them. A step with no inputs may build on any layer."""
        return self._affected(names, among, lambda name: not self.traced[name])

    def blocked_by(self, failed: Iterable[str], among: Collection[str]) -> set[str]:
        """These, and the steps that read them or cannot be shown not to."""
        return self._affected(failed, among, lambda _: True)

    def _affected(
        self, names: Iterable[str], among: Collection[str], is_suspect: Callable[[str], bool]
    ) -> set[str]:
        found = set(names)
        if not found:
            return found
        first = min(self._rank.get(name, 0) for name in found)
        for name in self._order:
            if name in among:
                is_opaque = name not in self.all_inputs_known and is_suspect(name)
                if (is_opaque and self._rank[name] > first) or found.intersection(
                    self._not_later(self.inputs[name], name)
                ):
                    found.add(name)
        return found

    @cached_property
    def _order(self) -> list[str]:
        return list(TopologicalSorter(self.inputs).static_order())

    def _presume_inputs(
        self, readers: Iterable[str], opaque: list[str], listed: Mapping[str, tuple[str, ...]]
    ) -> None:
        """A table that cannot be traced may be filled by any step whose output is not known.

        Those steps count towards its reader's data-through, but a job does not run them for it.
        """
        upstream = {name: reachable([name], self.inputs) for name in opaque}
        for reader in readers:
            if not upstream.keys().isdisjoint(listed[reader]):
                continue  # its `needs` say which
            candidates = self._not_later(opaque, reader)
            presumed = [name for name in candidates if reader not in upstream[name]]
            self.inputs[reader] = tuple(dict.fromkeys([*self.inputs[reader], *presumed]))
            for built_from in upstream.values():
                if reader in built_from:
                    built_from.update(*(upstream[name] for name in presumed))

    def _listed(self, name: str, matches: Iterable[str]) -> tuple[str, ...]:
        """A pattern leaves out the step itself and later layers."""
        given, rank = self._steps[name].needs, self._rank[name]
        needed = (n for n in matches if n in given or (n != name and self._rank[n] <= rank))
        published = (self.makers[table] for table in self.published.get(name, ()))
        return tuple(dict.fromkeys([*needed, *published]))

    def _to_publish(self, step: PublishStep) -> tuple[str, ...]:
        return tuple(
            table
            for table in matching(step.publish, self.makers)
            if not isinstance(self._steps[self.makers[table]], PublishStep)
            and self._rank[self.makers[table]] <= step.layer.rank
        )

    def _not_later(self, names: Iterable[str], than: str) -> tuple[str, ...]:
        return tuple(name for name in names if self._rank[name] <= self._rank[than])

    def _break_cycles(self, listed: Mapping[str, tuple[str, ...]]) -> list[str]:
        """A query that reads what is built from it sees the last run's table, which is no input.

        Returns a cycle that `needs` alone make, if there is one.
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
