"""After a catch-up the table equals its source, whatever the cursor failed to show."""

from datetime import date, timedelta

import psycopg
import pytest

from core.cli.jobs import _progress_line
from core.errors import BynineError, InputError
from core.store.pending_changes import PendingChange
from core.store.runs import Status, StepRun
from tests.support.helpdesk import DATASET, on_duckdb, on_postgres

OLD = "2025-03-01 10:00:00"
ASIDE = "_bynine_removed_ods_tickets"


def fill(helpdesk, count):
    helpdesk.run(
        "WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < ?) "
        "INSERT INTO tickets "
        "SELECT n, 1 + n % 2, datetime(?, n || ' hours', '-1 year'), 'new' FROM s",
        count,
        OLD,
    )
    helpdesk.step()


def proof(outcome):
    return outcome.details["proofs"]["ods_tickets"]


def is_equal(helpdesk):
    columns = "id, slice_id, subject"
    return helpdesk.loaded(columns) == helpdesk.run(
        f"SELECT {columns} FROM tickets ORDER BY 1, 2, 3"
    )


def test_deleted_changed_and_late_rows_are_all_seen_to_and_told(helpdesk):
    fill(helpdesk, 100)
    helpdesk.run("DELETE FROM tickets WHERE id <= 3")
    helpdesk.put(10, subject="changed")
    helpdesk.put(200, "2020-01-01 00:00:00")

    outcome = helpdesk.step()
    assert proof(outcome) == (
        "98 rows, equal to the source at Wed 12 Mar 2025 12:00 UTC: "
        "2 changed, 3 removed, 1 arrived late"
    )
    assert outcome.rows == 2 and is_equal(helpdesk)
    assert helpdesk.warehouse(f"SELECT id, subject FROM {ASIDE} ORDER BY id") == [
        (id, "new") for id in (1, 2, 3)
    ]
    assert proof(helpdesk.step()).endswith(": nothing changed")


@pytest.mark.parametrize("key", ['["id"]', '["slice_id", "id"]'])
@pytest.mark.parametrize("change", ["id = id + 1000", "slice_id = 7", "slice_id = NULL"])
def test_keys_and_slices_that_change_without_the_cursor(helpdesk, key, change):
    helpdesk.define(DATASET.replace('["id"]', key))
    fill(helpdesk, 100)
    helpdesk.run(f"UPDATE tickets SET {change} WHERE id <= 10")

    has_moved = key == '["id"]' and change.startswith("slice_id")
    found = ": 10 moved" if has_moved else ": 10 changed, 10 removed, 10 arrived late"
    assert proof(helpdesk.step()).endswith(found)
    assert is_equal(helpdesk)


def test_a_restored_source_takes_the_table_back(helpdesk):
    fill(helpdesk, 100)
    helpdesk.run("CREATE TABLE backup AS SELECT * FROM tickets")
    helpdesk.run("UPDATE tickets SET subject = 'x', modified_at = '2025-03-12' WHERE id % 10 = 5")
    helpdesk.step()
    helpdesk.run("DELETE FROM tickets")
    helpdesk.run("INSERT INTO tickets SELECT * FROM backup")

    assert proof(helpdesk.step()).endswith("10 changed, 10 arrived late")
    assert is_equal(helpdesk)


def test_what_was_done_to_the_table_is_undone(helpdesk):
    fill(helpdesk, 10)
    helpdesk.warehouse("INSERT INTO ods_tickets SELECT * FROM ods_tickets WHERE id = 1")
    helpdesk.warehouse("UPDATE ods_tickets SET id = NULL WHERE id = 2")
    helpdesk.warehouse("DELETE FROM ods_tickets WHERE id = 3")
    helpdesk.step()

    assert is_equal(helpdesk)


@on_duckdb
def test_an_old_row_that_the_source_holds_twice_is_refused(helpdesk):
    fill(helpdesk, 10)
    helpdesk.run("INSERT INTO tickets SELECT * FROM tickets WHERE id = 1")
    with pytest.raises(BynineError, match=r"not unique.*id = 1, slice_id = 2"):
        helpdesk.step()


def test_removed_rows_are_kept_for_30_days_and_can_be_put_back(helpdesk, clock):
    fill(helpdesk, 10)
    for id, days in ((1, 20), (2, 11)):
        helpdesk.run("DELETE FROM tickets WHERE id = ?", id)
        helpdesk.step()
        clock.advance(days=days)
    helpdesk.define(DATASET + '\ndeletes = "keep"')
    helpdesk.step()
    columns = "id, slice_id, modified_at, subject"
    helpdesk.warehouse(
        f"INSERT INTO ods_tickets ({columns}) SELECT {columns} FROM {ASIDE} "
        "WHERE _removed_column IS NULL"
    )
    helpdesk.step()

    assert helpdesk.loaded() == list(range(2, 11))


def test_mark_dates_a_deletion_once_and_clears_it_if_the_row_returns(helpdesk, clock):
    helpdesk.define(DATASET + '\ndeletes = "mark"')
    fill(helpdesk, 4)
    helpdesk.run("DELETE FROM tickets WHERE id <= 2")
    helpdesk.run("UPDATE tickets SET slice_id = 9 WHERE id = 3")
    deleted_at = clock.now
    helpdesk.step()
    clock.advance(hours=1)
    helpdesk.put(2, OLD)
    helpdesk.step()
    helpdesk.load("full")

    assert helpdesk.loaded("id, _deleted_at") == [(1, deleted_at), (2, None), (3, None), (4, None)]
    assert helpdesk.verify()["differences"] == []
    helpdesk.define()
    helpdesk.step()
    assert is_equal(helpdesk) and len(helpdesk.warehouse("SELECT * FROM ods_tickets")[0]) == 4


def test_keep_holds_purged_rows_through_every_load_but_not_moved_ones(helpdesk):
    helpdesk.define(DATASET + '\ndeletes = "keep"')
    fill(helpdesk, 2000)
    helpdesk.run("DELETE FROM tickets WHERE id < 1900")
    helpdesk.run("UPDATE tickets SET slice_id = 9 WHERE id = 1900")
    helpdesk.step()
    helpdesk.load("full")
    helpdesk.run("ALTER TABLE tickets ADD COLUMN priority INT DEFAULT 3")
    helpdesk.step()

    assert helpdesk.verify(repair=True)["differences"] == []
    assert helpdesk.loaded() == list(range(1, 2001))
    helpdesk.load("full", rebuild=True)
    assert is_equal(helpdesk)


@on_duckdb
def test_keeping_or_marking_needs_a_key(helpdesk):
    with pytest.raises(InputError, match="needs a key"):
        helpdesk.define('deletes = "keep"')


@pytest.mark.parametrize("dataset", [DATASET, 'key = ["id"]', ""])
def test_removing_over_half_of_a_large_table_must_be_allowed(helpdesk, dataset):
    helpdesk.define(dataset)
    fill(helpdesk, 2000)
    helpdesk.run("DELETE FROM tickets WHERE id > 1000")
    helpdesk.step()
    helpdesk.run("DELETE FROM tickets WHERE id > 499")

    with pytest.raises(BynineError, match=r"remove 501 of the 1,000 rows.*--allow-drop"):
        helpdesk.step()
    assert len(helpdesk.loaded()) == 1000
    helpdesk.step(allow_drop=True)
    assert is_equal(helpdesk)
    assert helpdesk.warehouse(f"SELECT count(*), min(id) FROM {ASIDE}") == [(1501, 500)]


@pytest.mark.parametrize("added", [0, 2, 5])
def test_with_no_key_rows_that_leave_are_kept_however_many_arrive(helpdesk, added):
    helpdesk.define("")
    fill(helpdesk, 10)
    helpdesk.step()
    assert not helpdesk.has_table(ASIDE)
    helpdesk.run("DELETE FROM tickets WHERE id <= 2")
    helpdesk.run("UPDATE tickets SET subject = 'edited' WHERE id = 5")
    for id in range(100, 100 + added):
        helpdesk.put(id)

    for _ in range(2):
        helpdesk.step()
        assert is_equal(helpdesk)
        assert helpdesk.warehouse(f"SELECT id, subject FROM {ASIDE} ORDER BY id") == [
            (id, "new") for id in (1, 2, 5)
        ]


def test_with_no_key_a_change_of_columns_hides_no_row_that_leaves(helpdesk):
    helpdesk.define("")
    fill(helpdesk, 3)
    helpdesk.run("UPDATE tickets SET id = 9 WHERE id = 1")
    helpdesk.run("ALTER TABLE tickets RENAME subject TO title")
    helpdesk.step()
    whole = f"SELECT id FROM {ASIDE} WHERE _removed_column IS NULL ORDER BY id"
    assert helpdesk.warehouse(whole) == [(1,)]

    helpdesk.define('types.id = "text"')
    helpdesk.step()
    assert helpdesk.warehouse(whole) == [(1,), (2,), (3,), (9,)]


@on_duckdb
def test_a_fast_job_may_reconcile_less_often(helpdesk, clock):
    helpdesk.define(DATASET + '\nreconcile = "1h"')
    fill(helpdesk, 3)
    helpdesk.run("DELETE FROM tickets WHERE id = 1")
    clock.advance(minutes=59)
    helpdesk.put(4)

    between = helpdesk.step()
    assert "proofs" not in between.details
    times = {"started_at": clock(), "finished_at": clock()}
    ended = StepRun(step="ods_tickets", status=Status.SUCCEEDED, details=between.details, **times)
    assert "1 row written. Other rows were not compared" in _progress_line(ended, brief=False)
    assert helpdesk.loaded() == [1, 2, 3, 4]
    clock.advance(minutes=1)
    assert proof(helpdesk.step()).endswith("1 removed")


@on_duckdb
def test_a_dated_load_takes_its_days_and_removes_only_what_moved_in_them(helpdesk):
    fill(helpdesk, 4)
    helpdesk.run("DELETE FROM tickets WHERE id = 1")
    helpdesk.run("UPDATE tickets SET slice_id = 9, modified_at = ? WHERE id = 2", OLD)
    helpdesk.run("UPDATE tickets SET slice_id = 9 WHERE id = 3")
    helpdesk.put(5, "2020-01-01 00:00:00")

    outcome = helpdesk.load("dated", first=date(2025, 3, 1), last=date(2025, 3, 1))
    assert helpdesk.loaded("id, slice_id") == [(1, 2), (2, 9), (3, 2), (4, 1)]
    assert outcome.details["proofs"] == {}


def test_a_renamed_column_is_reloaded_and_the_old_one_kept_aside(helpdesk):
    fill(helpdesk, 3)
    helpdesk.run("ALTER TABLE tickets RENAME subject TO title")

    assert proof(helpdesk.step()).endswith("read in full")
    assert helpdesk.loaded("title") == ["new"] * 3
    with pytest.raises(BynineError, match="subject"):
        helpdesk.loaded("subject")
    assert helpdesk.warehouse(f"SELECT id, _removed_column, subject FROM {ASIDE} ORDER BY id") == [
        (id, "subject", "new") for id in (1, 2, 3)
    ]


def test_a_retyped_column_or_key_is_reloaded(helpdesk):
    fill(helpdesk, 3)
    helpdesk.run("DELETE FROM tickets WHERE id = 1")
    helpdesk.step()
    helpdesk.run("ALTER TABLE tickets RENAME TO old")
    helpdesk.run("CREATE TABLE tickets (id TEXT, slice_id INT, modified_at TIMESTAMP, subject INT)")
    helpdesk.run("INSERT INTO tickets SELECT id, slice_id, modified_at, 5 FROM old")
    helpdesk.step()
    helpdesk.run("DELETE FROM tickets WHERE id = '2'")
    helpdesk.step()

    assert helpdesk.loaded("id, subject") == [("3", 5)]
    assert helpdesk.warehouse(f"SELECT id, subject FROM {ASIDE} ORDER BY id") == [
        ("1", "new"),
        ("2", "5"),
    ]


def test_rows_that_are_kept_are_never_retyped_with_loss(helpdesk):
    helpdesk.define(DATASET + '\ndeletes = "keep"')
    fill(helpdesk, 2)
    helpdesk.run("DELETE FROM tickets WHERE id = 1")
    helpdesk.run("ALTER TABLE tickets DROP COLUMN subject")
    helpdesk.run("ALTER TABLE tickets ADD COLUMN subject INTEGER DEFAULT 5")

    with pytest.raises(BynineError, match=r"Column subject is \w+ .* BIGINT.*--rebuild"):
        helpdesk.step()
    assert helpdesk.loaded("subject") == ["new"] * 2


@pytest.mark.parametrize(("old", "value"), [("text", "n/a"), ("integer", "123456")])
def test_a_value_that_has_gone_does_not_stop_a_change_of_type(helpdesk, old, value):
    helpdesk.define(f'{DATASET}\ntypes.subject = "{old}"')
    helpdesk.put(1, subject=value)
    helpdesk.step()
    helpdesk.put(1, subject="5")
    helpdesk.define(f'{DATASET}\ntypes.subject = "decimal(3,1)"')
    helpdesk.step()

    assert helpdesk.loaded("subject") == [5]


def test_a_narrowed_decimal_is_reloaded(helpdesk, define, postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as source:
        source.execute(
            "CREATE TABLE tickets AS SELECT n AS id, 1 AS slice_id, 10.12::numeric(12, 2) AS cost, "
            "timestamptz '2025-01-01Z' + n * interval '1h' AS modified_at "
            "FROM generate_series(1, 101) n"
        )
        define(f'[connections.helpdesk]\nurl = "{postgres_url}"\nzone = "UTC"')
        helpdesk.step()
        source.execute("ALTER TABLE tickets ALTER cost TYPE numeric(12, 0)")
    helpdesk.step()

    assert str(helpdesk.warehouse("SELECT sum(cost) FROM ods_tickets")[0][0]) == "1010"


@pytest.mark.parametrize("types", [("decimal(12,2)", "integer"), ("text", "decimal(12,2)")])
def test_a_key_of_another_type_marks_no_row_that_is_still_there(helpdesk, types):
    old, new = (f'{DATASET}\ndeletes = "mark"\ntypes.id = "{each}"' for each in types)
    helpdesk.define(old)
    fill(helpdesk, 3)
    helpdesk.run("DELETE FROM tickets WHERE id = 1")
    helpdesk.step()
    helpdesk.define(new)

    for _ in range(2):
        said = proof(helpdesk.step())
        assert helpdesk.warehouse("SELECT id FROM ods_tickets WHERE _deleted_at > modified_at") == [
            (1,)
        ]
    assert said.endswith("nothing changed")


@on_postgres
def test_removed_rows_are_not_shown_to_those_who_may_not_read_the_table(helpdesk):
    [(schema,)] = helpdesk.warehouse("SELECT current_schema()")
    helpdesk.warehouse(f"ALTER DEFAULT PRIVILEGES IN SCHEMA {schema} GRANT ALL ON TABLES TO PUBLIC")
    fill(helpdesk, 3)
    helpdesk.warehouse("REVOKE ALL ON ods_tickets FROM PUBLIC")
    helpdesk.run("DELETE FROM tickets WHERE id = 1")
    helpdesk.step()

    may_read = f"has_table_privilege('pg_monitor', '{ASIDE}', 'select')"
    assert helpdesk.warehouse(f"SELECT id, {may_read} FROM {ASIDE}") == [(1, False)]


@on_postgres
def test_views_grants_and_indexes_survive_a_change_of_columns(helpdesk):
    fill(helpdesk, 3)
    helpdesk.run("ALTER TABLE tickets ADD COLUMN spare TEXT")
    helpdesk.step()
    helpdesk.warehouse(
        """
        CREATE VIEW "Open" WITH (security_barrier) AS SELECT id, subject FROM ods_tickets;
        CREATE MATERIALIZED VIEW total AS SELECT count(subject) AS n FROM "Open";
        CREATE INDEX total_n ON total (n); CREATE INDEX by_subject ON ods_tickets (subject);
        GRANT SELECT ON ods_tickets, "Open" TO pg_monitor; GRANT SELECT (n) ON total TO PUBLIC;
        COMMENT ON COLUMN "Open".id IS 'it''s 100%'; ALTER VIEW "Open" OWNER TO pg_read_all_data;
        ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO pg_signal_backend
        """.replace("public", helpdesk.warehouse("SELECT current_schema()")[0][0])
    )
    state = (
        "SELECT relname, relowner, reloptions, col_description(c.oid, 1), a.attacl::text, "
        "has_table_privilege('pg_monitor', c.oid, 'select'), "
        "has_table_privilege('pg_signal_backend', c.oid, 'select') "
        "FROM pg_class c JOIN pg_attribute a ON attrelid = c.oid AND attnum = 1 "
        "WHERE pg_table_is_visible(c.oid) "
        "AND relname IN ('ods_tickets', 'Open', 'total', 'total_n', 'by_subject') ORDER BY 1"
    )
    before = helpdesk.warehouse(state)
    for column in ("spare", "subject"):
        helpdesk.run(f"ALTER TABLE tickets DROP COLUMN {column}")
    with pytest.raises(BynineError, match=r'view "Open" cannot follow.*subject'):
        helpdesk.step()
    helpdesk.run("ALTER TABLE tickets ADD COLUMN subject INTEGER DEFAULT 5")
    helpdesk.step()

    assert len(before) == 5 and helpdesk.warehouse(state) == before
    assert helpdesk.warehouse('SELECT sum(subject), max(n) FROM "Open", total') == [(15, 3)]


@on_duckdb
def test_a_wrong_zone_or_clock_loses_nothing(helpdesk, clock):
    helpdesk.define(zone="Asia/Tokyo")
    for id in range(4):
        clock.advance(minutes=5)
        helpdesk.put(id, clock.now - timedelta(hours=id))
        helpdesk.step()
    assert is_equal(helpdesk)


def test_an_edit_under_the_same_date_is_counted_and_reaches_commands(helpdesk, workspace, clock):
    helpdesk.define(step='[steps.cube]\nlayer = "cube"\nneeds = ["ods_tickets"]\ncommand = ["x"]')
    helpdesk.put(1, "2025-03-12")
    helpdesk.put(2, "2025-03-12")
    helpdesk.step()
    with workspace.store.write() as session:
        session.delete(session.get(PendingChange, "cube"))
    helpdesk.put(2, "2025-03-12", subject="edited")

    assert proof(helpdesk.step()).endswith(": 1 changed") and is_equal(helpdesk)
    with workspace.store.read() as session:
        assert session.get(PendingChange, "cube").noted == clock.now.replace(hour=0)


@on_postgres
def test_rows_that_are_read_again_unchanged_are_not_written_again(helpdesk):
    helpdesk.put(1)
    helpdesk.step()
    version = helpdesk.loaded("xmin::text")
    assert helpdesk.step().rows == 0
    helpdesk.load("full")
    assert helpdesk.loaded("xmin::text") == version
    helpdesk.put(1, subject="edited under the same cursor")
    helpdesk.step()
    assert helpdesk.loaded("subject") == ["edited under the same cursor"]
