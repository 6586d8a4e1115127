"""Trying definitions before they are applied: connections, tables and SQL. Nothing is changed."""

import re
import secrets
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from core import sources, warehouse
from core.errors import BynineError, InputError
from core.model.definitions import Definitions
from core.model.graph import reachable
from core.model.lineage import lineage_of
from core.model.sql_tables import tables_read
from core.model.steps import DbtStep, SelectStep, SqlStep
from core.model.validation import place_name
from core.services import definitions
from core.services.access import Caller, for_admins
from core.services.definitions import Change
from core.sources.trial import try_datasets
from core.steps import connect, source_tables
from core.steps.dbt import project
from core.store import table_state
from core.warehouse import dbt_models, dry_run, ownership
from core.warehouse.base import StatementError, Warehouse, WriterLease
from core.warehouse.ownership import NotOwnedError
from core.warehouse.target import DELETED_AT


@dataclass
class Report:
    changes: list[Change] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)  # what could not be tried, and why


@for_admins
def check(caller: Caller, path: Path | Sequence[Path], *, prune: bool = False) -> Report:
    """Try every definition, changed or not, since a change may break what builds on it."""
    try:
        changes = definitions.apply(caller, path, prune=prune, dry_run=True)
    except InputError as error:
        return Report(faults=list(error.problems))
    defined, report = definitions.as_applied(caller, path, prune=prune), Report(changes)
    defined = _with_projects(caller, defined, report)
    schemas = _try_sources(caller, defined, report)
    written = {n: source_tables.written_by(defined, n, step) for n, step in defined.steps.items()}
    if any(written.values()) or any(step.query for step in defined.steps.values()):
        with _faults(report, defined, "warehouse"):
            are_sources = _find_source_tables(caller, defined, written, report)
            with _warehouse(caller, defined) as opened:
                _find_others_tables(opened, defined, written.keys() - are_sources, report)
                _try_steps(
                    opened, defined, schemas, _unbuilt_models(caller, opened, defined), report
                )
    return report


def _with_projects(caller: Caller, defined: Definitions, report: Report) -> Definitions:
    """The definitions, with the models that each dbt project has now."""
    projects = {}
    for name in defined.steps_of(DbtStep):
        try:
            projects[name] = project.preview(caller.workspace, defined, name)
        except BynineError as error:
            report.unchecked.append(
                f"steps.{name}: Its project was not read. {defined.scrub(str(error))}"
            )
    return replace(defined, dbt_projects=projects)


def _find_source_tables(
    caller: Caller, defined: Definitions, written: dict[str, list[str]], report: Report
) -> set[str]:
    """Report and return the steps that would overwrite a source's own table.

    Even --take-over does not allow that.
    """
    found, lease = set(), WriterLease(take_over=True)
    for name, tables in written.items():
        try:
            source_tables.check(caller.workspace, defined, tables, lease)
        except NotOwnedError as error:
            report.faults.append(f"steps.{name}: {error}")
            found.add(name)
    return found


def _find_others_tables(
    opened: Warehouse, defined: Definitions, steps: set[str], report: Report
) -> None:
    records = ownership.records(opened)
    for name in sorted(steps):
        step = defined.steps[name]
        with _faults(report, defined, f"steps.{name}"):
            if isinstance(step, SqlStep):
                ownership.refuse_others(opened, name, records.get(name.lower()), "sql")
            for table in source_tables.written_by(defined, name, step):
                ownership.refuse_others(opened, table, records.get(table.lower()))


@contextmanager
def _faults(report: Report, defined: Definitions, place: str) -> Iterator[None]:
    try:
        yield
    except BynineError as error:
        # Drop the rest of the error, which quotes the statement that was wrapped around the query.
        cause = re.split(r"\s*\nLINE \d+:", defined.scrub(str(error)))[0]
        report.faults.append(f"{place}: {' '.join(cause.split())}")


def _try_sources(caller: Caller, defined: Definitions, report: Report) -> dict[str, pa.Schema]:
    """The columns of each dataset that can be read."""
    url_of, reachable_connections, schemas = caller.workspace.source_url, set(), {}
    for name, connection in defined.connections.items():
        with (
            _faults(report, defined, place_name(("connections", name))),
            sources.connect(url_of(connection), connection.zone),
        ):
            reachable_connections.add(name)
    names = [n for n, each in defined.datasets.items() if each.connection in reachable_connections]
    # Hash masks use a throwaway key, since the workspace may not have made its own yet.
    tried = try_datasets(defined, names, url_of, secrets.token_bytes, with_schemas=True)
    for name, result in tried.items():
        if result.schema is not None:
            schemas[name] = result.schema
            if defined.datasets[name].deletes == "mark":
                schemas[name] = result.schema.append(pa.field(DELETED_AT, sources.INSTANT))
        if result.error:
            with _faults(report, defined, place_name(("datasets", name))):
                raise result.error
    return schemas


@contextmanager
def _warehouse(caller: Caller, defined: Definitions) -> Iterator[Warehouse]:
    url = caller.workspace.warehouse_of(defined)
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        if (file := warehouse.embedded_file(url)) and not file.exists():
            url = url.set(database=str(Path(scratch, file.name)))
        lease = WriterLease(owner=connect.owner(caller.workspace, defined))
        with warehouse.opened(url, lease) as opened:
            yield opened


def _unbuilt_models(caller: Caller, opened: Warehouse, defined: Definitions) -> set[str]:
    """dbt's models that are missing or have changed, and all that builds on them."""
    lineage = lineage_of(defined)
    with caller.workspace.store.read() as session:
        states = table_state.of_tables(session, lineage.models)
    present = dbt_models.columns(opened, lineage.models)
    current = {
        n
        for n in present
        if n in states and states[n].definition_hash == lineage.models[n].checksum
    }
    return lineage.downstream(lineage.models.keys() - current) & lineage.models.keys()


def _try_steps(
    opened: Warehouse,
    defined: Definitions,
    schemas: dict[str, pa.Schema],
    unbuilt_models: set[str],
    report: Report,
) -> None:
    """Try each query against its inputs' columns as they will be once the definitions apply."""
    inputs = defined.graph.inputs
    coming: dict[str, dry_run.Columns] = {}
    for name in TopologicalSorter(inputs).static_order():
        step = defined.steps[name]
        with _faults(report, defined, f"steps.{name}"):
            if (dataset := defined.loaded_tables.get(name)) in schemas:
                coming[name] = dry_run.columns_for(opened, schemas[dataset])
            elif isinstance(step, SelectStep):
                tables = {each: coming[each] for each in inputs[name] if each in coming}
                model = min(
                    unbuilt_models.intersection(defined.graph.table_inputs[name]), default=None
                )
                if table := model or _yet_to_be_made(opened, defined, name, step, coming):
                    opened.check_syntax(step.select)
                    report.unchecked.append(f"steps.{name}: It reads {table}, which a run makes.")
                    continue
                try:
                    found = dry_run.result_columns(opened, step.select, tables)
                except StatementError as error:
                    table = dry_run.missing_table(error)
                    if not (table and _may_be_made(defined, name, table)):
                        raise
                    report.unchecked.append(f"steps.{name}: It reads {table}, which a run makes.")
                    continue
                # A pivot's columns depend on rows.
                if not re.search(r"\bpivot\b", step.select, re.I):
                    coming[name] = found
            elif step.query:
                opened.check_syntax(step.query)


def _yet_to_be_made(
    opened: Warehouse, defined: Definitions, name: str, step: SelectStep, coming: Collection[str]
) -> str | None:
    """An input table that does not exist yet and whose columns are unknown, if there is one.

    The query must not be tried then, since it could find a table of that name in another schema.
    """
    for each in set(defined.graph.inputs[name]).difference(coming):
        for table in source_tables.written_by(defined, each, defined.steps[each]):
            if table.lower() in tables_read(step.select).names and not opened.columns(table):
                return table.lower()
    return None


def _may_be_made(defined: Definitions, reader: str, table: str) -> bool:
    """Whether some step may make a table whose columns cannot be known beforehand."""
    upstream = reachable(defined.graph.inputs[reader], defined.graph.inputs)
    return any(
        (name != reader and name.lower() in (table, table.removesuffix("_history")))
        or (not step.shows_its_inputs and (name in upstream or table in (step.query or "").lower()))
        for name, step in defined.steps.items()
    )
