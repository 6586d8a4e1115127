"""Each is a kind of fault that other extract tools have shipped."""

from datetime import date, timedelta

import pytest

from core.errors import BynineError
from core.steps.context import StoppedError
from core.timing.windows import BEGINNING, Window
from tests.support.clock import at
from tests.support.helpdesk import DATASET, on_duckdb


def day(number):
    return {"first": date(2025, 3, number), "last": date(2025, 3, number)}


def fill_march(helpdesk, slice=1):
    for number in range(1, 13):
        helpdesk.put(number, f"2025-03-{number:02} 08:00:00", slice)


def test_rows_either_side_of_midnight_are_each_in_their_own_day(helpdesk):
    helpdesk.define(slices='[slices.1]\nzone = "Asia/Tokyo"')
    helpdesk.put(1, "2025-03-09 23:59:59.999999")
    helpdesk.put(2, "2025-03-10 00:00:00")
    helpdesk.load("dated", **day(9))
    assert helpdesk.loaded() == [1]
    assert helpdesk.load("dated", **day(10)).rows == 1
    assert helpdesk.loaded() == [1, 2]


def test_a_second_row_with_the_same_cursor_is_loaded_and_both_once(helpdesk, clock):
    helpdesk.put(1, "2025-03-01 10:00:00")
    helpdesk.step()
    helpdesk.put(2, "2025-03-01 10:00:00")
    clock.advance(hours=1)
    helpdesk.step()
    assert helpdesk.loaded() == [1, 2]


def test_a_late_commit_is_loaded(helpdesk, clock):
    helpdesk.put(1, "2025-03-12 11:59:00")
    helpdesk.step()
    helpdesk.put(2, "2025-03-12 11:58:59")
    clock.advance(hours=1)
    helpdesk.step()
    assert helpdesk.loaded() == [1, 2]


def test_a_row_with_no_cursor_is_loaded_by_a_catch_up(helpdesk):
    helpdesk.put(1)
    helpdesk.step()
    helpdesk.put(2, None)
    helpdesk.step()
    helpdesk.put(2, None, subject="changed")
    helpdesk.step()
    assert helpdesk.loaded("id, subject") == [(1, "new"), (2, "changed")]


def test_a_row_dated_2099_does_not_hide_later_ones(helpdesk, clock):
    helpdesk.put(0, "2099-01-01 00:00:00")
    helpdesk.step()
    for id in range(1, 11):
        clock.advance(hours=1)
        helpdesk.put(id, clock.now - timedelta(minutes=30))
        if id % 5 == 0:
            assert helpdesk.step().data_through == clock.now
    assert helpdesk.loaded() == list(range(11))


@pytest.mark.parametrize("dataset", [DATASET, 'key = ["id"]\ncursor = "modified_at"'])
def test_the_newest_week_comes_back_after_being_deleted(helpdesk, dataset):
    helpdesk.define(dataset)
    fill_march(helpdesk)
    helpdesk.step()
    helpdesk.warehouse("DELETE FROM ods_tickets WHERE id > 5")
    assert helpdesk.step().rows == 7
    assert helpdesk.loaded() == list(range(1, 13))


def test_a_new_column_is_added_and_the_run_says_so(helpdesk):
    helpdesk.put(1, "2025-03-01 10:00:00")
    helpdesk.put(2)
    helpdesk.step()
    helpdesk.run('ALTER TABLE tickets ADD COLUMN "Is it ""urgent""?" TEXT DEFAULT \'no\'')
    helpdesk.step()
    assert helpdesk.loaded('id, "Is it ""urgent""?"') == [(1, "no"), (2, "no")]
    assert 'Added the new column Is it "urgent"? to ods_tickets.' in helpdesk.log


def test_a_full_reload_that_fails_half_way_leaves_the_old_table(helpdesk, clock):
    fill_march(helpdesk)
    helpdesk.step()
    before = helpdesk.ledger()
    clock.advance(days=1)
    helpdesk.run("UPDATE tickets SET subject = 'changed'")
    helpdesk.run("INSERT INTO tickets SELECT * FROM tickets WHERE id = 12")
    with pytest.raises(BynineError, match=r"not unique.*id = 12, slice_id = 1"):
        helpdesk.load("full")
    assert helpdesk.loaded("subject") == ["new"] * 12
    assert helpdesk.ledger() == before


def test_rows_land_before_the_ledger_advances(helpdesk):
    helpdesk.put(1)
    confirmations = iter([None, StoppedError("lost")])

    def lose_hold_after_the_commit(session):
        if error := next(confirmations):
            raise error

    with pytest.raises(StoppedError):
        helpdesk.step(confirm_lock=lose_hold_after_the_commit)
    assert helpdesk.loaded() == [1]
    assert helpdesk.ledger().windows("1") == []
    assert helpdesk.step().window_start is None
    assert helpdesk.loaded() == [1]


@on_duckdb
def test_the_ledger_never_passes_the_moment_reading_began(helpdesk, clock):
    helpdesk.put(1)
    began = clock.now
    outcome = helpdesk.step(progress=lambda *_: clock.advance(hours=1))
    assert outcome.data_through == began < clock.now
    assert helpdesk.ledger().windows("1") == [Window(BEGINNING, began)]
    helpdesk.load("dated", first=date(2025, 3, 12), last=date(2025, 3, 20))
    assert helpdesk.ledger().windows("1") == [Window(BEGINNING, clock.now)]


def test_a_dormant_slice_does_not_make_the_others_read_again(helpdesk):
    fill_march(helpdesk)
    helpdesk.put(99, "2020-01-01 00:00:00", slice=2)
    helpdesk.step()
    assert helpdesk.step().rows == 0


@pytest.mark.parametrize("slice", [2, 9, None])
def test_a_slice_that_the_table_has_lost_is_loaded_in_full(helpdesk, slice):
    helpdesk.put(100)
    fill_march(helpdesk, slice)
    helpdesk.step()
    helpdesk.warehouse("DELETE FROM ods_tickets WHERE id < 100")
    helpdesk.step()
    assert len(helpdesk.loaded()) == 13


def test_a_slice_met_for_the_first_time_brings_its_old_rows(helpdesk):
    helpdesk.put(100)
    helpdesk.step()
    fill_march(helpdesk, slice=9)
    helpdesk.put(13, slice=9)
    helpdesk.step()
    assert len(helpdesk.loaded()) == 14


def test_a_dropped_table_is_loaded_in_full_even_after_a_dated_load(helpdesk):
    fill_march(helpdesk)
    helpdesk.step()
    helpdesk.warehouse("DROP TABLE ods_tickets")
    helpdesk.load("dated", **day(12))
    assert helpdesk.ledger().complete_through("1") is None
    helpdesk.step()
    assert len(helpdesk.loaded()) == 12


def test_later_dates_never_hide_a_gap_in_the_ledger(helpdesk, clock):
    clock.set("2025-03-01T12:00Z")
    helpdesk.put(1, "2025-03-01 08:00:00")
    helpdesk.step()
    clock.set("2025-03-12T12:00Z")
    fill_march(helpdesk)
    assert helpdesk.load("dated", **day(11)).data_through is None
    assert helpdesk.ledger().complete_through("1") == at("2025-03-01T12:00Z")
    helpdesk.step()
    assert len(helpdesk.loaded()) == 12
    assert helpdesk.ledger().holes("1") == []


@pytest.mark.parametrize("kept", [0, 3])
def test_later_dates_never_hide_a_deleted_week(helpdesk, kept):
    fill_march(helpdesk)
    helpdesk.step()
    helpdesk.warehouse(f"DELETE FROM ods_tickets WHERE id > {kept}")
    helpdesk.load("dated", **day(11))
    helpdesk.step()
    assert len(helpdesk.loaded()) == 12
    assert helpdesk.step().rows == 0


@on_duckdb
def test_a_row_written_in_the_repeated_hour_is_loaded(helpdesk, clock):
    helpdesk.define(zone="America/New_York")
    clock.set("2024-11-03T05:55Z")  # 01:55, for the first time
    helpdesk.put(1, "2024-11-03 01:54:00")
    helpdesk.put(3, "2024-11-03 01:53:00", slice=2)
    helpdesk.step()
    clock.set("2024-11-03T06:10Z")
    helpdesk.put(2, "2024-11-03 01:05:00")
    helpdesk.step()
    assert helpdesk.loaded() == [1, 2, 3]


@on_duckdb
def test_a_last_days_step_starts_full_and_then_reconciles_up_to_its_end(helpdesk, clock):
    helpdesk.define(step="last_days = 1")
    clock.set("2025-03-01T09:00Z")
    helpdesk.put(0, "2020-01-01 00:00:00")
    helpdesk.put(100, "2020-01-01 00:00:00")
    helpdesk.put(101, "2020-01-01 00:00:00")
    helpdesk.step()
    assert helpdesk.loaded() == [0, 100, 101]

    fill_march(helpdesk)
    helpdesk.put(-1, "2021-01-01 00:00:00")
    helpdesk.run("DELETE FROM tickets WHERE id = 100")
    helpdesk.run("UPDATE tickets SET slice_id = 2, modified_at = '2025-03-12 00:30' WHERE id = 101")
    clock.set("2025-03-12T01:00Z")
    assert helpdesk.step().data_through == at("2025-03-12T00:00Z")
    assert helpdesk.loaded() == [*range(-1, 12), 101]
    assert set(helpdesk.loaded("slice_id")) == {1}

    helpdesk.warehouse("DROP TABLE ods_tickets")
    helpdesk.step()
    assert helpdesk.loaded() == [*range(-1, 13), 101]
