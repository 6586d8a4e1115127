"""Whether workers on a shared store see the same warehouse, package folder and inboxes."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path
from uuid import uuid4

from sqlalchemy import URL

from core import libpq, processes, warehouse
from core.errors import BynineError
from core.model.steps import FilesStep
from core.steps.files.inbox import folder_of
from core.store.workers import Worker
from core.store.workspace import Workspace
from core.warehouse.base import WriterLease

# Machines may mount one folder at different paths, so a folder is identified by this marker file.
MARKER = ".bynine-folder"
MISSING = "missing"
_UNKNOWN = ""

_ADVICE = {
    "warehouse": "A DuckDB file serves one machine. Give them all one PostgreSQL warehouse, "
    "and one schema in it.",
    "package": "Set package_folder under [settings] to a folder that every machine shares.",
    "inbox": "Put it in a folder that every machine shares.",
}


def seen(workspace: Workspace) -> dict[str, str]:
    """The identity of the warehouse, package folder and each inbox, as this process sees them."""
    if workspace.store.is_sqlite:
        return {}
    definitions = workspace.definitions()
    folder = definitions.settings.package_folder or "in the workspace"
    found = {f"package folder ({folder})": _folder(workspace.package_folder, create=True)}
    for inbox in {folder_of(step.files) for step in definitions.steps_of(FilesStep).values()}:
        found[f"inbox ({inbox.as_posix()})"] = _folder(inbox, create=False)
    where = definitions.warehouse.url or "in the workspace"
    found[f"warehouse ({where})"] = _warehouse(workspace)
    return found


def difference(mine: Mapping[str, str], others: Iterable[Worker]) -> str | None:
    """Describe the first worker whose storage differs from `mine`, or return None if all agree."""
    for other in others:
        problems = [
            f"This worker does not see the same {place} as the one on {other.host} "
            f"(process {other.pid}). {_ADVICE[place.split()[0]]}"
            for place, identity in mine.items()
            if identity and other.storage.get(place) not in (None, _UNKNOWN, MISSING, identity)
        ]
        if problems:
            return "\n".join(problems)
    return None


def refusal(worker: str, mine: Mapping[str, str], engines: Sequence[Worker]) -> str | None:
    """Why this engine must stop, or None if it may run.

    It must stop if its storage differs from an older engine's, or if it lacks a place that any
    other engine can see.
    """
    older = takewhile(lambda other: other.id != worker, engines)
    lacking = {place: identity for place, identity in mine.items() if identity == MISSING}
    others = (other for other in engines if other.id != worker)
    return difference(mine, older) or difference(lacking, others)


def _folder(path: Path, *, create: bool) -> str:
    marker = path / MARKER
    with suppress(OSError):  # it is marked already, read-only or missing
        if create:
            path.mkdir(parents=True, exist_ok=True)
        with marker.open("x", encoding="ascii") as file:
            file.write(uuid4().hex)
    try:
        return marker.read_text("ascii")
    except OSError:
        return "unmarked" if path.is_dir() else MISSING


def _warehouse(workspace: Workspace) -> str:
    try:
        url = workspace.warehouse_url
    except BynineError:
        return MISSING
    if url.get_backend_name() == "duckdb":
        return f"{processes.machine()} {Path(url.database or '').resolve()}"
    import psycopg

    try:
        return _schema(url)
    except (psycopg.Error, BynineError):
        return _UNKNOWN


@cache
def _schema(url: URL) -> str:
    """The warehouse's database id and schema.

    The id is the same under any host name. The schema is included because two roles may have
    different search paths.
    """
    database = libpq.database_id(url)
    with warehouse.opened(url, WriterLease()) as opened:
        return f"{database} {opened.schema}"
