"""Everything that the workspace file defines, with lookups that span its sections."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import time
from functools import cached_property
from hashlib import sha256
from typing import Any, TypeVar

from core.errors import InputError, unknown
from core.model.alerts import Channel
from core.model.dbt_project import Project
from core.model.destinations import Destination
from core.model.fields import Frozen
from core.model.graph import StepGraph, matching, reachable
from core.model.jobs import Job
from core.model.plan import PROVISIONAL, Plan, Schedule
from core.model.secrets import Secret
from core.model.settings import Settings, SingleSignOn
from core.model.sites import Site
from core.model.sources import ALL, Connection, Dataset, Slice, WarehouseSettings
from core.model.sql_tables import TablesRead
from core.model.steps import ExtractStep, Step

T = TypeVar("T")
S = TypeVar("S", bound=Step)

# An entry's place in the file: its section, and its name ("" in a section with a single entry).
Place = tuple[str, str]

SECTIONS: dict[str, type[Frozen]] = {
    "plan": Plan,
    "schedules": Schedule,
    "sites": Site,
    "connections": Connection,
    "warehouse": WarehouseSettings,
    "slices": Slice,
    "datasets": Dataset,
    "steps": Step,
    "jobs": Job,
    "alerts": Channel,
    "settings": Settings,
    "sso": SingleSignOn,
}
SINGLE = ("plan", "warehouse", "settings", "sso")


@dataclass(frozen=True, eq=False)
class Definitions:
    """All of a workspace's definitions.

    Instances are immutable and hashed by identity, so they are cheap to use as cache keys.
    """

    plan: Plan = field(default_factory=Plan)
    schedules: Mapping[str, Schedule] = field(default_factory=dict)
    sites: Mapping[str, Site] = field(default_factory=dict)
    connections: Mapping[str, Connection] = field(default_factory=dict)
    warehouse: WarehouseSettings = field(default_factory=WarehouseSettings)
    slices: Mapping[str, Slice] = field(default_factory=dict)
    datasets: Mapping[str, Dataset] = field(default_factory=dict)
    steps: Mapping[str, Step] = field(default_factory=dict)
    jobs: Mapping[str, Job] = field(default_factory=dict)
    alerts: Mapping[str, Channel] = field(default_factory=dict)
    settings: Settings = field(default_factory=Settings)
    sso: SingleSignOn = field(default_factory=SingleSignOn)
    parsed_sql: Mapping[str, TablesRead] = field(default_factory=dict)  # a cache, by query text
    # by step, once they are parsed
    dbt_projects: Mapping[str, Project] = field(default_factory=dict)

    @classmethod
    def of(cls, entries: Mapping[Place, Frozen]) -> "Definitions":
        sections: dict[str, Any] = {}
        for (section, name), entry in entries.items():
            if section in SINGLE:
                sections[section] = entry
            else:
                sections.setdefault(section, {})[name] = entry
        return cls(**sections)

    def entries(self) -> dict[Place, Frozen]:
        """Return every entry in file order, except single sections that have only defaults."""
        found: dict[Place, Frozen] = {}
        for section in SECTIONS:
            value = getattr(self, section)
            if section not in SINGLE:
                found |= {(section, name): entry for name, entry in value.items()}
            elif value.written():
                found[section, ""] = value
        return found

    @property
    def needs_plan(self) -> bool:
        return self.schedules.keys() <= {PROVISIONAL}

    @property
    def delivered_slices(self) -> Mapping[str, Slice]:
        """The slices that packages go to."""
        return self.slices or {ALL: Slice()}

    def destination_of(self, step: str, slice_id: str) -> Destination | None:
        """Where a package step sends this slice's packages."""
        found, own = self.steps.get(step), self.delivered_slices.get(slice_id)
        return (
            own.to or found.to if isinstance(found, ExtractStep) and found.format and own else None
        )

    def check_packable(self, dataset: str) -> None:
        found = self.datasets[dataset]
        if self.slices and not (found.slice_column or found.shared):
            raise InputError(
                f"Dataset '{dataset}' is not sliced, so every slice would get all of its rows. "
                "Give it a slice_column or a parent, or set shared = true if every tenant may "
                "see them."
            )

    def deadline_of(self, site: Site) -> time:
        return self.plan.deadline if site.deadline is None else site.deadline

    def steps_of(self, kind: type[S]) -> dict[str, S]:
        return {name: step for name, step in self.steps.items() if isinstance(step, kind)}

    @cached_property
    def loaded_tables(self) -> dict[str, str]:
        """The warehouse tables that extract steps fill, each with its dataset."""
        return {
            n: step.extract[0] for n, step in self.steps_of(ExtractStep).items() if not step.format
        }

    def loaded_datasets(self, connection: str) -> list[str]:
        """The connection's datasets that a step loads into the warehouse."""
        loaded = dict.fromkeys(self.loaded_tables.values())
        return [name for name in loaded if self.datasets[name].connection == connection]

    @cached_property
    def graph(self) -> StepGraph:
        return StepGraph(self.steps, self.parsed_sql, self.dbt_projects)

    def targets_of(self, job: Job) -> tuple[str, ...]:
        return matching(job.targets, self.steps)

    def is_indicator(self, job: Job) -> bool:
        return not job.external and all(self.steps[t].is_indicator for t in self.targets_of(job))

    def steps_for(self, targets: Iterable[str], *, with_inputs: bool = False) -> list[str]:
        """Return the targets and every step that they need, in layer order.

        With `with_inputs`, also return the steps whose tables they only read.
        """
        edges = self.graph.inputs if with_inputs else self.graph.needs
        found = reachable(matching(targets, self.steps), edges)
        return sorted((n for n in self.steps if n in found), key=lambda n: self.steps[n].layer.rank)

    def step_hash(self, name: str) -> str:
        """Return a hash that changes whenever a definition that affects the step's output does."""
        step = self.steps[name]
        own = step.written() | {"needs": sorted(self.graph.traced[name])}
        parts = [{key: own[key] for key in own.keys() - {"layer", "timeout", "retries"}}]
        if isinstance(step, ExtractStep):
            datasets = [self.datasets[each] for each in step.extract]
            datasets += [each for child in datasets for each in child.ancestors(self.datasets)]
            parts += [each.written() for each in datasets]
        return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]

    def origin_of(self, dataset: str) -> tuple[object, ...] | None:
        """Return the settings that decide which rows and values a dataset gives.

        When they change, what was loaded before no longer counts. Passwords are left out.
        """
        if (found := self.datasets.get(dataset)) is None:
            return None
        connection = self.connections[found.connection]
        rows = (found.table, found.query, found.key, found.cursor, found.slice_column)
        origin = (str(connection.url), connection.zone or "UTC", found.types, *rows)
        # Exclude patterns are not needed here: one that removes a column changes the schema, which
        # makes the next load full anyway.
        excluded = sorted(found.excluded_names)
        hidden = (sorted(found.columns or ()), excluded, sorted(found.mask.items()))
        if any(hidden):
            return (*origin, hidden, *self._slice_origin(found))
        return (*origin, *self._slice_origin(found))

    def _slice_origin(self, child: Dataset) -> Iterator[tuple[object, ...]]:
        """Yield the settings of each ancestor that decide which slice the child's rows are in."""
        for each in child.ancestors(self.datasets):
            sliced_by = (each.slice_column, each.types.get(each.slice_column or ""))
            yield child.parent and child.parent.on, each.table, each.query, each.key, *sliced_by
            child = each

    def scrub(self, text: str) -> str:
        """Mask every secret in the text. Use it on all output from drivers and programs."""
        for secret in self._secrets:
            text = secret.scrub(text)
        return text

    @cached_property
    def _secrets(self) -> list[Secret]:
        return [secret for entry in self.entries().values() for _, secret in secrets_of(entry)]


def secrets_of(entry: Frozen) -> Iterator[tuple[str, Secret]]:
    return ((key, value) for key, value in entry if isinstance(value, Secret))


def known_spelling(kind: str, name: str, known: Collection[str]) -> str:
    """The known name that a user typed, in any letter case. An exact match is preferred."""
    if name in known:
        return name
    for each in known:
        if each.lower() == name.strip().lower():
            return each
    raise unknown(kind, name, known)


def named(kind: str, section: Mapping[str, T], name: str) -> T:
    """Look up a name that a user gave."""
    if name not in section:
        raise unknown(kind, name, section)
    return section[name]
