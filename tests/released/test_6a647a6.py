"""Whatever 6a647a6 stored opens whole, and carries on. README.md says what the archives hold."""

import os
import re
import tomllib

import psycopg
import pytest

from core.model.requests import ExtractRequest
from core.services import definitions, jobs, packages, requests, runs, sessions
from core.store.accounts import Purpose
from core.timing.clock import system_clock
from tests.released.migrated import since_6a647a6
from tests.released.reading import check_packages, includes, left_unfinished, lost, rows, stored
from tests.support.packages import replayed

DEVICE = "id, number, tenant, meta, tags, code, address"
MIRRORED = {
    "customers": "id, tenant, name, email, country",
    "orders": "id, customer_id, total",
    "currencies": "code, rate",
    "notes": "body",
    "devices": DEVICE,
}
# What only the warehouse has, since the source has moved on.
PAST = [
    f"select {DEVICE} from badges where number = 2 and _deleted_at < '2025-03-09'",
    f"select {DEVICE} from events where number = 2",
    f"select {DEVICE} from _bynine_removed_devices where _removed_at < '2025-03-11'",
    "select id, name, fax from _bynine_removed_customers where _removed_at < '2025-03-11'",
    "select id, email from _bynine_removed_people where _removed_at < '2025-03-11'",
    "select id, name, country from dim_customer_history where _valid_from < '2025-03-11'",
    "select id, meta, tags from dim_device_history where _valid_from < '2025-03-11'",
    "select account, amount from ods_ledger",
]
CHANGES = """
UPDATE customers SET name = 'Renamed again', modified = '2025-03-12 13:00Z' WHERE id = 1;
UPDATE customers SET tenant = 2, modified = '2025-03-12 13:00Z' WHERE id = 8;
DELETE FROM customers WHERE id IN (2, 12);
INSERT INTO orders VALUES (200, 16, 7.5, '2025-03-12 13:00Z');
UPDATE devices SET meta = '{"channel": "shop"}', modified = '2025-03-12 13:00Z' WHERE number = 4;
DELETE FROM devices WHERE number = 5;
DELETE FROM badges WHERE number = 6;
DELETE FROM events WHERE number = 6;
DELETE FROM currencies WHERE code = 'EUR';
INSERT INTO notes VALUES ('twice');
"""


@pytest.fixture
def release():
    return "6a647a6"


def spelled(found):
    """Rows as the words and numbers in each value, sorted.

    6a647a6 kept JSON, arrays, UUIDs, `char(n)` and `inet` as text. A value must read the same
    whether it still is text or now has a type of its own.
    """

    def words(value):
        text = str(value).replace("None", "NULL").removesuffix("/32")
        return re.findall(r"[\w.@-]+", text)

    return sorted([words(value) for value in row] for row in found)


def shop(query):
    with psycopg.connect(os.environ["SHOP_URL"]) as connection:
        cursor = connection.execute(query)
        return cursor.fetchall() if cursor.description else None


def past(admin):
    found = [spelled(rows(admin, query)) for query in PAST]
    assert [len(each) for each in found] == [1, 1, 1, 17, 17, 17, 10, 4]
    return found


def hashed_emails(admin):
    return dict(rows(admin, "select id, email from people"))


def run_jobs(admin, *names):
    for job in names:
        run = runs.finish(admin, jobs.start(admin, job).id)
        assert (job, run.status, run.error) == (job, "succeeded", None)


def check_tables_equal_the_source(admin):
    for table, columns in MIRRORED.items():
        query = f"select {columns} from {table}"
        assert spelled(rows(admin, query)) == spelled(shop(query)), table
    live = spelled(shop(f"select {DEVICE} from badges"))
    assert spelled(rows(admin, f"select {DEVICE} from badges where _deleted_at is null")) == live
    for table in ("badges", "events"):
        assert rows(admin, f"select number from {table} order by 1") == [(n,) for n in range(1, 10)]
    assert spelled(rows(admin, "select * from device_channels")) == spelled(
        shop("select id, number, code, meta ->> 'channel' from devices")
    )
    current = "select id, name from dim_customer_history where _valid_to is null"
    assert spelled(rows(admin, current)) == spelled(shop("select id, name from customers"))
    assert rows(admin, "select value from order_count") == shop("select count(*) from orders")


def check_copy(copy, tenant, hashes):
    """A recipient's tables, replayed from a series, hold just that tenant's rows."""
    own = f"where tenant = {tenant}"
    expected = {
        "people": ("id, name", f"customers {own}"),
        "purchases": ("id, total", f"orders where customer_id in (select id from customers {own})"),
        "gadgets": (DEVICE, f"devices {own}"),
        "rates": ("code, rate", "currencies"),
    }
    for dataset, found in copy.items():
        columns, source = expected[dataset]
        values = [[row[column] for column in columns.split(", ")] for row in found]
        assert spelled(values) == spelled(shop(f"select {columns} from {source}")), dataset
    for row in copy.get("people", ()):
        assert (row["email"], row["country"]) == (hashes[row["id"]], None)
        assert "password" not in row


def check_series_replay(folder, hashes):
    """From where each tenant receives them, so the packages that were waiting must have gone."""
    for tenant, place in ((1, "sent/1"), (2, "sent/2"), (3, "globex/in")):
        copy = replayed(folder / place, series="step delivery")
        assert set(copy) == {"people", "purchases", "gadgets", "rates"}
        check_copy(copy, tenant, hashes)


def test_a_workspace_opens_with_every_row(released, open_as_admin, tmp_path, clock, bynine):
    before = stored(released.store)
    assert all(before[table] for table in ("run", "problem", "proof", "series_keys"))
    package_count = len(before["package"])

    admin = open_as_admin(tmp_path / "home", clock, released.database_url)
    assert lost(since_6a647a6(before), released.store) == []

    exported = definitions.export(admin).replace(tmp_path.as_posix(), "/srv/example")
    written = (tmp_path / "workspace.toml").read_text("utf-8")
    assert includes(tomllib.loads(exported), tomllib.loads(written))
    token = (tmp_path / "token.txt").read_text()
    assert sessions.identify(admin.workspace, Purpose.TOKEN, token).is_admin
    assert sessions.sign_in(admin.workspace, "super", "a made-up password", "192.0.2.1")
    history = runs.history(admin, limit=1000)
    for run in history:
        assert runs.detail(admin, run.id).run.id == run.id
    assert {run.job for run in history if run.status == "failed"} == {"failing", "legacy"}
    assert [each["file"] for each in bynine("set-aside", "list", "--json")] == ["torn.csv"]
    check_packages(admin, package_count)
    check_tables_equal_the_source(admin)

    # The mirror remembers what it was told to leave out.
    assert tomllib.loads(exported)["connections"]["shop"]["mirror"]["exclude"] == ["password"]
    shop("CREATE TABLE staff (id int PRIMARY KEY, password text); CREATE TABLE tmp_new (id int)")
    proposed = tomllib.loads(bynine("mirror", "shop", "--print", "--json")["toml"])
    assert list(proposed["datasets"]) == ["staff"]
    assert proposed["datasets"]["staff"]["exclude"] == ["password"]


def test_tables_and_series_carry_on(released, open_as_admin, tmp_path, clock):
    unfinished = left_unfinished(stored(released.store))
    admin = open_as_admin(tmp_path / "home", clock, released.database_url)
    before, hashes = past(admin), hashed_emails(admin)

    shop(CHANGES)
    clock.advance(days=1)
    for run in unfinished:
        assert runs.finish(admin, run).status == "succeeded"
    run_jobs(admin, "shop", "marts", "deliveries", "ledger")
    check_tables_equal_the_source(admin)
    assert past(admin) == before
    assert hashed_emails(admin).items() < hashes.items()
    assert runs.finish(admin, jobs.start(admin, "failing").id).status == "failed"

    check_series_replay(tmp_path, hashes)
    by_hand = ExtractRequest(datasets=("gadgets",), format="csv")
    assert requests.run_here(admin, by_hand).status == "succeeded"
    made = packages.newest(admin, slice_id="1", limit=1000)
    for series, sequence in (("step delivery", 8), ("csv catch-ups of admin", 3)):
        assert next(each.sequence for each in made if each.series == series) == sequence
    for series in ("step daily_csv", "csv catch-ups of admin"):
        for tenant in (1, 2, 3):
            copy = replayed(admin.workspace.package_folder / str(tenant), series=series)
            check_copy(copy, tenant, hashes)


def test_a_backup_is_restored_with_every_row_and_runs_its_jobs(
    released, open_as_admin, tmp_path, clock, restore
):
    before = stored(released.backed_up_store)
    unfinished, package_count = left_unfinished(before), len(before["package"])
    # Restoring frees what the engine held.
    before["worker"] = before["hold"] = []
    before["step_run"] = [step for step in before["step_run"] if step["status"] != "running"]

    home, database_url = restore()
    assert lost(since_6a647a6(before), database_url or home / "bynine.sqlite") == []
    admin = open_as_admin(home, clock, database_url)
    check_packages(admin, package_count)
    past(admin)
    hashes = hashed_emails(admin)

    clock.set(system_clock())  # as the command had it
    shop(CHANGES)
    for run in unfinished:
        assert runs.finish(admin, run).status == "succeeded"
    run_jobs(admin, "shop", "marts", "deliveries")
    check_tables_equal_the_source(admin)
    check_series_replay(tmp_path, hashes)


def test_a_backup_from_before_the_upgrade_owns_the_same_tables(
    released, open_as_admin, tmp_path, clock, restore
):
    upgraded = open_as_admin(tmp_path / "home", clock, released.database_url).workspace
    home, database_url = restore()
    assert upgraded.is_upgraded
    assert open_as_admin(home, clock, database_url).workspace.id == upgraded.id


def test_a_backup_restored_as_a_copy_leaves_the_original_its_tables_and_tenants(
    released, open_as_admin, tmp_path, clock, restore
):
    def sent():
        return {each for folder in ("sent", "globex") for each in (tmp_path / folder).rglob("*")}

    before = sent()
    home, database_url = restore("--copy")
    admin = open_as_admin(home, clock, database_url)
    clock.set(system_clock())  # as the command had it
    for run in left_unfinished(stored(released.backed_up_store)):
        runs.finish(admin, run)
    loads, deliveries = (
        runs.finish(admin, jobs.start(admin, j).id) for j in ("shop", "deliveries")
    )
    if released.warehouse_url:
        assert "belongs to another workspace" in loads.error
    else:  # its DuckDB warehouse came with the backup
        assert loads.status == "succeeded"
    assert "is a copy of one that writes to" in deliveries.error
    assert before and sent() == before
