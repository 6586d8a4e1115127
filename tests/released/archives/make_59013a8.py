"""Writes the archives beside this file. It runs on commit 59013a8, not on today's code."""

import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tarfile
import time
from contextlib import closing, suppress
from datetime import date, timedelta
from pathlib import Path

import psycopg

from core.engine import chores, scheduler, worker
from core.errors import BynineError
from core.model.requests import ExtractRequest, Repeat
from core.model.roles import Grants, Role
from core.services import (
    accounts,
    definitions,
    jobs,
    outside,
    requests,
    runs,
    sessions,
    shortfalls,
    upkeep,
)
from core.services.access import Caller
from core.steps import processes
from core.store.workspace import Workspace
from tests.support.clock import SetClock, at
from tests.support.processes import wait_for
from tests.support.receivers import hook
from tests.support.servers import program, running_postgres

ROOT = Path("/srv/example")
PASSWORD = "a made-up password"

DEFINITIONS = """
plan = { deadline = "09:00", budget = "5h" }
schedules.night = { at = "00:00", zone = "Europe/London" }
schedules.asia = { at = "16:00", zone = "Europe/London", days = "Sun-Thu" }
sites.Singapore = { zone = "Asia/Singapore", workweek = "Mon-Sun", region = "APAC", users = 40 }
sites.London = { zone = "Europe/London", workweek = "Mon-Sun", holidays = true }
sites.Denver = { zone = "America/Denver", workweek = "Mon-Sun", deadline = "08:30" }
sites.Lima = { zone = "America/Lima", planned = true }
connections.helpdesk = { url = "sqlite:///helpdesk.sqlite", zone = "Europe/Berlin" }
connections.unused = { url = "postgresql://reader:made-up-secret@db.invalid/crm" }
slices.1 = { name = "Acme Asia", zone = "Asia/Singapore", sites = ["Singapore"] }
slices.2 = { zone = "Europe/London", sites = ["London"] }
alerts.team = { url = "env:ALERT_URL", sites = ["Denver"], regions = ["APAC"], admins = true }
sso = { issuer = "https://login.invalid", client_id = "bynine", client_secret = "made-up-too" }
settings = { parallel_steps = 2, keep_runs = "3d" }

[datasets.tickets]
connection = "helpdesk"
table = "tickets"
key = ["id"]
cursor = "modified_at"
slice_column = "slice_id"
zone_column = "contact_zone"
lookback = "30m"

[datasets.teams]
connection = "helpdesk"
query = "select name from teams"
shared = true

[steps]
ods_tickets = { layer = "ods", extract = "tickets", retries = 1 }
ods_teams = { layer = "ods", extract = "teams" }
delivery = { layer = "ods", extract = "tickets", format = "parquet" }
daily_csv = { layer = "ods", extract = "tickets", format = "csv", last_days = 1 }
ods_ledger = { layer = "ods", files = "inbox/*.csv", types = { account = "text" } }
broken = { layer = "mart", select = "select * from nowhere" }

[steps.fact_tickets]
layer = "fact"
needs = ["ods_tickets"]
sql = "drop table if exists fact_tickets; create table fact_tickets as select id from ods_tickets"

[steps.ticket_count]
layer = "mart"
needs = ["ods_tickets"]
select = "select count(*) as value from ods_tickets"
indicator = true

[steps.refresh]
layer = "cube"
needs = ["fact_tickets", "ods_teams"]
command = ["python", "refresh.py", "{start}", "{end}"]
timeout = "30m"

[jobs]
global = { targets = ["refresh", "ticket_count"], trigger = "plan", runtime = "4h" }
deliveries = { targets = ["delivery", "daily_csv"], trigger = { schedule = "night" } }
ledger = { targets = ["ods_ledger"], trigger = { cron = "0 20 * * *", zone = "Europe/London" } }
failing = { targets = ["broken"], trigger = { every = "2m" } }
legacy = { external = true, trigger = { delay = "5m" } }
"""

ON_POSTGRESQL = """
warehouse.url = "env:WAREHOUSE_URL"
connections.billing.url = "env:BILLING_URL"
datasets.prices = { connection = "billing", table = "prices", key = ["id"], cursor = "changed" }
steps.ods_prices = { layer = "ods", extract = "prices" }
jobs.prices = { targets = ["ods_prices"] }
"""

REFRESH = """import os, sys, time
print("Refreshing", *sys.argv[1:], flush=True)
while os.path.exists("hold"):
    open("held", "w").close()
    time.sleep(0.1)
"""


def main():
    socket.gethostname = processes.machine = lambda: "example"
    if sys.argv[1:] == ["worker"]:
        with worker.running(_workspace(SetClock("2025-03-12T12:00Z"))) as engine:
            engine.wait()
        return
    for receiver in hook.__wrapped__():
        os.environ["ALERT_URL"] = receiver.url
        _make("sqlite", {})
        with running_postgres() as server:
            names = ("BYNINE_DATABASE_URL", "WAREHOUSE_URL", "BILLING_URL")
            urls = {name: _database(server, name) for name in names}
            os.environ.update(urls)
            _make("postgresql", urls)


def _workspace(clock):
    return Workspace(ROOT / "home", clock, os.environ.get("BYNINE_DATABASE_URL"))


def _database(server, variable):
    name, address = variable.split("_")[0].lower(), f"postgresql://postgres@127.0.0.1:{server.port}"
    with psycopg.connect(f"{address}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{address}/{name}"


def _make(name, databases):
    (ROOT / "inbox").mkdir(parents=True)
    clock = SetClock("2025-03-05T12:00Z")
    admin = Caller(_workspace(clock), "admin", Role.ADMIN)
    _sources(databases)
    _apply(admin, DEFINITIONS)
    if databases:
        _apply(admin, ON_POSTGRESQL)
    _history(admin, clock)
    _people(admin, clock)
    _apply(admin, 'settings = { parallel_steps = 2, keep_runs = "9000d", keep_packages = "9000d" }')
    _kill_an_engine(admin)
    (ROOT / "workspace.toml").write_text(definitions.export(admin))
    admin.workspace.close()
    for url in databases.values():
        dump = ROOT / f"{url.rpartition('/')[2]}.sql"
        subprocess.run([program("pg_dump"), "--inserts", "-Oxf", dump, url], check=True)
    with tarfile.open(Path(__file__).with_name(f"59013a8-{name}.tar.xz"), "w:xz") as archive:
        archive.add(ROOT, ".", filter=lambda each: each.replace(uname="", gname="", deep=False))
    shutil.rmtree(ROOT)


def _apply(admin, text):
    (ROOT / "workspace.toml").write_text(text)
    definitions.apply(admin, ROOT / "workspace.toml")


def _sources(databases):
    (ROOT / "refresh.py").write_text(REFRESH)
    _helpdesk(
        "CREATE TABLE tickets (id INTEGER PRIMARY KEY, slice_id INTEGER, subject TEXT, cost "
        "DECIMAL(10,2), opened DATE, contact_zone TEXT, modified_at TIMESTAMP);"
        "INSERT INTO tickets VALUES "
        "(1, 1, 'Zoë''s 東京', 9.5, '2025-03-01', NULL, '2025-03-01 10:00'),"
        "(2, 2, '', 100.25, NULL, 'Europe/Paris', '2025-03-02 23:59:59.999999'),"
        "(3, 9, 'Undeclared', NULL, NULL, NULL, '2025-03-03 08:00'),"
        "(4, NULL, NULL, 0, NULL, '', NULL);"
        "CREATE TABLE teams (name TEXT); INSERT INTO teams VALUES ('North'), ('South')"
    )
    files = {"a": "0012,1.50,2025-03-01", "b": "0013,20,2025-03-02", "torn": "0014,1,2025-03-03,x"}
    for name, row in files.items():
        path = ROOT / f"inbox/{name}.csv"
        path.write_text(f"account,amount,booked\n0011,5,2025-02-28\n{row}\n")
        os.utime(path, (at("2025-03-04T12:00Z").timestamp(),) * 2)
    time.sleep(11)  # they settle
    if databases:
        with psycopg.connect(databases["BILLING_URL"]) as connection:
            connection.execute(
                "CREATE TABLE prices (id int PRIMARY KEY, price numeric, changed timestamptz);"
                "INSERT INTO prices VALUES (1, 9.5, '2025-03-01Z'), (2, 100.25, '2025-03-02Z'),"
                "(3, 20, '2025-03-03Z')"
            )


def _helpdesk(script):
    with closing(sqlite3.connect(ROOT / "helpdesk.sqlite")) as source:
        source.executescript(script)


def _history(admin, clock):
    """A week of runs, of which the first days have been pruned."""
    workspace = admin.workspace
    jobs.set_paused(admin, "failing", True)
    repeat = Repeat.model_validate({"at": "06:00", "zone": "Asia/Singapore"})
    requests.submit(admin, ExtractRequest(datasets=("tickets",), format="csv"), repeat=repeat)
    for day in range(6, 13):
        clock.set(f"2025-03-{day:02}T00:00Z")
        _helpdesk(
            f"INSERT INTO tickets VALUES ({day}, {day % 2 + 1}, 'Day {day}', {day}, NULL, NULL, "
            f"'2025-03-{day - 1:02} 15:00')"
        )
        scheduler.tick(workspace)
        _finish_all(admin)
        outside.record(admin, "legacy", clock() - timedelta(hours=1), clock())
        clock.advance(hours=12)
        for chore in chores.ALL:
            chore.run(workspace)
        _finish_all(admin)
    for job in {"failing", "prices"} & set(workspace.definitions().jobs):
        runs.finish(admin, jobs.start(admin, job).id)
    runs.cancel(admin, jobs.start(admin, "ledger").id)
    for day, format in ((1, "sqlite"), (5, "xlsx"), (9, "mdb")):  # with holes between
        dates = {"first": date(2025, 3, day), "last": date(2025, 3, day + 1)}
        wanted = ExtractRequest(datasets=("tickets", "teams"), kind="dated", format=format, **dates)
        assert requests.run_here(admin, wanted).status == "succeeded"
    for chore in chores.ALL:
        chore.run(workspace)


def _finish_all(admin):
    for run in reversed(runs.history(admin)):
        if not run.status.is_over:
            assert runs.finish(admin, run.id).status == "succeeded", runs.get(admin, run.id).error


def _people(admin, clock):
    workspace = admin.workspace
    accounts.add(admin, "admin", Grants(role=Role.ADMIN), PASSWORD)
    grants = Grants(role=Role.SUPER_USER, sites=("London",), regions=("APAC",), indicators=True)
    accounts.add(admin, "super@example.com", grants, None)
    sessions.sign_in_by_provider(workspace, "super@example.com", "subject-1")
    sessions.sign_in(workspace, "admin", PASSWORD, "192.0.2.1")
    with suppress(BynineError):
        sessions.sign_in(workspace, "nobody", "wrong", "192.0.2.2")
    (ROOT / "token.txt").write_text(accounts.add_token(admin, "admin", "Reports"))
    today = clock().date()
    shortfalls.accept(admin, "Denver", today, owner="BI", reason="Small", until=date(2025, 12, 31))
    user = Caller(workspace, "super@example.com", Role.SUPER_USER, frozenset({"London"}))
    wanted = ExtractRequest(datasets=("tickets",), slices=("2",), kind="last_days", days=2)
    requests.decline(admin, requests.submit(user, wanted, reason="Curious").id, "No")
    requests.submit(user, wanted, reason="An audit")
    requests.submit(admin, wanted, due_at=clock() + timedelta(hours=2))


def _kill_an_engine(admin):
    """One run is left running, and one queued behind it. The backup is taken just before."""
    (ROOT / "hold").touch()
    engine = subprocess.Popen([sys.executable, __file__, "worker"])
    jobs.start(admin, "global", reason="Left running")
    wait_for((ROOT / "held").exists)
    jobs.start(admin, "global", reason="Left queued")
    time.sleep(3)
    upkeep.backup(admin, ROOT / "backup.zip")
    engine.kill()
    engine.wait()
    (ROOT / "hold").unlink()
    time.sleep(1)
    (ROOT / "held").unlink()


if __name__ == "__main__":
    main()
