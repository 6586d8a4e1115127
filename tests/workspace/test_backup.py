import subprocess
import sys
import threading

import pytest

from core import scratch
from core.engine import liveness
from core.errors import InputError
from core.maintenance import backups, retention
from core.model.roles import Role
from core.services import audit, definitions, jobs, maintenance, packages, runs, warehouse
from core.services.access import Caller
from core.store.workspace import Workspace
from core.warehouse.duckdb.file import shared
from tests.support.company import TENANTS, two_tenants
from tests.support.servers import on_both_stores

SECRET = "postgresql://reader:s3cret-word@db.example/x"


@pytest.fixture
def company(admin, define, tmp_path):
    two_tenants(admin, define, tmp_path)
    define(f'[connections.other]\nurl = "{SECRET}"')


def everything(caller):
    return (
        definitions.export(caller),
        caller.workspace.definitions().connections["other"].url.reveal(),
        [runs.RunReport.of(run) for run in runs.history(caller)],
        [
            b"".join(packages.download(caller, each.id).chunks).count(b"manifest.json")
            for each in packages.newest(caller)
        ],
        warehouse.query(caller, "select subject from ods_tickets order by id"),
    )


@on_both_stores
def test_a_restored_workspace_is_whole_and_carries_on(
    admin, company, tmp_path, clock, store_url, request
):
    before = everything(admin)
    assert maintenance.backup(admin, tmp_path / "saved.zip") == backups.Contents(True, 2)
    other_store = store_url and request.getfixturevalue("postgres_url")
    backups.restore(
        tmp_path / "saved.zip",
        tmp_path / "new",
        other_store,
        by="ops",
        prepare=liveness.forget_workers,
    )

    restored = Caller(Workspace(tmp_path / "new", clock, other_store), "admin", Role.ADMIN)
    assert everything(restored) == before
    (entry,) = audit.entries(restored, audit.AuditFilter(action="restore"))
    assert (entry.who, entry.target) == ("ops", "saved.zip")
    assert runs.finish(restored, jobs.start(restored, "global").id).status == "succeeded"
    restored.workspace.close()


def test_backups_made_while_jobs_run_all_carry_on(admin, company, tmp_path):
    stop = threading.Event()

    def keep_running():
        while not stop.is_set():
            runs.finish(admin, jobs.start(admin, "global").id)

    busy = threading.Thread(target=keep_running)
    busy.start()
    try:
        for number in range(4):
            maintenance.backup(admin, tmp_path / f"{number}.zip")
    finally:
        stop.set()
        busy.join()
    assert {run.status for run in runs.history(admin)} == {"succeeded"}
    for number in range(4):
        backups.restore(
            tmp_path / f"{number}.zip",
            tmp_path / str(number),
            None,
            by="ops",
            prepare=liveness.forget_workers,
        )
        restored = Caller(Workspace(tmp_path / str(number)), "admin", Role.ADMIN)
        jobs.start(restored, "global")
        ended = {runs.finish(restored, run.id).status for run in reversed(runs.history(restored))}
        assert ended == {"succeeded"}
        assert everything(restored)[-1] == everything(admin)[-1]


def test_nothing_is_overwritten(admin, company, tmp_path, workspace):
    maintenance.backup(admin, tmp_path / "saved.zip")
    with pytest.raises(InputError, match="exists already"):
        maintenance.backup(admin, tmp_path / "saved.zip")
    with pytest.raises(InputError, match="exists already"):
        backups.restore(
            tmp_path / "saved.zip", workspace.home, None, by="ops", prepare=liveness.forget_workers
        )


def test_a_damaged_backup_leaves_no_workspace(admin, company, tmp_path):
    maintenance.backup(admin, tmp_path / "saved.zip")
    damaged = bytearray((tmp_path / "saved.zip").read_bytes())
    damaged[200:300] = bytes(100)
    (tmp_path / "saved.zip").write_bytes(damaged)
    with pytest.raises(InputError, match="damaged"):
        backups.restore(
            tmp_path / "saved.zip",
            tmp_path / "new",
            None,
            by="ops",
            prepare=liveness.forget_workers,
        )
    assert list((tmp_path / "new").iterdir()) == []


def test_the_commands_back_up_restore_and_move_to_postgresql(
    company, bynine, postgres_url, monkeypatch
):
    bynine("backup", "saved.zip")
    bynine("restore", "saved.zip", "--home", "new")
    history = bynine("runs", "--json")
    monkeypatch.setenv("BYNINE_DATABASE_URL", postgres_url)
    bynine("move-store", "--home", "new")
    assert bynine("runs", "--json", "--home", "new") == history
    assert bynine("run", "global", "--json", "--home", "new")["run"] == history[0]["run"] + 1
    rows = bynine("sql", "select subject from ods_tickets", "--json", "--home", "new")
    assert {row["subject"] for row in rows} == set(TENANTS.values())
    assert "holds a workspace already" in bynine("move-store", status=2)

    monkeypatch.delenv("BYNINE_DATABASE_URL")
    assert "moved to PostgreSQL" in bynine("runs", "--home", "new", status=2)


def test_a_file_where_the_warehouse_belongs_stops_a_restore(admin, define, tmp_path):
    define(
        f'[warehouse]\nurl = "duckdb:///{(tmp_path / "own.duckdb").as_posix()}"\n'
        '[steps.one]\nlayer = "ods"\nselect = "select 1 as n"\n[jobs.one]\ntargets = ["one"]'
    )
    runs.finish(admin, jobs.start(admin, "one").id)
    maintenance.backup(admin, tmp_path / "saved.zip")
    shared(tmp_path / "own.duckdb")._close_if_unused()  # Windows cannot delete an open file
    (tmp_path / "own.duckdb").unlink()
    (tmp_path / "own.duckdb.wal").unlink(missing_ok=True)
    (tmp_path / "own.duckdb").write_bytes(b"damaged")
    arguments = (tmp_path / "saved.zip", tmp_path / "new", None)
    with pytest.raises(InputError, match=r"own\.duckdb is there already"):
        backups.restore(*arguments, by="ops", prepare=liveness.forget_workers)
    assert list((tmp_path / "new").iterdir()) == []
    (tmp_path / "own.duckdb").unlink()
    assert backups.restore(*arguments, by="ops", prepare=liveness.forget_workers).has_warehouse


KILLED_BACKUP = """
import os, sys, zipfile
from core.cli.main import main
zipfile.ZipFile.write = lambda *_: os._exit(9)
main()
"""


@pytest.mark.parametrize("by", ["backup", "engine"])
def test_a_killed_backup_is_cleared(admin, workspace, tmp_path, by):
    out = tmp_path / "out"
    out.mkdir()
    command = [sys.executable, "-c", KILLED_BACKUP, "backup", out / "saved.zip"]
    assert subprocess.run(command, check=False).returncode == 9
    assert list(out.glob(".*/*.sqlite"))
    if by == "backup":
        maintenance.backup(admin, tmp_path / "elsewhere.zip")
    else:
        retention.prune(workspace)
    assert list(out.iterdir()) == []


def test_a_backup_under_way_is_left_alone(tmp_path):
    with scratch.folder_in(tmp_path, "backup") as folder:
        scratch.clear_abandoned(tmp_path, "backup")
        assert folder.exists()
