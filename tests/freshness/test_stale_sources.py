"""It is 12:00Z on Wednesday 12 March 2025."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from core.errors import InputError
from core.services import problems, tables
from core.store import table_state
from tests.support.clock import at
from tests.support.steps import queue, run_now
from tests.support.timeline import PLAN, Timeline, site

SHOP = """
[connections.shop]
url = "sqlite:///shop.db"
{connection}
[datasets.countries]
connection = "shop"
table = "countries"
key = ["id"]
cursor = "modified"
[datasets.orders]
connection = "shop"
table = "orders"
key = ["id"]
cursor = "modified"
{orders}
[steps]
countries = {{ layer = "ods", extract = "countries" }}
orders = {{ layer = "ods", extract = "orders", needs = ["countries"] }}
[jobs.global]
targets = ["orders", "countries"]
trigger = "plan"
"""


class Shop:
    def __init__(self, path, define, clock):
        self.path, self._define, self.clock = path, define, clock
        for table in ("countries", "orders"):
            self.sql(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, modified TIMESTAMP)")
        self.define()

    def define(self, connection="", orders=""):
        self._define(PLAN + SHOP.format(connection=connection, orders=orders))

    def sql(self, text, *parameters):
        with closing(sqlite3.connect(self.path)) as connection, connection:
            connection.execute("PRAGMA synchronous = OFF")
            connection.execute(text, parameters)

    def add(self, days_ago, table="orders"):
        for days in days_ago:
            when = f"{self.clock() - timedelta(days=days):%Y-%m-%d %H:%M:%S}"
            self.sql(f"INSERT INTO {table} (modified) VALUES (?)", when)


@pytest.fixture
def shop(tmp_path, define, clock):
    made = Shop(tmp_path / "shop.db", define, clock)
    made.add([400], "countries")
    return made


def test_a_daily_source_that_went_silent_is_not_ready(admin, workspace, shop, clock):
    shop.add(range(30, 90))
    shop.sql("INSERT INTO orders (modified) VALUES ('9999-12-31 00:00:00'), (NULL)")
    run = run_now(workspace, "global")
    assert (run.status, run.data_through) == ("succeeded", at("2025-02-10T12:00Z"))
    london = site(admin, "London")
    assert london.status == "late"
    assert "source 'shop' has had no new row since Mon 10 Feb 2025 12:00" in london.cause
    assert "stale_after" in london.cause and "stale_after" in run.warnings[-1]
    assert site(admin, "Tokyo", "2025-03-12T15:30Z").status == "at_risk"
    assert len(problems.listing(admin)) == 1

    with workspace.store.read() as session:
        assert table_state.tables_through(session, ["countries"]) == [run.data_through]

    clock.advance(minutes=1)
    shop.add([0])
    assert run_now(workspace, "global").warnings == []
    assert (site(admin, "London").status, problems.listing(admin)) == ("ready", [])


WEEKDAYS = [n for n in range(3, 60) if (n - 3) % 7 < 5]


@pytest.mark.parametrize(
    ("days_ago", "is_stale"),
    [
        (WEEKDAYS, False),  # a weekend's silence
        ([n + 2.9 for n in WEEKDAYS], False),
        ([n + 3.1 for n in WEEKDAYS], True),  # over twice that
        ([0.45 + n / 4 for n in range(120)], False),  # every six hours, for a month
        ([0.55 + n / 4 for n in range(120)], True),
        ([1.9 + n / 4 for n in range(50)], False),  # for under two weeks
        ([2.1 + n / 4 for n in range(50)], True),
        ([50, 80, 110], False),  # monthly
        ([60, 90, 120], True),
    ],
)
def test_silence_is_judged_by_the_sources_own_habits(workspace, shop, days_ago, is_stale):
    shop.add(days_ago)
    assert bool(run_now(workspace, "global").warnings) is is_stale


def test_changes_that_later_updates_overwrote_still_count(workspace, shop, clock):
    shop.add([0])
    shop.sql("DELETE FROM countries")
    for _ in range(3):
        shop.sql("UPDATE orders SET modified = ?", f"{clock():%Y-%m-%d %H:%M:%S}")
        run_now(workspace, "global")
        clock.advance(days=3)
    assert run_now(workspace, "global").warnings == []
    clock.advance(days=4)
    assert run_now(workspace, "global").warnings


@pytest.mark.parametrize(
    ("connection", "orders", "named"),
    [
        ('stale_after = "never"', "", None),
        ('stale_after = "36h"', "", None),  # countries has changed since
        ('stale_after = "20h"', "", "source 'shop'"),
        ('stale_after = "never"', 'stale_after = "36h"', "dataset 'orders'"),
        ("", 'stale_after = "auto"', "dataset 'orders'"),
    ],
)
def test_stale_after_on_a_connection_or_a_dataset(workspace, shop, connection, orders, named):
    shop.define(connection, orders)
    shop.add(range(5, 40))
    shop.add([1], "countries")
    warnings = run_now(workspace, "global").warnings
    assert named in warnings[-1] if named else warnings == []


def test_a_wrong_stale_after_is_refused(shop):
    with pytest.raises(InputError, match=r"stale_after.*auto.*never.*36h"):
        shop.define('stale_after = "soon"')


@pytest.mark.parametrize("key", ['key = ["id"]', ""])
def test_a_series_of_packages_is_held_back_too(workspace, shop, define, key):
    shop.add(range(30, 60))
    define(
        f'[datasets.orders]\nconnection = "shop"\ntable = "orders"\ncursor = "modified"\n{key}\n'
        '[steps.out]\nlayer = "ods"\nextract = ["orders", "countries"]\nformat = "csv"\n'
        '[jobs.out]\ntargets = ["out"]'
    )
    assert run_now(workspace, "out").data_through == at("2025-02-10T12:00Z")


def hours_ago(hours):
    return [each / 24 for each in hours]


def test_a_steady_source_is_stale_after_a_day_with_no_row(admin, workspace, shop):
    """Every two hours for 25 days, until Monday evening. The look-up table hides nothing."""
    shop.add(hours_ago(range(40, 40 + 25 * 24, 2)))
    assert run_now(workspace, "global").data_through == at("2025-03-10T20:00Z")
    assert site(admin, "London").status == "late"
    assert [(each.kind, each.subject) for each in problems.listing(admin)] == [("stale", "shop")]


def test_a_job_that_reads_only_a_look_up_table_finds_nothing_stale(workspace, shop, define, clock):
    shop.add(hours_ago(range(0, 25 * 24, 2)))
    define('[jobs.look_up]\ntargets = ["countries"]')
    run_now(workspace, "global")
    clock.advance(hours=20)
    assert run_now(workspace, "look_up").warnings == []
    assert run_now(workspace, "global").warnings


def test_the_tables_that_were_read_are_judged_though_the_last_one_fails(admin, workspace, shop):
    shop.add(range(30, 60), "countries")
    shop.sql("DROP TABLE orders")
    assert run_now(workspace, "global").status == "failed"
    [countries] = tables.listing(admin, "countries")
    assert (countries.status, countries.data_through) == ("stale", at("2025-02-10T12:00Z"))


def test_a_source_that_is_quieter_than_usual_is_mentioned(admin, workspace, shop):
    shop.add(hours_ago(range(5, 25 * 24, 2)))
    run_now(workspace, "global")
    london = site(admin, "London")
    assert (london.status, problems.listing(admin)) == ("ready", [])
    assert london.sentence.endswith("its newest row is from 07:00 London time.")
    shop.add([0])
    run_now(workspace, "global")
    assert "newest row" not in site(admin, "London").sentence


def test_a_source_that_rests_at_night_and_at_weekends_raises_nothing(admin, workspace, shop, clock):
    def is_open(moment):
        return moment.weekday() < 5 and 9 <= moment.hour < 18

    shop.add(hours_ago(n for n in range(21 * 24) if is_open(clock() - timedelta(hours=n))))
    for _ in range(18):
        clock.advance(hours=8)
        shop.add(hours_ago(n for n in range(8) if is_open(clock() - timedelta(hours=n))))
        assert run_now(workspace, "global").warnings == []
        assert "newest row" not in site(admin, "London").sentence
    assert problems.listing(admin) == []


def test_a_site_is_not_ready_while_its_stale_source_is_read_again(
    admin, workspace, shop, define, clock
):
    shop.add(range(30, 60))
    define(
        '[jobs.look_up]\ntargets = ["countries"]\n[sites.London]\nzone = "UTC"\njobs = ["look_up"]'
    )
    run_now(workspace, "global")
    run_now(workspace, "look_up")
    timeline = Timeline(workspace, clock)
    queue(workspace, "global")
    timeline.start_steps()
    timeline.end("countries", "2025-03-12T12:01Z")
    assert site(admin, "London").status == "late"


@pytest.fixture
def no_cursor(shop, define):
    """Redefines the shop with no cursor on either table."""

    def redefine(connection=""):
        text = SHOP.format(connection=connection, orders="").replace('cursor = "modified"', "")
        define(PLAN + text)

    shop.add([0])
    return redefine


def test_with_no_cursor_silence_is_the_time_since_a_row_changed(workspace, shop, no_cursor, clock):
    no_cursor()
    for change in (None, "UPDATE orders SET id = 7", "DELETE FROM countries WHERE id = 9", None):
        shop.sql(change or "SELECT 1")
        assert run_now(workspace, "global").warnings == []
        clock.advance(days=1)
    assert run_now(workspace, "global").data_through == at("2025-03-13T12:00Z")
    shop.add([0])
    assert run_now(workspace, "global").data_through == clock()


@pytest.mark.parametrize(("limit", "is_stale"), [("auto", True), ("36h", True), ("never", False)])
def test_tables_that_never_change_are_stale_unless_that_is_said_to_be_normal(
    workspace, no_cursor, clock, limit, is_stale
):
    no_cursor(f'stale_after = "{limit}"')
    assert run_now(workspace, "global").warnings == []
    clock.advance(days=30)
    assert bool(run_now(workspace, "global").warnings) is is_stale


@pytest.mark.parametrize("key", ['key = ["id"]', ""])
@pytest.mark.parametrize("step", ['extract = "orders"', 'extract = "orders", format = "csv"'])
def test_every_kind_of_extract_sees_a_source_with_no_cursor_change(
    workspace, shop, define, clock, key, step
):
    text = SHOP.format(connection="", orders="").replace('cursor = "modified"', "")
    define(PLAN + text.replace('key = ["id"]', key).replace('extract = "orders"', step))
    for _ in range(5):
        shop.add([0])
        assert run_now(workspace, "global").data_through == clock()
        clock.advance(days=1)
    clock.advance(days=2)
    assert run_now(workspace, "global").data_through == clock() - timedelta(days=3)


def test_a_feed_that_was_dead_from_the_start_goes_stale(admin, workspace, shop, no_cursor, clock):
    no_cursor()
    first_read = clock()
    for _ in range(3):
        assert run_now(workspace, "global").warnings == []
        assert "newest row" not in site(admin, "London").sentence  # its time is not known
        clock.advance(days=1)
    assert run_now(workspace, "global").data_through == first_read
    assert [(each.kind, each.subject) for each in problems.listing(admin)] == [("stale", "shop")]
    shop.add([0])
    assert run_now(workspace, "global").data_through == clock()


def test_a_cursor_that_is_named_later_shows_how_old_the_rows_are(workspace, shop, no_cursor):
    shop.sql("DELETE FROM orders")
    shop.add(range(30, 60))
    no_cursor()
    assert run_now(workspace, "global").warnings == []
    shop.define()
    assert run_now(workspace, "global").data_through == at("2025-02-10T12:00Z")


def test_a_mirror_of_a_source_that_died_a_month_ago_is_stale(bynine, shop, tmp_path):
    shop.sql("ALTER TABLE orders RENAME COLUMN modified TO updated_at")
    shop.sql("INSERT INTO orders (updated_at) VALUES (datetime('now', '-30 days'))")
    home = ("--home", str(tmp_path / "mirrored"))
    bynine(*home, "mirror", f"sqlite:///{shop.path.as_posix()}", "--name", "dead", "--zone", "UTC")
    found = bynine(*home, "problems", "--json", status=1)
    assert [(each["kind"], each["subject"]) for each in found] == [("stale", "dead")]
