"""Whatever 59013a8 stored opens whole, and carries on. README.md says what the archives hold."""

import os
import sqlite3
import sys
import tomllib
from contextlib import closing

import pytest

from core.services import definitions, jobs, ledger, packages, runs, sessions
from core.store.accounts import Purpose
from core.timing.clock import system_clock
from tests.released.migrated import since_59013a8
from tests.released.reading import check_packages, includes, left_unfinished, lost, rows, stored
from tests.support.clock import at
from tests.support.packages import replayed
from tests.support.processes import started, wait_for

TICKETS = [1, 2, 3, 4, 6, 7, 8, 9, 10, 11, 12]


@pytest.fixture
def release():
    return "59013a8"


def check_is_usable(admin, folder, package_count):
    workspace = admin.workspace
    exported = tomllib.loads(definitions.export(admin).replace(folder.as_posix(), "/srv/example"))
    assert includes(exported, tomllib.loads((folder / "workspace.toml").read_text("utf-8")))
    defined = workspace.definitions()
    assert "made-up-secret" in defined.connections["unused"].url.reveal()
    assert defined.sso.client_secret.reveal() == "made-up-too"

    token = (folder / "token.txt").read_text()
    assert sessions.identify(workspace, Purpose.TOKEN, token).is_admin
    assert sessions.sign_in(workspace, "admin", "a made-up password", "192.0.2.1")

    for run in runs.history(admin, limit=1000):
        assert runs.detail(admin, run.id).run.id == run.id
    holes = [(w.start, w.end) for w in ledger.by_slice(admin, "tickets", "requests")[0].holes]
    assert holes == [
        (at("2025-03-03T00:00Z"), at("2025-03-05T00:00Z")),
        (at("2025-03-07T00:00Z"), at("2025-03-09T00:00Z")),
    ]

    check_packages(admin, package_count)
    check_warehouse(admin, TICKETS)


def check_warehouse(admin, tickets):
    assert rows(admin, "select id from fact_tickets order by id") == [(id,) for id in tickets]
    assert rows(admin, "select value from ticket_count") == [(len(tickets),)]
    first = "select subject, cost, modified_at from ods_tickets where id < 3 order by id"
    assert rows(admin, first) == [
        ("Zoë's 東京", 9.5, "2025-03-01T09:00:00+00:00"),
        ("", 100.25, "2025-03-02T22:59:59.999999+00:00"),
    ]
    assert rows(admin, "select name from ods_teams order by 1") == [("North",), ("South",)]
    assert rows(admin, "select _file, account, amount from ods_ledger order by 1, 2") == [
        ("a.csv", "0011", 5),
        ("a.csv", "0012", 1.5),
        ("b.csv", "0011", 5),
        ("b.csv", "0013", 20),
    ]
    if "WAREHOUSE_URL" in os.environ:
        prices = "select cast(price as numeric) from ods_prices order by id"
        assert rows(admin, prices) == [(9.5,), (100.25,), (20,)]


def add_a_ticket(folder):
    with closing(sqlite3.connect(folder / "helpdesk.sqlite")) as source, source:
        source.execute(
            "INSERT INTO tickets (id, slice_id, modified_at) VALUES (13, 1, '2025-03-12 14:00')"
        )


def test_a_workspace_opens_with_every_row(released, open_as_admin, tmp_path, clock):
    before = stored(released.store)
    assert len(before) == 23 and all(before.values())
    package_count = len(before["package"])

    admin = open_as_admin(tmp_path / "home", clock, released.database_url)
    assert lost(since_59013a8(before), released.store) == []
    check_is_usable(admin, tmp_path, package_count)


def test_a_series_carries_on_with_one_full_package(released, open_as_admin, tmp_path, clock):
    admin = open_as_admin(tmp_path / "home", clock, released.database_url)
    with closing(sqlite3.connect(tmp_path / "helpdesk.sqlite")) as source, source:
        source.execute("DELETE FROM tickets WHERE id = 1")
        own = [id for (id,) in source.execute("SELECT id FROM tickets WHERE slice_id = 1")]
    clock.advance(days=2)
    for _ in range(2):
        assert runs.finish(admin, jobs.start(admin, "deliveries").id).status == "succeeded"

    for series in ("step delivery", "step daily_csv"):
        made = [each for each in packages.newest(admin, slice_id="1") if each.series == series]
        assert [(each.sequence, each.window_start is None) for each in made] == [
            (2, False),
            (1, True),
        ]
        copy = replayed(admin.workspace.package_folder / "1", series=series)
        assert [row["id"] for row in copy["tickets"]] == sorted(own)


def test_an_engine_finishes_what_was_left_and_keeps_the_schedule(released, open_as_admin, tmp_path):
    before = stored(released.store)
    newest = max(run["id"] for run in before["run"])
    add_a_ticket(tmp_path)
    admin = open_as_admin(tmp_path / "home", system_clock, released.database_url)

    def by_triggers_and_requests():
        over = [each for each in runs.history(admin, limit=1000) if each.status.is_over]
        return {each.job for each in over if each.id > newest and each.status == "succeeded"}

    def repeated():
        newer = [each for each in packages.newest(admin) if each.run_id > newest]
        return [each for each in newer if runs.get(admin, each.run_id).request]

    worker = [sys.executable, "-m", "tests.support.worker"]
    with started(command=worker, log=tmp_path / "worker.log"):
        for run in left_unfinished(before):
            wait_for(lambda run=run: runs.get(admin, run).status.is_over, f"run {run}")
            assert runs.get(admin, run).status == "succeeded"
        wait_for(lambda: {"deliveries", "ledger"} <= by_triggers_and_requests(), "the triggers")
        wait_for(lambda: len(repeated()) == 2, "the repeating request")
    check_warehouse(admin, [*TICKETS, 13])


def test_a_backup_is_restored_with_every_row_and_runs_its_jobs(
    released, open_as_admin, tmp_path, clock, restore
):
    before = stored(released.backed_up_store)
    running, queued = left_unfinished(before)
    package_count = len(before["package"])
    # Restoring frees what the engine held.
    before["worker"] = before["hold"] = []
    before["step_run"] = [step for step in before["step_run"] if step["status"] != "running"]

    home, database_url = restore()
    assert lost(since_59013a8(before), database_url or home / "bynine.sqlite") == []
    admin = open_as_admin(home, clock, database_url)
    check_is_usable(admin, tmp_path, package_count)

    clock.set(system_clock())  # as the command had it
    add_a_ticket(tmp_path)
    for run in (running, queued):
        assert runs.finish(admin, run).status == "succeeded"
    for job in set(admin.workspace.definitions().jobs) - {"legacy", "failing"}:
        run = runs.finish(admin, jobs.start(admin, job).id)
        assert (job, run.status, run.error) == (job, "succeeded", None)
    check_warehouse(admin, [*TICKETS, 13])
    delivered = [each for each in packages.newest(admin) if each.run_id > queued]
    assert sorted((each.step, each.slice) for each in delivered) == [
        (step, slice_id) for step in ("daily_csv", "delivery") for slice_id in "12"
    ]
