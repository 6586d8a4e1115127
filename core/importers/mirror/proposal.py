"""Drafting the datasets, steps and job that a mirror adds to the existing definitions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from core.errors import InputError
from core.importers.mirror import choice, names, tenants
from core.importers.mirror.choice import Earlier, Options
from core.model.definitions import Definitions
from core.model.graph import matching
from core.model.jobs import Job
from core.model.sources import Dataset
from core.model.steps import ExtractStep, Layer
from core.model.validation import merged, validated
from core.sources.survey import SourceTable
from core.sources.survey.suggestions import likely_cursor
from core.text import listed


@dataclass(frozen=True)
class Mirrored:
    """A table that the job loads."""

    table: SourceTable
    step: str
    dataset: Dataset
    is_new: bool


@dataclass(frozen=True)
class Draft:
    definitions: Definitions
    tables: list[Mirrored]
    gone: list[str]  # in the job, and no longer in the source
    dropped: list[str]  # taken out of the job
    left_out: list[str]


def draft(
    known: Definitions,
    connection: str,
    tables: Mapping[str, SourceTable],
    options: Options,
    earlier: Earlier,
    is_in_warehouse: Callable[[str], bool],
) -> Draft:
    sources, steps = _loads(known, connection, tables)
    choice.check_names(tables, options, sources.keys() - tables.keys())
    if not sources:  # with no earlier mirror, the stored options were typed by hand
        choice.check_names(tables, earlier.model_copy(update={"skip": ()}), ())
    wanted = _without_overlap(tables, choice.chosen(tables, options, earlier), sources, known)
    taken = {each.lower() for each in (*known.steps, *known.graph.step_of_table)}
    taken_datasets = {each.lower() for each in known.datasets}
    fresh = names.free_names(
        [each for each in wanted if each not in sources],
        connection,
        lambda name: (
            name.lower() in taken or name.lower() in taken_datasets or is_in_warehouse(name)
        ),
    )
    taken |= {each.lower() for each in fresh.values()}
    steps |= fresh | names.free_names(
        [each for each in wanted if each in sources and each not in steps],
        connection,
        lambda name: name.lower() in taken or is_in_warehouse(name),
    )
    sources |= fresh

    job = known.jobs.get(connection)
    skipped = choice.matching_tables(tables, options.skip).union(options.skip)
    before = set(known.steps_for(job.targets)) if job else set()
    in_job = [t for t in steps if t not in skipped and (t in wanted or steps[t] in before)]
    standing = earlier.updated(options)
    datasets = {
        name: _with_columns(
            _dataset(connection, tables[name]) if name in fresh else known.datasets[sources[name]],
            tables[name],
            standing if name in fresh else options,
        )
        for name in sources
        if name in tables and (name in in_job or options.exclude)
    }
    whole = [name for name in in_job if name in datasets and datasets[name].table]
    choice.check_partitions(tables, options.skip, whole)
    choice.check_partitions(tables, earlier.skip, [name for name in whole if name in fresh])
    if standing.slice_column:
        free = [name for name in in_job if name in fresh or options.slice_column]
        _slice(datasets, sources, tables, standing.slice_column, free)

    added = [steps[each] for each in in_job if steps[each] not in before]
    removed = {steps[each] for each in skipped if each in steps}
    new = replace(
        known,
        datasets={**known.datasets, **{sources[name]: each for name, each in datasets.items()}},
        steps={**known.steps}
        | {
            steps[each]: ExtractStep(layer=Layer.ODS, extract=(sources[each],))
            for each in in_job
            if steps[each] not in known.steps
        },
        jobs={**known.jobs, connection: _job(known, connection, added, removed)},
    )
    return _summary(known, new, connection, tables, {t: steps[t] for t in steps if t in sources})


def loaded_tables(
    known: Definitions, connection: str, tables: Mapping[str, SourceTable]
) -> set[str]:
    """Return the source tables that the connection's mirror job loads."""
    job, (_, steps) = known.jobs.get(connection), _loads(known, connection, tables)
    in_job = set(known.steps_for(job.targets)) if job else set()
    return {table for table, step in steps.items() if step in in_job}


def _loads(
    known: Definitions, connection: str, tables: Mapping[str, SourceTable]
) -> tuple[dict[str, str], dict[str, str]]:
    """Return two maps by source table: to its existing dataset, and to its existing load step."""
    own = {name: each for name, each in known.datasets.items() if each.connection == connection}
    loaders = {dataset: step for step, dataset in reversed(known.loaded_tables.items())}
    sources = choice.existing_datasets(tables, own, loaders)
    return sources, {table: loaders[name] for table, name in sources.items() if name in loaders}


def _without_overlap(
    tables: Mapping[str, SourceTable],
    wanted: list[str],
    sources: Mapping[str, str],
    known: Definitions,
) -> list[str]:
    """Remove tables from `wanted` so that no row is copied by both a parent and its partition."""
    loaded = set(known.loaded_tables.values())
    loaded_sources = {
        table for table, name in sources.items() if name in loaded and table in tables
    }
    # A parent is not added over partitions that are loaded already.
    covering_parents = {
        parent for name in loaded_sources for parent in choice.whole_parents(tables, name)
    } - loaded_sources
    wanted = [name for name in wanted if name not in covering_parents]
    whole = {name for name in loaded_sources if known.datasets[sources[name]].table}
    whole |= {name for name in wanted if not tables[name].has_extended_children}
    return [
        name for name in wanted if name in loaded_sources or whole.isdisjoint(tables[name].part_of)
    ]


def _dataset(connection: str, table: SourceTable) -> Dataset:
    source: dict[str, Any] = {"query": table.own_rows} if table.own_rows else {"table": table.name}
    if table.is_partly_readable:
        source["columns"] = table.readable
    cursor = likely_cursor(table) if table.key else None
    return Dataset(connection=connection, key=table.key, cursor=cursor, **source)


def _with_columns(dataset: Dataset, table: SourceTable, options: Options) -> Dataset:
    fields: dict[str, Any] = {}
    if dataset.key and (named := choice.matching_columns(table, options.cursors)):
        fields["cursor"] = named[0]
    if options.exclude:
        hidden = choice.matching_columns(table, options.exclude)
        fields["mask"] = {name: how for name, how in dataset.mask.items() if name not in hidden}
        if "cursor" not in fields:  # an excluded column stops being the cursor, without an error
            fields["cursor"] = [name for name in dataset.cursors if name not in hidden]
        if dataset.columns is None:
            later = choice.future_column_patterns(table, options.exclude)
            fields["exclude"] = [*dataset.exclude, *hidden, *later]
        else:
            fields["columns"] = [name for name in dataset.columns if name not in hidden]
    return _changed(dataset, table, fields)


def _slice(
    datasets: dict[str, Dataset],
    sources: Mapping[str, str],
    tables: Mapping[str, SourceTable],
    column: str,
    free: list[str],
) -> None:
    """Give each `free` table a slice column or a parent, unless it is already sliced or shared."""
    free = [
        n for n in free if n in datasets and not (datasets[n].slice_column or datasets[n].shared)
    ]
    for name, own in tenants.slice_columns(tables, column).items():
        if name in free:
            datasets[name] = _changed(datasets[name], tables[name], {"slice_column": own})
    while True:
        waiting = {name: tables[name] for name in free if not datasets[name].slice_column}
        sliced = {
            name: (sources[name], each) for name, each in datasets.items() if each.slice_column
        }
        if not (found := tenants.nearest_parents(waiting, sliced, tables)):
            return
        for name, parent in found.items():
            datasets[name] = _changed(datasets[name], tables[name], {"parent": parent})


def _changed(dataset: Dataset, table: SourceTable, fields: Mapping[str, Any]) -> Dataset:
    return validated(Dataset, merged(dataset, fields), table.name) if fields else dataset


def _job(known: Definitions, name: str, added: list[str], removed: set[str]) -> Job:
    job = known.jobs.get(name)
    if job and job.external:
        raise InputError(
            f"Another scheduler runs the job '{name}'. Give the connection a new name."
        )
    kept = [each for each in job.targets if each not in removed] if job else []
    if still := removed.intersection(known.steps_for(kept)):
        raise InputError(
            f"The job '{name}' needs {listed(sorted(still))} for its other targets, or names it by "
            "a pattern. Change that in the workspace file."
        )
    if not (targets := [*kept, *(each for each in added if not matching(kept, [each]))]):
        raise InputError(
            "There is no table to mirror. Check the database's name, and what its user may see."
        )
    # One job cannot follow the whole of a plan whose runs overlap.
    first = next(iter(known.schedules), None) if known.plan.overlap else None
    trigger = {} if job else {"trigger": {"schedule": first} if first else "plan"}
    return validated(Job, merged(job, {"targets": targets, **trigger}))


def _summary(
    old: Definitions,
    new: Definitions,
    connection: str,
    tables: Mapping[str, SourceTable],
    steps: Mapping[str, str],
) -> Draft:
    was, now = (loaded_tables(each, connection, tables) for each in (old, new))
    mirrored = [
        Mirrored(table, steps[name], new.datasets[new.loaded_tables[steps[name]]], name not in was)
        for name, table in tables.items()
        if name in now
    ]
    left_out = [
        name
        for name, table in tables.items()
        if name not in now | was and not table.is_view and not choice.whole_parents(tables, name)
    ]
    return Draft(new, mirrored, sorted(now - tables.keys()), sorted(was - now), left_out)
