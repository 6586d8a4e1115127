"""Writes the 6a647a6 archives beside this file. It runs on that commit, not on today's code."""

import os
import shutil
import socket
import subprocess
import sys
import tarfile
import time
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

import duckdb
import psycopg

from core import processes
from core.engine import periodic, scheduler, worker
from core.errors import BynineError
from core.importers.mirror.choice import Options
from core.model.requests import ExtractRequest, Repeat
from core.model.roles import Grants, Role
from core.services import (
    accounts,
    attention,
    definitions,
    doctor,
    external_runs,
    jobs,
    maintenance,
    mirror,
    requests,
    runs,
    sessions,
    set_aside,
    shortfalls,
)
from core.services.access import Caller
from core.store.workspace import Workspace
from tests.support.clock import SetClock, at
from tests.support.processes import wait_for
from tests.support.receivers import hook
from tests.support.servers import program, running_postgres

ROOT = Path("/srv/example")
PASSWORD = "a made-up password"

SHOP = """
CREATE TABLE customers (id int PRIMARY KEY, tenant int, name text, email text, password text,
    country char(5), fax text, modified timestamptz);
INSERT INTO customers SELECT n, (ARRAY[1, 2, 3, 9])[n % 4 + 1], 'Zoë ' || n, n || '@example.com',
    'secret' || n, 'GB', 'fax ' || n, '2025-03-01Z' FROM generate_series(1, 16) n;
CREATE TABLE orders (id int PRIMARY KEY, customer_id int REFERENCES customers ON DELETE CASCADE,
    total numeric(10, 2), modified timestamptz);
INSERT INTO orders SELECT n, n % 16 + 1, n * 1.25, '2025-03-01Z' FROM generate_series(1, 32) n;
CREATE TABLE devices (id uuid PRIMARY KEY, number int, tenant int, meta jsonb, tags text[],
    code char(8), address inet, modified timestamptz);
INSERT INTO devices SELECT md5(n::text)::uuid, n, n % 3 + 1,
    jsonb_build_object('channel', 'web', 'n', n), ARRAY['a', 'b, "c"', NULL], 'D' || n,
    ('192.0.2.' || n)::inet, '2025-03-01Z' FROM generate_series(1, 9) n;
UPDATE devices SET meta = NULL, tags = '{}', code = NULL, address = NULL WHERE number = 9;
CREATE TABLE badges (LIKE devices INCLUDING ALL); INSERT INTO badges SELECT * FROM devices;
CREATE TABLE events (LIKE devices INCLUDING ALL); INSERT INTO events SELECT * FROM devices;
CREATE TABLE currencies (code text PRIMARY KEY, rate numeric(8, 4));
INSERT INTO currencies VALUES ('EUR', 1.1), ('GBP', 1.3), ('JPY', 0.007);
CREATE TABLE notes (body text); INSERT INTO notes VALUES ('twice'), ('twice'), ('東京'), (NULL);
CREATE TABLE tmp_import (id int PRIMARY KEY);
"""

# What the shop does on the evening before each day of March. {now} is that evening.
CHANGES = {
    7: "UPDATE customers SET name = 'Renamed', country = 'FR', modified = {now} WHERE id = 1;"
    "UPDATE devices SET meta = meta || jsonb_build_object('channel', 'app'), modified = {now} "
    "WHERE number = 1",
    8: "DELETE FROM customers WHERE id = 4; DELETE FROM devices WHERE number = 2;"
    "DELETE FROM badges WHERE number = 2; DELETE FROM events WHERE number = 2;"
    "DELETE FROM currencies WHERE code = 'JPY'",
    9: "ALTER TABLE customers DROP COLUMN fax",
    10: "UPDATE customers SET tenant = 1, modified = {now} WHERE id = 5",
    11: "UPDATE orders SET total = 99 WHERE id = 1; UPDATE devices SET code = 'X' WHERE number = 3",
}

SITES = """
plan = { deadline = "09:00", budget = "5h" }
schedules.night = { at = "00:00", zone = "Europe/London" }
sites.Singapore = { zone = "Asia/Singapore", workweek = "Mon-Sun", region = "APAC", users = 40 }
sites.London = { zone = "Europe/London", workweek = "Mon-Sun" }
settings = { parallel_steps = 2, keep_runs = "4d", verify_days = 1 }
"""

DEFINITIONS = """
connections.unused.url = "env:NEVER_SET"
slices.1 = { name = "Acme", zone = "Asia/Singapore", sites = ["Singapore"] }
slices.2 = { zone = "Europe/London", sites = ["London"] }
slices.3 = { name = "Globex", to = "env:GLOBEX_FOLDER" }
alerts.team = { url = "env:ALERT_URL", regions = ["APAC"], admins = true }
sso = { issuer = "https://login.invalid", client_id = "bynine", client_secret = "made-up-too" }

[datasets.people]
connection = "shop"
table = "customers"
key = ["id"]
cursor = "modified"
slice_column = "tenant"
exclude = ["password"]
mask = { email = "hash", country = "blank" }

[datasets.purchases]
connection = "shop"
table = "orders"
key = ["id"]
cursor = "modified"
parent = { dataset = "people", on = ["customer_id"] }

[datasets.gadgets]
connection = "shop"
table = "devices"
key = ["id"]
cursor = "modified"
slice_column = "tenant"

[datasets.rates]
connection = "shop"
table = "currencies"
key = ["code"]
shared = true

[steps]
people = { layer = "ods", extract = "people" }
ods_ledger = { layer = "ods", files = "inbox/*.csv", types = { account = "text" }, settle = "1s" }
daily_csv = { layer = "ods", extract = "people", format = "csv", last_days = 1 }
broken = { layer = "mart", select = "select * from notes", checks = { not_null = ["body"] } }
order_count = { layer = "mart", select = "select count(*) as value from orders", indicator = true }
refresh = { layer = "cube", needs = ["orders"], command = ["python", "refresh.py", "{start}"] }

[steps.delivery]
layer = "ods"
extract = ["people", "purchases", "gadgets", "rates"]
format = "parquet"
to = "env:DELIVERY_FOLDER"

[steps.dim_customer]
layer = "dimension"
select = "select id, name, country from customers"
key = ["id"]
history = true

[steps.dim_device]
layer = "dimension"
select = "select id, number, meta, tags from devices"
key = ["id"]
history = true

[steps.fact_orders]
layer = "fact"
sql = "drop table if exists fact_orders; create table fact_orders as select id from orders"

[jobs]
marts = { targets = ["people", "dim_*", "fact_orders", "order_count", "refresh"], trigger = "plan" }
deliveries = { targets = ["delivery", "daily_csv"], trigger = { schedule = "night" } }
ledger = { targets = ["ods_ledger"] }
failing = { targets = ["broken"] }
legacy = { external = true, trigger = "plan" }
"""

USERS_VIEW = """
CREATE VIEW device_channels AS
SELECT id, number, trim(code) AS code, CAST(meta AS json) ->> 'channel' AS channel FROM devices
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
    os.environ["DELIVERY_FOLDER"] = str(ROOT / "sent")
    os.environ["GLOBEX_FOLDER"] = str(ROOT / "globex" / "in")
    for receiver in hook.__wrapped__():
        os.environ["ALERT_URL"] = receiver.url
        with running_postgres() as server:
            _make("sqlite", server, ["SHOP_URL"])
        with running_postgres() as server:
            _make("postgresql", server, ["SHOP_URL", "BYNINE_DATABASE_URL", "WAREHOUSE_URL"])


def _workspace(clock):
    return Workspace(ROOT / "home", clock, os.environ.get("BYNINE_DATABASE_URL"))


def _database(server, variable):
    name, address = variable.split("_")[0].lower(), f"postgresql://postgres@127.0.0.1:{server.port}"
    _execute(f"{address}/postgres", f"CREATE DATABASE {name}")
    return f"{address}/{name}"


def _execute(url, script):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(script)


def _make(name, server, variables):
    databases = {variable: _database(server, variable) for variable in variables}
    os.environ.update(databases)
    (ROOT / "inbox").mkdir(parents=True)
    clock = SetClock("2025-03-05T12:00Z")
    admin = Caller(_workspace(clock), "admin", Role.ADMIN)
    accounts.add(admin, "admin", Grants(role=Role.ADMIN), PASSWORD)
    _sources()
    _apply(admin, SITES)
    _mirror(admin)
    _apply(admin, DEFINITIONS)
    _week_of_runs(admin, clock)
    _problems(admin)
    _add_users_view()
    _people(admin, clock)
    _apply(admin, 'settings = { parallel_steps = 2, keep_runs = "9000d", verify_days = 1 }')
    _kill_an_engine(admin)
    (ROOT / "workspace.toml").write_text(definitions.export(admin))
    admin.workspace.close()
    (ROOT / "globex").unlink()
    (ROOT / "globex-before-outage").rename(ROOT / "globex")
    for url in databases.values():
        dump = ROOT / f"{url.rpartition('/')[2]}.sql"
        subprocess.run([program("pg_dump"), "--inserts", "-Oxf", dump, url], check=True)
    with tarfile.open(Path(__file__).with_name(f"6a647a6-{name}.tar.xz"), "w:xz") as archive:
        archive.add(ROOT, ".", filter=lambda each: each.replace(uname="", gname="", deep=False))
    shutil.rmtree(ROOT)


def _apply(admin, text):
    (ROOT / "workspace.toml").write_text(text)
    definitions.apply(admin, ROOT / "workspace.toml")


def _sources():
    _execute(os.environ["SHOP_URL"], SHOP)
    (ROOT / "refresh.py").write_text(REFRESH)
    rows = {"a": "0012,1.50", "b": "0013,20", "torn": "0014,1,x", "unwanted": "0015,2,y"}
    for name, row in rows.items():
        path = ROOT / f"inbox/{name}.csv"
        path.write_text(f"account,amount\n0011,5\n{row}\n")
        os.utime(path, (at("2025-03-04T12:00Z").timestamp(),) * 2)


def _mirror(admin):
    options = Options(
        skip=("tmp_*",), exclude=("password",), cursors=("modified",), slice_column="tenant"
    )
    warehouse = "env:WAREHOUSE_URL" if "WAREHOUSE_URL" in os.environ else None
    source = mirror.look(admin, "env:SHOP_URL", "shop")
    mirror.load(admin, mirror.propose(admin, source, options, warehouse_url=warehouse))
    _finish_all(admin)
    datasets = admin.workspace.definitions().datasets
    for name, deletes in (("badges", "mark"), ("events", "keep")):
        edited = type(datasets[name]).model_validate(
            datasets[name].written() | {"deletes": deletes}
        )
        definitions.save(admin, {("datasets", name): edited})


def _add_users_view():
    if "WAREHOUSE_URL" in os.environ:
        _execute(os.environ["WAREHOUSE_URL"], USERS_VIEW)
        return
    time.sleep(2)  # bynine closes the file
    with duckdb.connect(ROOT / "home" / "warehouse.duckdb") as connection:
        connection.execute(USERS_VIEW)


def _week_of_runs(admin, clock):
    """The first days' runs have been pruned. Globex's folder is out of reach from the 11th."""
    workspace = admin.workspace
    repeat = Repeat.model_validate({"at": "07:00", "zone": "Asia/Singapore"})
    wanted = ExtractRequest(datasets=("people",), slices=("1",), format="sqlite")
    requests.submit(admin, wanted, repeat=repeat)
    scheduler.tick(workspace)
    for day in range(6, 13):
        evening = f"'2025-03-{day - 1:02} 15:00Z'"
        order = f"INSERT INTO orders VALUES ({100 + day}, {day}, {day}, {evening});"
        _execute(os.environ["SHOP_URL"], order + CHANGES.get(day, "").format(now=evening))
        if day == 11:
            (ROOT / "globex").rename(ROOT / "globex-before-outage")
            (ROOT / "globex").touch()
        clock.set(f"2025-03-{day:02}T00:00Z")
        scheduler.tick(workspace)
        _finish_all(admin)
        finished = clock() + timedelta(minutes=4)
        external_runs.record(admin, "legacy", clock(), finished, failed=day == 9)
        if day in (7, 11):
            by_hand = ExtractRequest(datasets=("gadgets",), format="csv")
            assert requests.run_here(admin, by_hand).status == "succeeded"
        clock.advance(hours=12)
        _periodic_tasks(admin)


def _periodic_tasks(admin):
    for task in periodic.ALL:
        task.run(admin.workspace)
    _finish_all(admin)


def _finish_all(admin):
    for run in reversed(runs.history(admin)):
        if not run.status.is_over:
            assert runs.finish(admin, run.id).status == "succeeded", runs.get(admin, run.id).error


def _problems(admin):
    time.sleep(2)  # the files settle
    assert runs.finish(admin, jobs.start(admin, "ledger").id).status == "succeeded"
    set_aside.dismiss(admin, "ods_ledger", "unwanted.csv")
    assert runs.finish(admin, jobs.start(admin, "failing").id).status == "failed"
    doctor.examine(admin)
    keys = [item.key for item in attention.needed(admin).items]
    assert {"verify orders", "verify devices", "doctor connection unused"} <= set(keys), keys
    attention.dismiss(admin, "verify orders")
    _periodic_tasks(admin)


def _people(admin, clock):
    workspace = admin.workspace
    accounts.add(admin, "super", Grants(role=Role.SUPER_USER, sites=("London",)), PASSWORD)
    sessions.sign_in(workspace, "admin", PASSWORD, "192.0.2.1")
    with suppress(BynineError):
        sessions.sign_in(workspace, "nobody", "wrong", "192.0.2.2")
    (ROOT / "token.txt").write_text(accounts.add_token(admin, "admin", "Reports"))
    until = date(2025, 12, 31)
    shortfalls.accept(admin, "Singapore", clock().date(), owner="BI", reason="Small", until=until)
    user = Caller(workspace, "super", Role.SUPER_USER, frozenset({"London"}))
    wanted = ExtractRequest(datasets=("people",), slices=("2",), kind="last_days", days=2)
    requests.submit(user, wanted, reason="An audit")


def _kill_an_engine(admin):
    """One run is left running, and one queued behind it. The backup is taken just before."""
    (ROOT / "hold").touch()
    engine = subprocess.Popen([sys.executable, __file__, "worker"])
    try:
        jobs.start(admin, "marts", reason="Left running")
        wait_for((ROOT / "held").exists)
        jobs.start(admin, "marts", reason="Left queued")
        time.sleep(3)
        maintenance.backup(admin, ROOT / "backup.zip")
    finally:
        engine.kill()
        engine.wait()
    (ROOT / "hold").unlink()
    time.sleep(1)
    (ROOT / "held").unlink()


if __name__ == "__main__":
    main()
