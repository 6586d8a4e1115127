"""Which tables there are, which feed which, and which jobs build them.

Every step counts as a table of its own name, even one that makes packages or runs a program.
Each of a dbt step's models is a table too, and the step's own is built from all of them.
"""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from graphlib import TopologicalSorter

from core.model.dbt_project import Model
from core.model.definitions import Definitions
from core.model.graph import reachable


class Lineage:
    def __init__(self, definitions: Definitions) -> None:
        self._definitions = definitions
        # The step that builds each table, and the tables that each one reads directly.
        self.step_of: dict[str, str] = {name: name for name in definitions.steps}
        graph = definitions.graph
        self.step_of |= graph.step_of_model
        self.inputs: dict[str, tuple[str, ...]] = dict(graph.table_inputs)
        self.models: dict[str, Model] = {}
        for step, models in graph.models_of.items():
            self.models |= models
            read = {each for table in models for each in self.inputs[table]}
            self.inputs[step] = tuple(
                each for each in (*models, *self.inputs[step]) if each not in read
            )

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
        definitions, models_of = self._definitions, self._definitions.graph.models_of
        found = {}
        for name, job in definitions.jobs.items():
            steps = definitions.steps_for(job.targets)
            tables = (table for step in steps for table in (*models_of.get(step, ()), step))
            found[name] = list(dict.fromkeys(tables))
        return found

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
