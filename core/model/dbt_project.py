"""What a dbt step builds, as bynine has read it from the project's manifest."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from core.model.fields import Frozen

Relation = tuple[str, str]  # a schema, and a table or view in it


def qualified(relation: Relation) -> str:
    return ".".join(relation).lower()


class Model(Frozen):
    """A model, seed or snapshot that the step selects. Ephemeral models make no table."""

    id: str  # dbt's unique id
    relation: Relation
    materialized: str
    selector: str  # chooses this model and no other on dbt's command line
    checksum: str  # changes with its SQL or settings, and with the project's macros or variables
    parents: tuple[Relation, ...] = ()  # the step's other models that it reads
    sources: tuple[Relation, ...] = ()  # its sources, and the tables that the step does not select
    views: tuple[Relation, ...] = ()  # unselected views through which it reads sources
    tests: tuple[str, ...] = ()  # their unique ids
    source_tests: tuple[str, ...] = ()  # selectors for the selected tests of its sources
    exposures: tuple[str, ...] = ()
    uses_window: bool = False  # its SQL may leave out rows from `BYNINE_END` on
    is_microbatch: bool = False


class Project(Frozen):
    fingerprint: str  # a hash of the files and settings that the project was read from
    models: tuple[Model, ...] = ()  # each after its parents


def _table_names(projects: Mapping[str, Project], taken: Collection[str]) -> dict[str, str]:
    """Map each model's qualified name to its table name in bynine.

    The name includes the schema only where the bare name is ambiguous. `taken` has the names of the
    steps' own tables, in lower case.
    """
    relations = {qualified(m.relation): m.relation for p in projects.values() for m in p.models}
    uses = Counter(name.lower() for _, name in relations.values())
    return {
        full: full if name.lower() in taken or uses[name.lower()] > 1 else name
        for full, (_, name) in relations.items()
    }


class DbtModels:
    """The models of every dbt step whose project has been read, by their tables' names."""

    def __init__(
        self, projects: Mapping[str, Project], taken: Collection[str], rank: Mapping[str, int]
    ) -> None:
        self._tables = _table_names(projects, taken)
        self.of_step = {
            step: {self._tables[qualified(model.relation)]: model for model in project.models}
            for step, project in sorted(projects.items(), key=lambda each: rank[each[0]])
            if project.models
        }
        self.builder: dict[str, str] = {}  # the step that a model's readers wait for
        self.names: dict[str, list[str]] = {}  # the tables that a bare name in a query may mean
        self.views: set[str] = set()  # qualified names
        for step, models in self.of_step.items():
            for table, model in models.items():
                if self.builder.setdefault(table, step) == step:
                    self.names.setdefault(model.relation[1].lower(), []).append(table)
                if model.materialized in ("view", "materialized_view"):
                    self.views.add(qualified(model.relation))
        self._taken = taken

    def read_by_model(self, model: Model) -> tuple[list[str], list[str]]:
        """Return the models that this model reads, and the bare names of its other tables."""
        read = map(qualified, (*model.parents, *model.sources, *model.views))
        others = (
            each
            for each in model.sources
            if qualified(each) not in self._tables or each[1].lower() in self._taken
        )
        models = [self._tables[each] for each in read if each in self._tables]
        return models, [name.lower() for _, name in others]

    def read_by_query(self, names: Iterable[str], query: str) -> list[str]:
        """The models among the bare names that a query reads."""
        text = query.lower().replace('"', "") if self.names else ""
        found = []
        for name in names:
            tables = self.names.get(name, [])
            spelt_out = [table for table in tables if table in text]
            # An unqualified name that a model and a step's table share means the step's table.
            found += spelt_out if spelt_out or name in self._taken else tables
        return found
