"""Detecting that the warehouse has lost committed data: it was deleted, damaged or restored.

Every commit records its fencing token in the warehouse, and then in the store. A table is lost if
the warehouse has a lower token than the store, if somebody dropped it, or if another workspace took
it over. Every table built from a lost one loses its data-through.
"""

import re
import threading
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from sqlmodel import Session, col, func, select

from core import warehouse
from core.errors import BynineError, blaming
from core.model.definitions import Definitions
from core.model.lineage import lineage_of
from core.model.problems import ProblemKind
from core.model.requests import ExtractRequest, Request
from core.model.steps import CommandStep, ExtractStep, SelectStep, SqlStep, Step
from core.steps import connect
from core.steps.context import Outcome, StepContext
from core.store import (
    job_state,
    key_values,
    ledger,
    locks,
    problems,
    sync_state,
    table_state,
    warehouse_tables,
)
from core.store.runs import UNFINISHED, Run, StepRun
from core.store.table_state import TableState
from core.store.warehouse_tables import WarehouseTable
from core.store.workspace import Workspace
from core.text import counted, listed
from core.warehouse import dbt_models, ownership
from core.warehouse.base import Warehouse, WriterLease
from core.warehouse.damage import DamagedError, LostError, outside_version
from core.warehouse.ownership import Owner

_CHECKED = "warehouse_checked"
_WAIT_SECONDS = 1
_SHARED_SECONDS = 1


class _Check(NamedTuple):
    began: float
    newest_run: int
    found_loss: bool


_last_checks = WeakKeyDictionary[Workspace, _Check]()


def check(workspace: Workspace, lease: WriterLease) -> None:
    """Record the tables that are lost. If the whole warehouse is, also raise LostError."""
    # Read the store first. A commit in between only puts the warehouse ahead, which is no loss.
    with workspace.store.read() as session:
        expected = warehouse_tables.fences(session)
    found: dict[str, int] = {}
    file = warehouse.embedded_file(workspace.warehouse_url)
    try:
        if file is None or file.exists():
            with warehouse.opened(workspace.warehouse_url, lease) as opened:
                found = _own_fences(opened, connect.owner(workspace), expected)
                absent = found.keys() - opened.tables()
                dropped = _dropped(workspace, absent) | _dropped_models(workspace, opened, found)
                found |= dict.fromkeys(dropped, 0)
    except LostError:
        _record_lost(workspace, expected)
        raise
    _record_lost(workspace, {t: fence for t, fence in expected.items() if found.get(t, 0) < fence})


def _own_fences(opened: Warehouse, owner: Owner, expected: Mapping[str, int]) -> dict[str, int]:
    """The fence of the last commit to each of this workspace's tables.

    A copy of the workspace has lost nothing while the last commit is the one that it knows of.
    """
    return {
        table: record.fence
        for table, record in ownership.records(opened).items()
        if not record.is_replaced
        and (record.belongs_to(owner) or record.fence == expected.get(table))
    }


def _dropped(workspace: Workspace, absent: set[str]) -> set[str]:
    """Return the absent tables that should exist.

    Their steps have built them as now defined, and no `sql` step seems to drop or rename them.
    """
    if not absent:
        return set()
    with workspace.store.read() as session:
        definitions = workspace.definitions(session)
        made = {
            name.lower()
            for name in (*definitions.loaded_tables, *definitions.steps_of(SelectStep))
            if name.lower() in absent
            and (last := session.get(TableState, name))
            and last.definition_hash == definitions.step_hash(name)
        }
    for step in definitions.steps_of(SqlStep).values() if made else ():
        if (words := set(re.findall(r"\w+", step.sql.lower()))) & {"drop", "rename"}:
            made -= words
    return made


def _dropped_models(workspace: Workspace, opened: Warehouse, recorded: Collection[str]) -> set[str]:
    """Return the models that dbt has built as now defined, and that the warehouse lacks."""
    lineage = lineage_of(workspace.definitions())
    models = {name: model for name, model in lineage.models.items() if name.lower() in recorded}
    if not (absent := models.keys() - dbt_models.columns(opened, models).keys()):
        return set()
    with workspace.store.read() as session:
        states = table_state.of_tables(session, absent)
        # On PostgreSQL, dbt and loads drop views that the run then makes again.
        unfinished = select(StepRun.step).where(col(StepRun.status).in_(UNFINISHED))
        coming = set(session.exec(unfinished)) if opened.has_schemas else set()
    return {
        name.lower()
        for name, state in states.items()
        if state.definition_hash == models[name].checksum and state.step not in coming
    }


def check_if_changed(workspace: Workspace) -> None:
    """Check the warehouse if it may have changed.

    This is cheap enough to call often. It never waits long, and never takes a DuckDB file from a
    running step.
    """
    file, now = warehouse.embedded_file(workspace.warehouse_url), workspace.now()
    version = f"{file} {outside_version(file)}" if file else f"{now:%Y-%m-%d %H:%M}"
    with workspace.store.read() as session:
        if version == key_values.get(session, _CHECKED) or not warehouse_tables.fences(session):
            return
        if file and file.exists() and locks.locked(session):
            return
    deadline = time.monotonic() + _WAIT_SECONDS

    def give_up() -> None:
        if file and time.monotonic() > deadline:
            raise TimeoutError

    with suppress(TimeoutError):
        with suppress(BynineError):  # `doctor` and the next run say why it cannot be opened
            check(workspace, WriterLease(check=give_up))
        with workspace.store.write() as session:
            key_values.put(session, _CHECKED, version)


def check_before(context: StepContext, work: Step | Request) -> bool:
    """Check once in a run, before it first uses the warehouse. Returns whether tables are lost."""
    if not (_uses_warehouse(work) or _builds_on_warehouse(context)):
        return False
    lock, results = _lock_and_result_of_run(context.workspace, context.run_id)
    with lock:
        if not results:
            results.append(_check_and_set_aside_damage(context))
    return results[0]


def _check_and_set_aside_damage(context: StepContext) -> bool:
    """Check the warehouse, setting a damaged file aside. Return whether tables are lost.

    Runs that start together share one check, if they were requested before it began.
    """
    workspace, began = context.workspace, time.monotonic()
    last = _last_checks.get(workspace)
    if last and context.run_id <= last.newest_run and began - last.began < _SHARED_SECONDS:
        return last.found_loss
    with workspace.store.read() as session:
        if session.exec(select(WarehouseTable.name).limit(1)).first() is None:
            return False  # bynine has written nothing, so it must not move a damaged file
        newest_run = session.exec(select(func.max(Run.id))).one() or 0
    now = workspace.now()
    try:
        with blaming("warehouse", "warehouse"):
            check(workspace, connect.lease(context))
    except DamagedError as error:
        if kept := error.set_aside(f"damaged-{now:%Y%m%d-%H%M%S}-{context.run_id}"):
            text = f"The warehouse file was damaged, and is made anew. It is kept as {kept}."
            context.log(text)
            with workspace.store.write() as session:
                kind = ProblemKind.DATA_LOST
                problems.report(session, kind, "warehouse", text, now, context.run_id)
    with workspace.store.read() as session:
        found_loss = bool(warehouse_tables.lost(session))
    _last_checks[workspace] = _Check(began, newest_run, found_loss)
    return found_loss


def _builds_on_warehouse(context: StepContext) -> bool:
    definitions, names = context.definitions, [context.name] if context.inputs_through else []
    upstream = definitions.steps_for(names, with_inputs=True)
    return any(_uses_warehouse(definitions.steps[name]) for name in upstream)


def _uses_warehouse(work: Step | Request) -> bool:
    if isinstance(work, ExtractRequest):
        return work.load
    return not (isinstance(work, CommandStep) or (isinstance(work, ExtractStep) and work.format))


def lost_steps(session: Session, definitions: Definitions) -> list[str]:
    """The steps and dbt models whose tables are lost, and have not been filled since."""
    lost = warehouse_tables.lost(session)
    return [name for name in lineage_of(definitions).step_of if name.lower() in lost]


def lost_message(definitions: Definitions, lost: list[str]) -> str:
    jobs = [
        job for job, tables in lineage_of(definitions).tables_of_job.items() if {*lost} & {*tables}
    ]
    return (
        f"The warehouse has lost {counted(len(lost), 'table')}: {listed(lost)}. It was deleted, "
        "damaged or replaced by an older copy, or somebody dropped tables or took them over. "
    ) + (f"To mend that, run {listed(jobs)}." if jobs else "A full load mends that.")


def with_lost_files(
    context: StepContext, loaded: set[str], in_folder: Collection[str], outcome: Outcome
) -> Outcome:
    """Warn of files whose rows the table no longer has, and that cannot be loaded again."""
    workspace, step = context.workspace, context.name
    with workspace.store.read() as session:
        before = warehouse_tables.loaded_files(session, step)
    lost = sorted(before.difference(loaded, in_folder))
    if not lost and loaded <= before:
        return outcome
    text = (
        f"The rows of {counted(len(lost), 'file')} are lost: {listed(lost, 10)}. The warehouse no "
        "longer has them, nor does the folder. Put the files back, or restore a backup."
    )
    with workspace.store.write() as session:
        context.confirm_lock(session)
        warehouse_tables.set_loaded_files(session, step, (before | loaded).difference(lost))
        if lost:
            kind, run = ProblemKind.DATA_LOST, context.run_id
            problems.report(session, kind, step, text, workspace.now(), run, variant=str(run))
    return replace(outcome, warnings=(*outcome.warnings, text)) if lost else outcome


def _record_lost(workspace: Workspace, fences: dict[str, int]) -> None:
    if not fences:
        return
    with workspace.store.write() as session:
        definitions = workspace.definitions(session)
        for name, _ in fences.items() & warehouse_tables.fences(session).items():
            session.get_one(WarehouseTable, name).is_lost = True
        lost = {name for name in lost_steps(session, definitions) if name.lower() in fences}
        for name in lost & definitions.loaded_tables.keys():
            dataset, table = definitions.loaded_tables[name], ledger.table_destination(name)
            ledger.forget(
                session, dataset, table, ledger.delivered(session, dataset, table).by_slice
            )
            sync_state.forget(session, [table])
        if irreplaceable := [
            name for name in sorted(lost) if _cannot_be_rebuilt(definitions, name)
        ]:
            text = (
                f"The warehouse has lost {listed(irreplaceable)}. No run brings back a history, or "
                "rows that the source has deleted. If you need those, restore a backup."
            )
            problems.report(session, ProblemKind.DATA_LOST, irreplaceable[0], text, workspace.now())
        lineage = lineage_of(definitions)
        affected = lineage.downstream(lost)
        table_state.hold_back(session, affected, None)
        if lost:
            text = lost_message(definitions, lost_steps(session, definitions))
            kind, now = ProblemKind.LOST, workspace.now()
            loss = problems.report(
                session, kind, "warehouse", text, now, can_pass=True, tables=lost
            )
            # What was built from them has lost its data-through, and must be built again too.
            built = table_state.of_tables(session, affected)
            to_rebuild = [name for name in built if lineage.jobs_of_table[name]]
            problems.attach(session, loss.id, to_rebuild, is_skipped=True)
        for name, job in definitions.jobs.items():
            if not affected.isdisjoint(definitions.targets_of(job)):
                state = job_state.of_job(session, name)
                state.lost_at = workspace.now()
                session.add(state)


def _cannot_be_rebuilt(definitions: Definitions, name: str) -> bool:
    if model := lineage_of(definitions).models.get(name):
        return model.materialized == "snapshot"
    step, dataset = definitions.steps[name], definitions.loaded_tables.get(name)
    if dataset:
        return definitions.datasets[dataset].deletes != "remove"
    return isinstance(step, SelectStep) and step.history


@lru_cache(maxsize=256)
def _lock_and_result_of_run(workspace: Workspace, run_id: int) -> tuple[threading.Lock, list[bool]]:
    return threading.Lock(), []
