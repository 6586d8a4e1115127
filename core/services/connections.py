"""Setting up connections, the datasets on them, the slices in those, and the warehouse."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from core import warehouse
from core.errors import BynineError, InputError
from core.model.definitions import Definitions, named
from core.model.secrets import MASK, DatabaseUrl
from core.model.sources import Connection, Dataset, Slice, WarehouseSettings
from core.model.validation import merged, validated
from core.services import definitions
from core.services.access import Caller, for_admins
from core.sources import Source, profiling, survey
from core.sources.survey import outline as outlines
from core.store import hash_key
from core.store.workspace import anchored, database_at, parse_url
from core.warehouse.base import WarehouseError, WriterLease


@for_admins
def tables(caller: Caller, connection: str) -> list[str]:
    """The connection's tables and views. This also serves to test the connection."""
    found = named("connection", caller.workspace.definitions().connections, connection)
    return survey.table_names(caller.workspace.source_url(found))


@for_admins
def save_connection(
    caller: Caller,
    name: str,
    opened: Connection | None,
    fields: Mapping[str, Any],
    *,
    password: str = "",
    test: bool = True,
    confirmed: Collection[str] | None = None,
) -> list[str] | None:
    """Save a connection. With `test`, it is saved only if it answers, and its tables are returned.

    The URL may have its secrets masked, as a form shows them. `password` replaces the URL's.
    """
    typed = validated(Connection, {"url": anchored(fields.get("url", "").strip())}).url
    url = _unmasked(typed, opened.url if opened else None, password)
    place, fields = ("connections", name), {**fields, "url": url}
    # Validate first, so that a connection which may not be saved is never opened either.
    definitions.edit(caller, place, opened, fields, dry_run=True)
    found = survey.table_names(caller.workspace.source_url(Connection(url=url))) if test else None
    definitions.edit(caller, place, opened, fields, confirmed=confirmed)
    return found


@for_admins
def save_warehouse(
    caller: Caller,
    opened: WarehouseSettings,
    fields: Mapping[str, Any],
    *,
    password: str = "",
    confirmed: Collection[str] | None = None,
) -> None:
    """Change the warehouse's settings, if it answers. The URL is given as for a connection.

    With no URL, the warehouse is the DuckDB file in the workspace.
    """
    if text := fields.get("url"):
        typed = validated(Connection, {"url": anchored(text.strip())}).url
        fields = {**fields, "url": _unmasked(typed, opened.url, password)}
    place, settings = ("warehouse", ""), validated(WarehouseSettings, merged(opened, fields))
    # Validate first, so that a connection which may not be saved is never opened either.
    definitions.edit(caller, place, opened, fields, dry_run=True)
    _check_warehouse(caller, replace(caller.workspace.definitions(), warehouse=settings))
    definitions.edit(caller, place, opened, fields, confirmed=confirmed)


@for_admins
def outline(caller: Caller, dataset: Dataset) -> outlines.DatasetSuggestion:
    """Suggest a key, cursor and slice column, ignoring those that the dataset now names."""
    return outlines.outline(_bare_source(caller, dataset))


@for_admins
def column_names(caller: Caller, dataset: Dataset) -> list[str]:
    """The source's column names. No row is read, since some columns may be excluded."""
    return profiling.column_names(_bare_source(caller, dataset))


@for_admins
def preview(caller: Caller, dataset: Dataset) -> list[dict[str, str | None]]:
    return profiling.preview(_source(caller, dataset))


@for_admins
def cursor_health(caller: Caller, dataset: Dataset) -> profiling.CursorHealth:
    if dataset.cursor is None:
        raise InputError("The dataset has no cursor.")
    return profiling.cursor_health(_source(caller, dataset), caller.workspace.now())


@for_admins
def save_dataset(
    caller: Caller,
    name: str,
    opened: Dataset | None,
    fields: Mapping[str, Any],
    *,
    confirmed: Collection[str] | None = None,
) -> None:
    """Save a dataset, if it can be read as it is defined."""
    definitions.edit(caller, ("datasets", name), opened, fields, dry_run=True)
    preview(caller, validated(Dataset, merged(opened, fields)))
    definitions.edit(caller, ("datasets", name), opened, fields, confirmed=confirmed)


@for_admins
def discover_slices(caller: Caller, dataset: str) -> profiling.SliceCounts:
    """The ids in a dataset's slice column, with their rows. "" counts the rows that have none."""
    found = named("dataset", caller.workspace.definitions().datasets, dataset)
    if found.slice_column is None:
        raise InputError(f"The dataset '{dataset}' has no slice column.")
    return profiling.slice_counts(_source(caller, found), found.slice_column)


@for_admins
def save_slices(
    caller: Caller,
    before: Mapping[str, Slice],
    after: Sequence[tuple[str, Mapping[str, Any]]],
    confirmed: Collection[str] | None = None,
) -> list[definitions.Change]:
    """Save an edited list of slices. It is refused if an edited one has changed since `before`."""
    given: dict[str, Mapping[str, Any] | None] = dict.fromkeys(before)
    for row, (id, fields) in enumerate(after, 1):
        if not id:
            raise InputError(f"Row {row} has no id. Give it one, or delete the row.")
        if given.get(id) is not None:
            raise InputError(f"The slice '{id}' is listed twice.")
        given[id] = merged(before.get(id), fields)
    edits = {
        ("slices", id): entry
        for id, entry in given.items()
        if id not in before
        or entry is None
        or validated(Slice, entry).written() != before[id].written()
    }
    expected = {place: before.get(place[1]) for place in edits}
    return definitions.save(caller, edits, expected=expected, confirmed=confirmed)


def _check_warehouse(caller: Caller, known: Definitions) -> None:
    """Refuse a warehouse that cannot be reached, or whose tables would go among a source's."""
    workspace = caller.workspace
    url = workspace.warehouse_of(known)
    if file := warehouse.embedded_file(url):  # which is not opened, since a load may have it
        if file.is_dir() or not file.parent.is_dir():
            raise InputError("url: Give the path of a file, in a folder that exists.")
        return
    if not known.warehouse.schema and known.warehouse.url != workspace.definitions().warehouse.url:
        for name, connection in known.connections.items():
            try:
                source = workspace.source_url(connection)
            except InputError:  # its variable is not set here
                continue
            if database_at(source) == database_at(url):
                raise InputError(
                    f"url: That database is the source {name}. Choose another database, or give "
                    "the warehouse a schema of its own."
                )
    try:
        with warehouse.opened(url, WriterLease()) as reached:
            reached.tables()
    except WarehouseError as error:
        raise BynineError(known.scrub(str(error))) from None


def _unmasked(typed: DatabaseUrl, stored: DatabaseUrl | None, password: str) -> DatabaseUrl:
    """Restore the masked secrets of a typed URL, but only for the same server and user."""
    if stored and not password and typed.given == str(stored):
        return stored
    if not password and MASK not in typed.given:
        return typed
    if typed.variable or not (url := parse_url(typed.given)).username:
        raise InputError("A password goes with a URL that has a user: postgresql://user@host/db.")
    if stored and not stored.variable:
        old = parse_url(stored.given)
        if (url.username, url.host, url.port) == (old.username, old.host, old.port):
            kept = {key: old.query[key] for key in old.query if url.query.get(key) == MASK}
            url = url.update_query_dict(kept)
            url = url.set(password=old.password) if url.password == MASK else url
    url = url.set(password=password or None)
    if MASK in (url.password, *url.query.values()):
        raise InputError(
            "Type the password. A stored one is kept only for its own user and server."
        )
    return DatabaseUrl(url.render_as_string(hide_password=False))


def _bare_source(caller: Caller, dataset: Dataset) -> Source:
    bare = Dataset(connection=dataset.connection, table=dataset.table, query=dataset.query)
    return _source(caller, bare)


def _source(caller: Caller, dataset: Dataset) -> Source:
    known = caller.workspace.definitions()
    saved = {(each.connection, each.query) for each in known.datasets.values()}
    if dataset.query and (dataset.connection, dataset.query) not in saved:
        raise InputError("Commands and SQL come only from the workspace file.")
    connection = named("connection", known.connections, dataset.connection)
    url, key = caller.workspace.source_url(connection), partial(hash_key.get, caller.workspace)
    return Source(url, connection.zone, dataset, known.datasets, key, connection.filtered)
