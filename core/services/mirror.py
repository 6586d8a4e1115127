"""Mirroring a database: a dataset and a load step for each table, and one job that runs them."""

import json
import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import PurePath

from core import warehouse
from core.errors import BynineError, InputError
from core.importers.mirror import choice, proposal
from core.importers.mirror.choice import Earlier, Options
from core.importers.mirror.proposal import Draft
from core.model import workspace_file
from core.model.definitions import Definitions, Place, named
from core.model.fields import Frozen
from core.model.plan import PROVISIONAL, Schedule
from core.model.sources import Connection, WarehouseSettings
from core.model.validation import validated
from core.services import definitions, jobs
from core.services.access import Caller, for_admins
from core.sources.survey import Survey, survey
from core.store import key_values, ledger, sync_state
from core.store.runs import Run, RunOptions
from core.store.workspace import anchored, database_at
from core.warehouse import ownership
from core.warehouse.base import WarehouseError, WriterLease

_WAIT_SECONDS = 30


@dataclass(frozen=True)
class Source:
    """A database as it was surveyed. Its connection may not be stored yet."""

    name: str
    connection: Connection
    survey: Survey


@dataclass(frozen=True)
class Standing:
    """A source's tables, compared with what earlier runs of `mirror` saw and loaded."""

    loaded: set[str]
    appeared: list[str]  # tables that are new since the last mirror; at first, every table
    earlier: Earlier


@dataclass(frozen=True)
class Proposal:
    name: str  # of the connection and its job
    before: Definitions
    draft: Draft
    earlier: Earlier  # the options and tables seen, as they will be stored
    take_over: bool = False

    @property
    def entries(self) -> dict[Place, Frozen]:
        """The entries that are new or changed."""
        old, new = self.before.entries(), self.draft.definitions.entries()
        return {place: entry for place, entry in new.items() if entry != old.get(place)}

    def toml(self) -> str:
        return workspace_file.write(Definitions.of(self.entries))


class ZoneNeededError(InputError):
    pass


@for_admins
def look(caller: Caller, source: str, name: str | None = None) -> Source:
    """Survey a connection, a URL or `env:NAME`. Nothing is stored."""
    known, is_name = caller.workspace.definitions().connections, re.fullmatch(r"[\w .-]+", source)
    if source in known or is_name:  # other text may hold a password, so no error repeats it
        if name not in (None, source):
            raise InputError(f"The connection '{source}' has a name already.")
        name, connection = source, named("connection", known, source)
    else:
        name, connection = _connection_at(caller, source, name)
        definitions.save(caller, {("connections", name): connection}, dry_run=True)
    return Source(name, connection, survey(caller.workspace.source_url(connection)))


@for_admins
def standing(caller: Caller, source: Source) -> Standing:
    tables, earlier = source.survey.tables, _earlier(caller, source.name)
    loaded = proposal.loaded_tables(caller.workspace.definitions(), source.name, tables)
    return Standing(
        loaded, [n for n in choice.appeared(tables, earlier) if n not in loaded], earlier
    )


@for_admins
def mirrored(caller: Caller) -> list[str]:
    """The connections that have been mirrored."""
    known = caller.workspace.definitions()
    return [
        name
        for name, each in known.connections.items()
        if (each.mirror and name in known.jobs) or _earlier(caller, name).seen
    ]


@for_admins
def propose(
    caller: Caller,
    source: Source,
    options: Options,
    *,
    zone: str | None = None,
    warehouse_url: str | None = None,
    filtered: bool = False,
    take_over: bool = False,
) -> Proposal:
    """What mirroring would define. Nothing changes."""
    before, tables = caller.workspace.definitions(), source.survey.tables
    connection = source.connection
    if zone:
        connection = validated(Connection, dict(connection) | {"zone": zone})
    if filtered:
        connection = connection.model_copy(update={"filtered": True})
    known = replace(before, connections={**before.connections, source.name: connection})
    known = _with_warehouse(caller, known, connection, warehouse_url)
    if not known.schedules:
        known = _with_plan(caller, known, connection.zone or "UTC")
    earlier = _earlier(caller, source.name)
    with _foreign_tables(caller, known, take_over) as is_foreign:
        draft = proposal.draft(known, source.name, tables, options, earlier, is_foreign)
    naive = [
        f"{each.table.name}.{column}"
        for each in draft.tables
        for column in each.table.naive
        if each.is_new and each.dataset.reads(column) and column not in each.dataset.types
    ]
    if naive and source.survey.server_zone and not connection.zone:
        raise ZoneNeededError(
            f"{naive[0]} holds times with no zone, and the server's clock is on "
            f"{source.survey.server_zone}. Which zone does the application write them in?"
        )
    loaded = proposal.loaded_tables(draft.definitions, source.name, tables)
    earlier = earlier.updated(options).after_loading(tables, sorted(loaded))
    connections = {
        **draft.definitions.connections,
        source.name: connection.model_copy(update={"mirror": earlier.stored()}),
    }
    draft = replace(draft, definitions=replace(draft.definitions, connections=connections))
    return Proposal(source.name, before, draft, earlier, take_over)


@for_admins
def load(
    caller: Caller,
    proposed: Proposal,
    *,
    confirmed: Collection[str] | None = None,
    token: str | None = None,
) -> Run:
    """Store the definitions, all or nothing, and queue a run of the job."""
    entries, old = proposed.entries, proposed.before.entries()
    definitions.save(
        caller,
        entries,
        expected={p: old.get(p) if p[1] else getattr(proposed.before, p[0]) for p in entries},
        confirmed=confirmed,
        generated_sql={sql for each in proposed.draft.tables if (sql := each.table.own_rows)},
    )
    with caller.workspace.store.write() as session:
        key_values.put(session, f"mirror {proposed.name}", json.dumps(proposed.earlier.seen))
    options = RunOptions(take_over=proposed.take_over)
    return jobs.start(caller, proposed.name, token=token, reason="Mirror", options=options)


@for_admins
def row_counts(caller: Caller) -> dict[str, int]:
    """For each load step, its source's row count when the table was last equal to it."""
    loaded = caller.workspace.definitions().loaded_tables
    steps = {(dataset, ledger.table_destination(step)): step for step, dataset in loaded.items()}
    with caller.workspace.store.read() as session:
        found = sync_state.once_equal(session, [destination for _, destination in steps])
    return {
        steps[at]: each.rows for each in found if (at := (each.dataset, each.destination)) in steps
    }


def _connection_at(caller: Caller, url: str, name: str | None) -> tuple[str, Connection]:
    """The stored connection to that database as that user, or a new one."""
    workspace, known = caller.workspace, caller.workspace.definitions().connections
    given = validated(Connection, {"url": anchored(url.strip())})
    address = workspace.source_url(given)
    for each, stored in known.items():
        try:
            is_same = workspace.source_url(stored)._replace(password=address.password) == address
        except InputError:  # its variable is not set here
            continue
        if is_same and name in (None, each):
            keeps = stored.url.variable or not (given.url.variable or address.password)
            return each, stored if keeps else stored.model_copy(update={"url": given.url})
    database = address.database or ""
    stem = PurePath(database).stem if address.get_backend_name() == "sqlite" else database
    name = name or re.sub(r"[^\w-]+", "_", stem).strip("_")[:63] or address.get_backend_name()
    if name in known:
        raise InputError(
            f"The connection '{name}' is to another database, or as another user. "
            "Give this one a --name."
        )
    return name, given


def _earlier(caller: Caller, connection: str) -> Earlier:
    """The stored mirror options, and the tables that earlier mirrors saw.

    The tables are ignored once the connection has no datasets, so that a new connection of the same
    name starts afresh.
    """
    with caller.workspace.store.read() as session:
        known = caller.workspace.definitions(session)
        seen = key_values.get(session, f"mirror {connection}")
    is_in_use = any(each.connection == connection for each in known.datasets.values())
    stored = known.connections[connection].mirror if connection in known.connections else None
    return Earlier.of(stored, json.loads(seen) if seen and is_in_use else ())


def _with_warehouse(
    caller: Caller, known: Definitions, connection: Connection, url: str | None
) -> Definitions:
    workspace = caller.workspace
    if url:
        new = replace(
            known,
            warehouse=validated(WarehouseSettings, dict(known.warehouse) | {"url": anchored(url)}),
        )
        if known.steps and workspace.warehouse_of(new) != workspace.warehouse_of(known):
            raise InputError(
                "This workspace has steps that fill another warehouse. To move them all, change "
                "[warehouse] in the workspace file, or the warehouse in Settings, System."
            )
        known = known if known.steps else new
    if database_at(workspace.warehouse_of(known)) == database_at(workspace.source_url(connection)):
        raise InputError("That database is the warehouse, so it cannot be mirrored into it.")
    return known


def _with_plan(caller: Caller, known: Definitions, zone: str) -> Definitions:
    """Add a first plan, since a job that follows a plan with no starts would never run again."""
    if not known.sites:
        start = validated(Schedule, {"at": "02:00", "zone": zone})
        return replace(known, schedules={PROVISIONAL: start})
    from core.planning.optimiser.constraints import Constraints  # slow to load
    from core.planning.optimiser.search import best_plan

    return best_plan(known, Constraints(caller.workspace.now().year)).draft


@contextmanager
def _foreign_tables(
    caller: Caller, known: Definitions, take_over: bool
) -> Iterator[Callable[[str], bool]]:
    """Yield a test for the names of tables that bynine did not make, so that they are avoided.

    A table that another workspace made does not count. It keeps its name, and the run then asks
    whether to take it over.
    """
    url, deadline = caller.workspace.warehouse_of(known), time.monotonic() + _WAIT_SECONDS
    if take_over or ((file := warehouse.embedded_file(url)) and not file.exists()):
        yield lambda name: False
        return

    def give_up() -> None:
        if time.monotonic() > deadline:
            raise BynineError("The warehouse is busy. Try again when its loads have ended.")

    try:
        with warehouse.opened(url, WriterLease(check=give_up)) as opened:
            deadline = float("inf")
            records = ownership.records(opened).items()
            foreign = opened.tables() - {name for name, each in records if not each.is_replaced}
        yield lambda name: name.lower() in foreign
    except WarehouseError as error:
        raise BynineError(known.scrub(str(error))) from None
