"""On PostgreSQL rows are updated in place, so users' foreign keys keep the rows that refer."""

import pytest

from core.errors import BynineError
from tests.support.helpdesk import DATASET, on_postgres

pytestmark = on_postgres

OLD = "2025-03-01 10:00:00"


def refer_to_tickets(helpdesk, action="ON DELETE CASCADE"):
    helpdesk.warehouse(
        "ALTER TABLE ods_tickets ADD PRIMARY KEY (id); "
        f"CREATE TABLE notes (ticket bigint REFERENCES ods_tickets {action}); "
        "INSERT INTO notes SELECT id FROM ods_tickets"
    )


def notes(helpdesk):
    return [id for (id,) in helpdesk.warehouse("SELECT ticket FROM notes ORDER BY 1")]


def places(helpdesk):
    """Where each row is stored. That changes whenever it is written."""
    return dict(helpdesk.warehouse("SELECT id, ctid::text FROM ods_tickets"))


@pytest.fixture
def loaded(helpdesk):
    for id in (1, 2, 3):
        helpdesk.put(id, OLD)
    helpdesk.step()
    return helpdesk


@pytest.mark.parametrize("action", ["ON DELETE CASCADE", ""])
@pytest.mark.parametrize("dataset", [DATASET, ""], ids=["key", "no key"])
@pytest.mark.parametrize("kind", ["catch_up", "full"])
def test_only_the_changed_row_is_written_and_referring_rows_stay(loaded, action, dataset, kind):
    loaded.define(dataset)
    refer_to_tickets(loaded, action)
    before = places(loaded)
    loaded.put(2, subject="changed")
    loaded.load(kind)

    assert loaded.loaded("id, subject") == [(1, "new"), (2, "changed"), (3, "new")]
    assert [id for id, place in places(loaded).items() if place != before[id]] == [2]
    assert notes(loaded) == [1, 2, 3]


@pytest.mark.parametrize("kind", ["catch_up", "full"])
def test_a_row_that_moves_to_another_slice_is_still_referred_to(loaded, kind):
    refer_to_tickets(loaded)
    loaded.run("UPDATE tickets SET slice_id = 2, modified_at = '2025-03-12 11:00:00' WHERE id = 1")
    loaded.run("DELETE FROM tickets WHERE id = 3")
    loaded.load(kind)

    assert loaded.loaded("id, slice_id") == [(1, 2), (2, 1)]
    assert notes(loaded) == [1, 2]


def test_referring_rows_stay_when_columns_come_go_and_change_type(loaded):
    refer_to_tickets(loaded)
    loaded.run("ALTER TABLE tickets DROP COLUMN subject")
    loaded.run("ALTER TABLE tickets ADD COLUMN subject INT DEFAULT 7")
    loaded.run("ALTER TABLE tickets ADD COLUMN rank INT DEFAULT 1")
    loaded.step()

    assert loaded.loaded("id, subject, rank") == [(1, 7, 1), (2, 7, 1), (3, 7, 1)]
    assert notes(loaded) == [1, 2, 3]


def test_removing_a_row_that_a_plain_foreign_key_needs_fails_and_names_it(loaded):
    refer_to_tickets(loaded, "")
    loaded.run("DELETE FROM tickets WHERE id = 3")
    with pytest.raises(BynineError, match="notes_ticket_fkey"):
        loaded.step()
    assert loaded.loaded() == [1, 2, 3]


def test_rows_that_repeat_a_referenced_key_fail_the_load(loaded):
    loaded.define("")
    refer_to_tickets(loaded)
    loaded.put(1, slice=2)
    with pytest.raises(BynineError, match=r"refers to \(id\) of ods_tickets, but several"):
        loaded.step()


def test_a_new_row_may_take_the_unique_value_that_another_gives_up(helpdesk):
    helpdesk.put(1, OLD, subject="first")
    helpdesk.step()
    helpdesk.warehouse("ALTER TABLE ods_tickets ADD UNIQUE (subject)")
    helpdesk.put(1, subject="second")
    helpdesk.put(2, subject="first")
    helpdesk.step()
    assert helpdesk.loaded("id, subject") == [(1, "second"), (2, "first")]


def test_a_row_that_somebody_inserted_twice_is_left_once(loaded):
    loaded.warehouse("INSERT INTO ods_tickets SELECT * FROM ods_tickets WHERE id = 1")
    loaded.load("full")
    assert loaded.loaded() == [1, 2, 3]


def test_with_no_key_equal_rows_are_counted(loaded):
    loaded.define("")
    loaded.run("INSERT INTO tickets SELECT * FROM tickets WHERE id < 3")
    loaded.step()
    before = set(loaded.warehouse("SELECT ctid::text FROM ods_tickets"))
    loaded.run("DELETE FROM tickets WHERE rowid = 1")
    loaded.step()

    assert loaded.loaded() == [1, 2, 2, 3]
    assert set(loaded.warehouse("SELECT ctid::text FROM ods_tickets")) < before


def test_a_column_name_that_postgresql_reserves_is_refused_with_a_remedy(loaded):
    loaded.run("ALTER TABLE tickets ADD COLUMN xmin INT")
    with pytest.raises(BynineError, match=r"column name xmin.*`exclude`"):
        loaded.step()
    loaded.define(f'{DATASET}\nexclude = ["xmin"]')
    loaded.step()


@pytest.mark.parametrize("width", [1200, 1700])
def test_a_table_too_wide_for_postgresql_is_refused_with_a_remedy(helpdesk, width):
    helpdesk.run("DROP TABLE tickets")
    helpdesk.run(f"CREATE TABLE tickets ({', '.join(f'c{n} INT DEFAULT 1' for n in range(width))})")
    helpdesk.run("INSERT INTO tickets DEFAULT VALUES")
    helpdesk.define("")
    with pytest.raises(BynineError, match="Leave some columns out"):
        helpdesk.step()


def test_masking_a_column_keeps_the_referring_rows(loaded):
    refer_to_tickets(loaded)
    loaded.define(f'{DATASET}\nmask = {{ subject = "hash" }}')
    loaded.step()
    assert "new" not in loaded.loaded("subject") and notes(loaded) == [1, 2, 3]

    loaded.define(f'{DATASET}\nexclude = ["subject"]')
    before = places(loaded)
    loaded.step()
    assert places(loaded).items().isdisjoint(before.items()) and notes(loaded) == [1, 2, 3]

    loaded.define(f'{DATASET}\nmask = {{ id = "hash" }}')
    with pytest.raises(BynineError, match="foreign key"):
        loaded.step()
    assert notes(loaded) == [1, 2, 3]
