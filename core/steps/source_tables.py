"""Refusing to write a table that is a dataset's source, where the warehouse shares its database."""

from collections.abc import Collection, Mapping
from functools import lru_cache

from sqlalchemy import URL

from core import libpq, warehouse
from core.errors import InputError
from core.model.definitions import Definitions
from core.model.requests import ExtractRequest, Request, VerifyRequest
from core.model.steps import FilesStep, SelectStep, Step
from core.store.workspace import Workspace, database_at
from core.warehouse import ownership
from core.warehouse.base import WriterLease
from core.warehouse.ownership import NotOwnedError
from core.warehouse.sql import literal


def written_by(defined: Definitions, name: str, work: Step | Request) -> list[str]:
    """The tables that bynine itself makes for this step or request."""
    if isinstance(work, ExtractRequest):
        datasets = work.datasets if work.load else ()
        return [table for table, dataset in defined.loaded_tables.items() if dataset in datasets]
    if isinstance(work, VerifyRequest):
        loads = defined.loaded_tables.items()
        return [table for table, dataset in loads if dataset == (work.dataset or dataset)]
    if isinstance(work, SelectStep):
        return [name, *filter(None, [work.history_of(name)])]
    return [name] if isinstance(work, FilesStep) or name in defined.loaded_tables else []


def check(
    workspace: Workspace, defined: Definitions, tables: Collection[str], lease: WriterLease
) -> None:
    """Raise if a table would be loaded from itself, or if a source table would be taken over.

    A dataset may read a table that another step makes, as when a mart is delivered to tenants. Call
    this with no connection open, since a pooler may allow only one.
    """
    url, loads = workspace.warehouse_of(defined), defined.loaded_tables
    if not tables or url.get_backend_name() != "postgresql":
        return
    names = defined.datasets if lease.take_over else [loads[t] for t in tables if t in loads]
    sources = _in_same_database(workspace, defined, names, lease.run)
    if not sources:
        return
    from core.sources.postgres.tables_read import object_ids

    with warehouse.opened(url, lease) as opened:
        records = ownership.records(opened).items()
        made = {name for name, each in records if each.kind == "table" and not each.is_replaced}
        ids = {
            table: opened.value(f"SELECT to_regclass({literal(opened.name(table))})::oid")
            for table in tables
        }
    for table in filter(ids.get, tables):
        for dataset, source in sources.items():
            is_at_risk = loads.get(table) == dataset or table.lower() not in made
            if is_at_risk and ids[table] in object_ids(source, defined.datasets[dataset]):
                raise NotOwnedError(
                    f"{opened.schema}.{table.lower()} is the source of the dataset {dataset}, and "
                    "bynine never writes to a source. Rename the step, or give this workspace a "
                    "[warehouse] schema of its own."
                )


def _in_same_database(
    workspace: Workspace, defined: Definitions, datasets: Collection[str], run: int | None
) -> Mapping[str, URL]:
    """The URL of each of these datasets that is read from the warehouse's own database."""
    found, url = {}, workspace.warehouse_of(defined)
    for name in datasets:
        try:
            source = workspace.source_url(defined.connections[defined.datasets[name].connection])
        except InputError:  # its variable is not set here, so nothing here reads it
            continue
        if source.get_backend_name() == "postgresql" and _is_same_database(source, url, run):
            found[name] = source
    return found


@lru_cache(maxsize=256)
def _is_same_database(one: URL, other: URL, run: int | None) -> bool:
    """Ask the servers whether they are the same database.

    `run` is only part of the cache key: a host name may later point elsewhere, so each run asks.
    """
    import psycopg

    try:
        return libpq.database_id(one) == libpq.database_id(other)
    except psycopg.Error:
        return database_at(one) == database_at(other)
