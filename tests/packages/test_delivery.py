"""Packages appear whole or not at all, whatever happens to the run."""

import hashlib
import sys
from dataclasses import replace

import pytest

from core import steps
from core.maintenance import package_retention
from core.packages import folders
from core.services import packages, requests
from core.steps.context import StoppedError
from core.store import ledger
from core.store.runs import Status
from core.timing.clock import system_clock
from tests.support.packages import manifest_of, read_back
from tests.support.processes import started
from tests.support.steps import queue, run_now, step_context
from tests.support.tenants import extract, finish, wanted

pytestmark = pytest.mark.usefixtures("helpdesk")


def files_in(workspace):
    return sorted(path for path in workspace.package_folder.rglob("*") if path.is_file())


def has_ledger(workspace):
    with workspace.store.read() as session:
        return bool(ledger.destinations(session, "tickets"))


def context_of(workspace, **fields):
    return step_context(workspace, "extract", run_id=queue(workspace, wanted()).id, **fields)


def test_the_manifest_has_the_window_schema_counts_and_checksums(admin):
    folder = extract(admin, "tickets", "plans", first="2025-03-09", last="2025-03-09")["7"]

    manifest = manifest_of(folder)
    window = ("2025-03-09T00:00:00+00:00", "2025-03-10T00:00:00+00:00")
    assert (manifest["slice"], manifest["zone"]) == ("7", "Asia/Singapore")
    assert (manifest["start"], manifest["end"]) == window
    tickets, plans = manifest["datasets"].values()
    assert (tickets["rows"], plans["rows"], plans["start"]) == (1, 1, None)
    assert tickets["columns"][-2:] == [
        {"name": "modified_at", "type": "timestamp[us, tz=UTC]"},
        {"name": "modified_at_text", "type": "string"},
    ]
    assert manifest["files"] == [
        {"path": path, "bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
        for path in ("plans/part-00001.parquet", "tickets/part-00001.parquet")
        for data in [(folder / path).read_bytes()]
    ]
    assert [row["modified_at_text"] for row in read_back(folder, "tickets")] == [
        "2025-03-10 07:59:59"
    ]


def test_rows_of_no_declared_slice_are_reported(workspace):
    lines = []
    outcome = steps.run(context_of(workspace, lines=lines), wanted())

    assert (outcome.rows, outcome.details["undeclared_rows"]) == (4, 2)
    assert "tickets: rows of no declared slice, in no package: 2." in lines


def test_with_no_slices_declared_one_package_has_every_row(admin, define):
    define(
        """
        connections.helpdesk.url = "sqlite:///helpdesk.db"
        datasets.tickets = { connection = "helpdesk", table = "tickets", slice_column = "tenant" }
        """,
        prune=True,
    )
    made = extract(admin)
    assert list(made) == ["all"] and len(read_back(made["all"], "tickets")) == 6


def test_two_steps_of_one_run_make_their_own_packages(workspace, admin, define):
    define(
        """
        steps.nightly = { layer = "ods", extract = "tickets", format = "csv" }
        steps.weekly = { layer = "ods", extract = "tickets", format = "sqlite" }
        jobs.deliver.targets = ["nightly", "weekly"]
        """
    )
    run = run_now(workspace, "deliver")

    made = [folder for each, folder in packages.folders(admin, run.id) if each.slice == "7"]
    assert sorted(folder.name for folder in made) == [
        "20250312T120000Z-run1-nightly",
        "20250312T120000Z-run1-weekly",
    ]


def test_a_failure_in_the_last_slice_leaves_no_package_at_all(workspace, admin, helpdesk):
    helpdesk("update tickets set subject = printf('%.40000c', 'x') where tenant = 8")
    run = requests.run_here(admin, wanted("plans", "tickets", format="xlsx"))

    assert run.status is Status.FAILED and "column 'subject'" in run.error
    assert files_in(workspace) == [] and not has_ledger(workspace)


def test_a_folder_that_cannot_be_made_for_one_slice_stops_them_all(workspace, admin):
    workspace.package_folder.mkdir()
    (workspace.package_folder / "8").touch()
    run = requests.run_here(admin, wanted())

    assert "Packages cannot be written in" in run.error
    assert files_in(workspace) == [workspace.package_folder / "8"]
    assert packages.newest(admin) == [] and not has_ledger(workspace)


def test_a_worker_that_lost_its_hold_publishes_nothing(workspace):
    def lost(session):
        raise StoppedError("The hold was lost.")

    with pytest.raises(StoppedError):
        steps.run(context_of(workspace, confirm_lock=lost), wanted())
    assert files_in(workspace) == [] and not has_ledger(workspace)


def test_a_cancel_while_packages_are_being_written_stops_them(workspace):
    def cancel_on_writing(rows, expected):
        if expected == 4:
            context.stop.request("It was cancelled.")

    context = context_of(workspace, progress=cancel_on_writing)
    with pytest.raises(StoppedError):
        steps.run(context, wanted(format="sqlite"))
    assert files_in(workspace) == []


def test_a_run_executed_twice_delivers_once(workspace, admin, clock):
    context = context_of(workspace)
    first = steps.run(context, wanted(kind="catch_up"))
    before = {path: path.read_bytes() for path in files_in(workspace)}
    clock.advance(hours=1)
    second = steps.run(replace(context, fence=context.fence + 1), wanted(kind="catch_up"))

    assert (second.rows, second.data_through) == (first.rows, first.data_through)
    assert {path: path.read_bytes() for path in files_in(workspace)} == before
    assert len(packages.newest(admin)) == 2


DIES = """
import os, pathlib, sys
from core.engine import in_process
from core.store.workspace import Workspace
from core.packages import manifest

def die_at_the_second(real, calls=[]):
    return lambda *args: os._exit(9) if calls else calls.append(1) or real(*args)

owner, name = (manifest, "seal") if sys.argv[1] == "writing" else (pathlib.Path, "rename")
setattr(owner, name, die_at_the_second(getattr(owner, name)))
in_process.finish(Workspace.open(), 1)
"""


@pytest.fixture
def kill(workspace, admin, tmp_path):
    """Runs a request in a process that dies at the given moment."""
    workspace.now = system_clock

    def run(moment):
        request = requests.submit(admin, wanted(format="sqlite"))
        with started(moment, log=tmp_path / "log", command=[sys.executable, "-c", DIES]) as process:
            assert process.wait() == 9, (tmp_path / "log").read_text()
        return request

    return run


def test_a_run_killed_before_it_commits_leaves_nothing(workspace, admin, kill):
    request = kill("writing")
    assert list(workspace.package_folder.glob("[0-9]*/*")) == []
    assert packages.newest(admin) == [] and not has_ledger(workspace)

    assert finish(admin, request).status is Status.CRASHED
    made = extract(admin, format="csv")
    assert {path.parent for path in files_in(workspace)} == set(made.values())


def test_a_run_resumed_after_a_kill_keeps_none_of_the_killed_attempt_s_rows(workspace, kill):
    request = kill("writing")
    staging = workspace.package_folder / ".staging"
    assert list(staging.rglob("package.sqlite"))
    context = step_context(workspace, "extract", run_id=request.run_id)
    steps.run(replace(context, fence=2**60), request.wanted)
    assert list(staging.iterdir()) == []


def test_packages_committed_before_a_kill_are_all_published_after_it(workspace, admin, kill):
    kill("moving")
    assert len(list(workspace.package_folder.glob("[0-9]*/*"))) == 1
    package_retention.prune(workspace)

    found = sorted(workspace.package_folder.glob("*/*"))
    assert found == [folder for _, folder in packages.folders(admin, 1)]
    assert [len(read_back(folder, "tickets")) for folder in found] == [3, 1]


def test_a_run_resumed_after_a_kill_publishes_each_package_once(workspace, admin, kill):
    request = kill("moving")
    context = step_context(workspace, "extract", run_id=request.run_id)
    steps.run(context, request.wanted)
    finish(admin, request)
    package_retention.prune(workspace)

    assert [path.name for path in files_in(workspace)] == ["manifest.json", "package.sqlite"] * 2


def test_nothing_is_deleted_by_default(workspace, admin, clock):
    made = extract(admin)
    clock.advance(days=5000)
    package_retention.prune(workspace)
    assert made["7"].exists() and len(packages.newest(admin)) == 2


def test_packages_past_their_time_are_deleted_and_the_ledger_stays(workspace, admin, clock, define):
    define('settings.keep_packages = "30d"')
    old = extract(admin)
    clock.advance(days=29)
    recent = extract(admin, slices=["7"])
    clock.advance(days=2)
    package_retention.prune(workspace)

    assert [folder.exists() for folder in (*old.values(), recent["7"])] == [False, False, True]
    assert len(packages.newest(admin)) == 1 and has_ledger(workspace)


def test_what_a_dead_run_half_built_is_cleared_but_not_a_live_run_s(workspace, admin):
    extract(admin)
    live = queue(workspace, wanted())
    staging = workspace.package_folder / folders.STAGING
    for name in ("1.extract.5", f"{live.id}.extract.6"):
        (staging / name / "7").mkdir(parents=True)
    package_retention.prune(workspace)

    assert [each.name for each in staging.iterdir()] == [f"{live.id}.extract.6"]
