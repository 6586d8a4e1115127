"""Telling admins when a source has gained a table that no dataset reads."""

import json
import threading
from contextlib import suppress
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from functools import lru_cache

from sqlmodel import Session

from core.errors import BynineError
from core.model.problems import ProblemKind
from core.steps.context import StepContext
from core.steps.extract import read
from core.store import key_values, problems
from core.store.workspace import Workspace, database_at
from core.text import counted, listed

# A job that runs more often than this lists its source's tables only this often.
_PAUSE = timedelta(hours=1)
_MAX_NAMED = 20


def report(context: StepContext, datasets: tuple[str, ...]) -> None:
    """Report new tables in these datasets' connections. Each is listed once in a job's run."""
    definitions = context.definitions
    if context.job not in definitions.jobs:
        return
    for connection in dict.fromkeys(definitions.datasets[name].connection for name in datasets):
        is_first = _once(context.workspace, context.run_id, connection).acquire(blocking=False)
        if is_first and _is_due(context, connection):
            # The step's own work is done, and must not fail for a notice.
            with suppress(BynineError):
                with read.session(context, connection) as source:
                    names = source.table_names()
                with context.workspace.store.write() as session:
                    _compare(context, session, connection, names)


@lru_cache(maxsize=256)
def _once(workspace: Workspace, run_id: int, connection: str) -> threading.Lock:
    return threading.Lock()


def _is_due(context: StepContext, connection: str) -> bool:
    interval = context.definitions.jobs[context.job].trigger.interval
    if interval is None or interval >= _PAUSE:
        return True
    with context.workspace.store.read() as session:
        at = json.loads(key_values.get(session, _key(connection)) or "{}").get("at")
    return at is None or abs(context.workspace.now() - datetime.fromisoformat(at)) >= _PAUSE


def _compare(context: StepContext, session: Session, connection: str, names: list[str]) -> None:
    """Compare a connection's tables with the last list, and open one notice for all new ones.

    The first list of a database is only stored.
    """
    definitions, now = context.definitions, context.workspace.now()
    address = context.workspace.source_address(definitions.connections[connection])
    stored = json.loads(key_values.get(session, _key(connection)) or "{}")
    if stored.get("address") != address:
        stored = {"tables": names, "new": []}
    notice = problems.find(session, ProblemKind.NEW_TABLES, connection)
    arrived = _unread(context, connection, set(names) - set(stored["tables"]))
    earlier = _unread(context, connection, set(names) & set(stored["new"] if notice else ()))
    new = sorted(arrived | earlier)
    if arrived or not new:  # closing and reopening the notice sends a new alert
        problems.close(session, notice, now)
    if new:
        text = (
            f"'{connection}' has {counted(len(new), 'new table')} that no dataset reads: "
            f"{listed(new, _MAX_NAMED)}. To copy them too, mirror it again."
        )
        found_by = context.run_id if arrived else None
        problems.report(session, ProblemKind.NEW_TABLES, connection, text, now, found_by)
    seen = {"address": address, "at": now.isoformat(), "tables": names, "new": new}
    key_values.put(session, _key(connection), json.dumps(seen))


def _unread(context: StepContext, connection: str, names: set[str]) -> set[str]:
    """Return those of the tables that no dataset reads and no mirror skips."""
    if not names:
        return names
    workspace, definitions = context.workspace, context.definitions
    defined = definitions.connections[connection]
    datasets = [each for each in definitions.datasets.values() if each.connection == connection]
    # A dataset may name the schema of a table that is listed without it.
    read = {name for each in datasets if each.table for name in _spellings(each.table)}
    skipped = ["_bynine_*", *(defined.mirror.skip if defined.mirror else ())]
    source, warehouse = workspace.source_url(defined), workspace.warehouse_of(definitions)
    if database_at(source) == database_at(warehouse):
        skipped += definitions.graph.step_of_table

    def is_skipped(name: str) -> bool:
        return any(fnmatchcase(each, skip.lower()) for each in _spellings(name) for skip in skipped)

    return {name for name in names if name.lower() not in read and not is_skipped(name)}


def _spellings(name: str) -> set[str]:
    """Return the name in lower case, both with and without its schema."""
    return {name.lower(), name.lower().rpartition(".")[2]}


def _key(connection: str) -> str:
    return f"tables of {connection}"
