"""Removing a definition, such as a dataset or a mirror, with what exists only to serve it."""

from collections.abc import Collection, Iterator, Mapping

from core.errors import InputError, check_confirmed
from core.model.definitions import Definitions, Place, named
from core.model.fields import Frozen
from core.model.graph import matching
from core.model.mirror import MirrorOptions
from core.model.sql_tables import tables_read
from core.model.steps import ExtractStep
from core.services import definitions
from core.services.access import Caller, for_admins
from core.store import key_values
from core.text import listed

_MAX_NAMED = 10

# Each entry as it will be. None removes it.
Edits = dict[Place, Frozen | None]


@for_admins
def remove(
    caller: Caller,
    opened: Mapping[Place, Frozen],
    dry_run: bool = False,
    confirmed: Collection[str] | None = None,
) -> list[str]:
    """Remove sites, connections, datasets, extract steps or jobs, all or nothing.

    Returns the effects, as sentences.
    """
    known = caller.workspace.definitions()
    edits: Edits = dict.fromkeys(opened)
    effects = [*_steps_left_idle(known, edits), *_datasets_of_connections(known, edits)]
    effects += [*_slices_of_sites(known, edits), *_channels_of_sites(known, edits)]
    effects += _follow(known, edits)
    effects += _skip_in_mirrors(known, edits)
    return _save(caller, known, edits, opened, effects, dry_run, confirmed)


@for_admins
def remove_mirror(
    caller: Caller, name: str, dry_run: bool = False, confirmed: Collection[str] | None = None
) -> list[str]:
    """Remove a connection's mirror options, and each of its datasets that the warehouse loads."""
    known = caller.workspace.definitions()
    connection = named("connection", known.connections, name)
    datasets = known.loaded_datasets(name)
    edits: Edits = {("datasets", each): None for each in datasets}
    effects = [f"These datasets are removed: {listed(datasets, _MAX_NAMED)}."] if datasets else []
    effects += _follow(known, edits)
    if connection.mirror:
        edits["connections", name] = connection.model_copy(update={"mirror": None})
        options = [key.replace("_", " ") for key in connection.mirror.written()]
        effects.append(f"The mirror's options are forgotten: {listed(options, _MAX_NAMED)}.")
    effects = _save(caller, known, edits, {}, effects, dry_run, confirmed)
    if not dry_run:
        with caller.workspace.store.write() as session:
            key_values.put(session, f"mirror {name}", "[]")  # the next mirror has seen no table
    return effects


def _save(
    caller: Caller,
    known: Definitions,
    edits: Edits,
    opened: Mapping[Place, Frozen],
    effects: list[str],
    dry_run: bool,
    confirmed: Collection[str] | None,
) -> list[str]:
    # List datasets last, so that their routine effects do not bury the effects on jobs.
    edits = dict(sorted(edits.items(), key=lambda edit: edit[0][0] == "datasets"))
    stored = known.entries()
    expected = {place: opened.get(place) or stored[place] for place in edits}
    changes = definitions.save(caller, edits, dry_run=True, expected=expected)
    effects = [*effects, *(sentence for change in changes for sentence in change.effects)]
    if not dry_run:
        check_confirmed(effects, confirmed)
        definitions.save(caller, edits, expected=expected, confirmed=confirmed)
    return effects


def _follow(known: Definitions, edits: Edits) -> list[str]:
    """Add to `edits` every further change that its removals require, and describe those."""
    effects = [*_child_datasets(known, edits), *_extract_steps(known, edits)]
    _check_unread(known, _removed(edits, "steps"))
    return [*effects, *_jobs(known, edits), *_sites(known, edits)]


def _removed(edits: Edits, section: str) -> set[str]:
    return {name for (kind, name), entry in edits.items() if kind == section and entry is None}


def _steps_left_idle(known: Definitions, edits: Edits) -> Iterator[str]:
    gone = _removed(edits, "jobs")
    if not gone:
        return
    lost: set[str] = set()
    still_run: set[str] = set()
    for name, job in known.jobs.items():
        (lost if name in gone else still_run).update(known.steps_for(job.targets))
    if idle := sorted(lost - still_run):
        yield f"No other job runs these steps, so they stop: {listed(idle, _MAX_NAMED)}."


def _datasets_of_connections(known: Definitions, edits: Edits) -> Iterator[str]:
    gone = _removed(edits, "connections")
    if datasets := [name for name, each in known.datasets.items() if each.connection in gone]:
        edits.update({("datasets", name): None for name in datasets})
        yield f"These datasets are removed: {listed(datasets, _MAX_NAMED)}."


def _slices_of_sites(known: Definitions, edits: Edits) -> Iterator[str]:
    gone = _removed(edits, "sites")
    for id, each in known.slices.items():
        if lost := sorted(gone.intersection(each.sites)):
            kept = tuple(site for site in each.sites if site not in gone)
            edits["slices", id] = each.model_copy(update={"sites": kept})
            yield f"Slice {id} no longer belongs to {listed(lost, _MAX_NAMED)}."


def _channels_of_sites(known: Definitions, edits: Edits) -> Iterator[str]:
    gone = _removed(edits, "sites")
    for name, channel in known.alerts.items():
        if not (lost := sorted(gone.intersection(channel.sites))):
            continue
        kept = tuple(site for site in channel.sites if site not in gone)
        if kept or channel.regions or channel.admins:
            edits["alerts", name] = channel.model_copy(update={"sites": kept})
            yield f"The alert channel {name} carries on without {listed(lost, _MAX_NAMED)}."
        else:
            edits["alerts", name] = None
            yield f"The alert channel {name} has no site left, so it is removed."


def _child_datasets(known: Definitions, edits: Edits) -> Iterator[str]:
    gone = _removed(edits, "datasets")
    while children := {
        name: each.parent.dataset
        for name, each in known.datasets.items()
        if each.parent and each.parent.dataset in gone and name not in gone
    }:
        for name, parent in children.items():
            edits["datasets", name] = None
            yield f"The dataset {name} takes its slice from {parent}, so it is removed too."
        gone.update(children)


def _extract_steps(known: Definitions, edits: Edits) -> Iterator[str]:
    gone, tables = _removed(edits, "datasets"), []
    for name, step in known.steps_of(ExtractStep).items():
        if not (lost := [each for each in step.extract if each in gone]):
            continue
        kept = tuple(each for each in step.extract if each not in gone)
        edits["steps", name] = step.model_copy(update={"extract": kept}) if kept else None
        if not step.format:
            tables.append(name)
        elif kept:
            yield f"The delivery {name} carries on without {listed(lost, _MAX_NAMED)}."
        else:
            yield f"The delivery {name} has no dataset left, so it is removed."
    if tables:
        yield (
            "These tables are no longer loaded, and stay in the warehouse as they are: "
            f"{listed(tables, _MAX_NAMED)}."
        )


def _check_unread(known: Definitions, gone: set[str]) -> None:
    """Refuse to remove a table that a remaining step reads, as it would build on frozen rows."""
    problems = []
    for name, step in known.steps.items():
        used = set(step.needs)
        if step.query:
            used.update((known.parsed_sql.get(step.query) or tables_read(step.query)).names)
        for model in known.graph.models_of.get(name, {}).values():
            used.update(table.lower() for _, table in model.sources)
        lost = sorted(each for each in gone if each in used or each.lower() in used)
        if lost and name not in gone:
            problems.append(
                f"The step {name} is built from {listed(lost, _MAX_NAMED)}. "
                "Change or remove that step in the workspace file first."
            )
    if problems:
        raise InputError(*problems)


def _jobs(known: Definitions, edits: Edits) -> Iterator[str]:
    gone = _removed(edits, "steps")
    for name, job in known.jobs.items():
        if not (lost := sorted(gone.intersection(known.targets_of(job)))):
            continue
        kept = tuple(each for each in job.targets if set(matching([each], known.steps)) - gone)
        edits["jobs", name] = job.model_copy(update={"targets": kept}) if kept else None
        if kept:
            yield f"The job {name} carries on without {listed(lost, _MAX_NAMED)}."
        else:
            yield f"The job {name} has no step left, so it is removed."


def _sites(known: Definitions, edits: Edits) -> Iterator[str]:
    gone = _removed(edits, "jobs")
    for name, site in known.sites.items():
        if lost := sorted(gone.intersection(site.jobs or ())):
            kept = tuple(each for each in site.jobs or () if each not in gone)
            edits["sites", name] = site.model_copy(update={"jobs": kept or None})
            instead = listed(kept) if kept else "every job that follows the plan"
            yield f"{name} stops waiting for {listed(lost)}, and waits for {instead}."


def _skip_in_mirrors(known: Definitions, edits: Edits) -> Iterator[str]:
    """Add removed tables to their mirror's `skip`.

    Otherwise `bynine mirror` would bring them back in a workspace made from an export of this one.
    """
    gone = _removed(edits, "datasets")
    connections = known.connections.keys() - _removed(edits, "connections")
    for name in sorted(connections & known.jobs.keys()):
        loaded = [known.datasets[each] for each in known.loaded_datasets(name) if each in gone]
        if tables := [each.table for each in loaded if each.table]:
            connection = known.connections[name]
            options = connection.mirror or MirrorOptions()
            skip = tuple(dict.fromkeys([*options.skip, *tables]))
            options = options.model_copy(update={"skip": skip})
            edits["connections", name] = connection.model_copy(update={"mirror": options})
            yield f"The mirror of {name} skips {listed(tables, _MAX_NAMED)} from now on."
