"""Building the sample workspace, and keeping its sources alive."""

import json
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from random import Random

from filelock import FileLock, Timeout

from core import pool
from core.demo import feeds, helpdesk, history
from core.errors import BynineError, InputError, log_errors
from core.model.requests import ExtractKind, ExtractRequest
from core.model.roles import Role
from core.services import definitions, external_runs, jobs, requests, runs, shortfalls
from core.services.access import Caller
from core.store import key_values
from core.store.runs import Status
from core.store.workspace import DEMO_FOLDER, Workspace
from core.timing.windows import Window

SUPER_USERS_SITE = "Singapore"

_HERE = Path(__file__).parent
_MARKER = "SAMPLE-DATA.txt"
_LABEL = "Sample data"


def admin(workspace: Workspace) -> Caller:
    return Caller(workspace, "demo admin", Role.ADMIN)


def super_user(workspace: Workspace) -> Caller:
    return Caller(workspace, "demo super user", Role.SUPER_USER, frozenset([SUPER_USERS_SITE]))


@pool.enabled()  # so that each of its runs reuses what the last one opened
def build(home: Path) -> Workspace:
    """A new sample workspace, in a folder of its own under `home`. Its jobs have a history."""
    folder = _emptied(home if (home / _MARKER).exists() else home / DEMO_FOLDER)
    workspace = Workspace(folder)
    caller, now = admin(workspace), workspace.now()
    past, source, random = Window(now - history.LENGTH, now), folder / "helpdesk.sqlite", Random(9)
    helpdesk.create(source, past.start, random)
    feeds.deliver_files(folder / "inbox", Window(now - timedelta(hours=25), now))

    text = "\n".join(
        (_HERE / f"{name}.toml").read_text("utf-8") for name in ("offices", "pipeline")
    )
    python = json.dumps(sys.executable, ensure_ascii=False)
    (folder / "workspace.toml").write_text(text.replace('"$python"', python), "utf-8")
    with history.clock_at(workspace, past.start):
        definitions.apply(caller, folder / "workspace.toml")
    with workspace.store.write() as session:
        key_values.put(session, "demo", _LABEL)
    workspace.is_demo = True

    history.replay(workspace, "global", source, past, random)
    _report_outside_runs(caller, Window(now - timedelta(days=31), now), now)
    _request_extracts(caller)
    today, reason = now.date(), f"{_LABEL}: few tickets come in the missing hours"
    shortfalls.accept(
        caller, "Delhi", today, owner="BI team", reason=reason, until=today + timedelta(90)
    )
    return workspace


@contextmanager
def alive(workspace: Workspace) -> Iterator[None]:
    """Tickets change, files arrive and the other scheduler reports, until the block ends."""
    caller, stopping = admin(workspace), threading.Event()

    def feed() -> None:
        # In this order, the job that takes files as they come is ahead of the nightly ones.
        opened = workspace.now()
        since = opened - timedelta(minutes=5)
        with log_errors("Running the finance jobs"):
            for job in ("transactions_as_they_come", "finance_fixed", "finance_relative"):
                _run(caller, job)
        while not stopping.wait(20):
            with log_errors("Feeding the demo"):
                window = Window(since, workspace.now())
                feeds.deliver_files(workspace.home / "inbox", window)
                _report_outside_runs(caller, window, opened)
                since = window.end

    # The source runs in its own process, because two SQLite libraries in one process cannot share
    # locks.
    command = [sys.executable, "-I", helpdesk.__file__, str(workspace.home / "helpdesk.sqlite")]
    with subprocess.Popen(command, stdin=subprocess.PIPE):
        threading.Thread(target=feed, name="bynine-demo", daemon=True).start()
        try:
            yield
        finally:
            stopping.set()


def _emptied(folder: Path) -> Path:
    if folder.exists() and any(folder.iterdir()) and not (folder / _MARKER).exists():
        raise InputError(f"{folder} holds something other than the demo. Choose another --home.")
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        _lock(folder.resolve()).acquire(timeout=0)
    except Timeout:
        raise InputError(
            "The demo is running already. For a second, give another --home."
        ) from None
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(mode=0o700)
    (folder / _MARKER).write_text("The bynine demo deletes this folder at every start.\n", "utf-8")
    return folder


@cache
def _lock(folder: Path) -> FileLock:
    """The folder's lock. It is cached, so that it stays acquired until the process ends."""
    return FileLock(folder.with_name(f"{folder.name}.lock"), thread_local=False)


def _run(caller: Caller, job: str) -> None:
    run = runs.finish(caller, jobs.start(caller, job, reason=_LABEL).id)
    if run.status is not Status.SUCCEEDED:
        raise BynineError(f"The demo's job {job} failed. {run.error}")


def _report_outside_runs(caller: Caller, ending: Window, opened: datetime) -> None:
    table = feeds.outside_runs(caller.workspace.definitions(), ending, opened)
    if b"\n" in table:
        external_runs.import_file(caller, "sample-runs.csv", table, _LABEL)


def _request_extracts(caller: Caller) -> None:
    """Make sample extracts.

    The last slice gets no full one, only two deltas with a hole between.
    """
    *settled, newcomer = map(str, helpdesk.SLICES)
    datasets, today = ("tickets", "customers"), caller.workspace.now().date()
    full = ExtractRequest(datasets=datasets, slices=tuple(settled), kind=ExtractKind.FULL)
    requests.run_here(caller, full, _LABEL)
    for first, last in ((14, 9), (5, 1)):
        dates = {"first": today - timedelta(first), "last": today - timedelta(last)}
        delta = {"slices": (newcomer,), "kind": ExtractKind.DATED, **dates}
        requests.run_here(caller, full.model_copy(update=delta), _LABEL)
    wanted = ExtractRequest(datasets=("tickets",), kind=ExtractKind.LAST_DAYS, days=7)
    requests.submit(super_user(caller.workspace), wanted, reason=f"{_LABEL}: the weekly review")
