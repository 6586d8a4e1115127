"""Which tables there are, which feed which, and which jobs build them.

Every step counts as a table of its own name, even one that makes packages or runs a program.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache
from graphlib import TopologicalSorter

from core.model.definitions import Definitions
from core.model.graph import reachable


class Lineage:
    def __init__(self, definitions: Definitions) -> None:
        self._definitions = definitions
        # The step that builds each table, and the tables that each one reads directly.
        self.step_of: dict[str, str] = {name: name for name in definitions.steps}
        self.inputs: dict[str, tuple[str, ...]] = dict(definitions.graph.inputs)

    @cached_property
    def in_order(self) -> list[str]:
        """Every table, each after its inputs."""
        return list(TopologicalSorter(self.inputs).static_order())

    @cached_property
    def readers(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {name: [] for name in self.step_of}
        for name, inputs in self.inputs.items():
            for each in inputs:
                found[each].append(name)
        return found

    @cached_property
    def tables_of_job(self) -> dict[str, list[str]]:
        """The tables that each job builds."""
        definitions, by_step = self._definitions, defaultdict(list)
        for table, step in self.step_of.items():
            by_step[step].append(table)
        return {
            name: [table for step in definitions.steps_for(job.targets) for table in by_step[step]]
            for name, job in definitions.jobs.items()
        }

    @cached_property
    def jobs_of_table(self) -> dict[str, list[str]]:
        """The jobs that build each table."""
        found: dict[str, list[str]] = {name: [] for name in self.step_of}
        for job, tables in self.tables_of_job.items():
            for table in tables:
                found[table].append(job)
        return found

    def upstream(self, tables: Iterable[str]) -> set[str]:
        """These tables, and all that they are built from."""
        return reachable(tables, self.inputs)

    def downstream(self, tables: Iterable[str]) -> set[str]:
        """These tables, and all that are built from them."""
        return reachable(tables, self.readers)


@lru_cache(maxsize=4)
def lineage_of(definitions: Definitions) -> Lineage:
    return Lineage(definitions)
