from datetime import timedelta

from sqlmodel import select

from core.engine import in_process, recurring
from core.store import problems
from core.store.runs import Run, Status
from tests.support.helpdesk import on_duckdb


def differences(details):
    return [
        tuple(each[k] for k in ("slice", "day", "missing", "changed", "extra"))
        for each in details["differences"]
    ]


def drift(helpdesk):
    for id in range(1, 6):
        helpdesk.put(id, f"2025-03-0{id} 23:30:00", slice=1 + id % 2)
    helpdesk.step()
    helpdesk.run("DELETE FROM tickets WHERE id = 1")
    helpdesk.run("UPDATE tickets SET subject = 'cursor untouched' WHERE id = 2")
    helpdesk.put(3, "2025-03-08 00:00:00", slice=2)
    helpdesk.put(6, None, slice=None)


def test_differences_are_told_by_slice_and_gmt_day_and_nothing_changes(helpdesk):
    drift(helpdesk)
    assert differences(helpdesk.verify()) == [
        ("", None, 1, 0, 0),
        ("2", "2025-03-08", 0, 1, 0),
        ("1", "2025-03-02", 0, 1, 0),
        ("2", "2025-03-01", 0, 0, 1),
    ]
    assert helpdesk.loaded() == [1, 2, 3, 4, 5]


def test_a_repair_mends_every_kind_of_difference(helpdesk):
    drift(helpdesk)
    helpdesk.verify(repair=True)

    assert helpdesk.verify()["differences"] == []
    assert helpdesk.loaded() == [2, 3, 4, 5, 6]


def test_a_repair_undoes_what_was_done_to_the_table(helpdesk):
    helpdesk.put(1)
    helpdesk.put(2)
    helpdesk.step()
    helpdesk.warehouse("INSERT INTO ods_tickets SELECT * FROM ods_tickets WHERE id = 1")
    helpdesk.warehouse("UPDATE ods_tickets SET id = NULL WHERE id = 2")
    assert differences(helpdesk.verify(repair=True)) == [("1", "2025-03-12", 1, 0, 2)]
    assert helpdesk.loaded() == [1, 2]


def test_rows_with_no_key_are_counted(helpdesk):
    helpdesk.define("")
    helpdesk.put(1)
    helpdesk.put(2)
    helpdesk.step()
    helpdesk.run("INSERT INTO tickets SELECT * FROM tickets WHERE id = 1")
    helpdesk.run("DELETE FROM tickets WHERE id = 2")
    assert differences(helpdesk.verify(repair=True)) == [("all", None, 1, 0, 1)]
    assert helpdesk.loaded() == [1, 1]


def test_a_missing_table_or_column_is_a_difference_and_a_repair_makes_it(helpdesk, clock):
    helpdesk.put(1)
    assert helpdesk.verify()["missing"] == 1
    helpdesk.verify(repair=True)
    assert helpdesk.ledger().complete_through("1") == clock.now
    helpdesk.run("ALTER TABLE tickets ADD COLUMN priority INTEGER DEFAULT 3")
    assert helpdesk.verify()["changed"] == 1
    helpdesk.verify(repair=True)
    assert helpdesk.loaded("priority") == [3]


def test_the_daily_verification_mends_every_kind_of_difference(helpdesk):
    drift(helpdesk)
    assert differences(helpdesk.verify(days=7, reload=True)) == [("1", "2025-03-02", 0, 1, 0)]
    assert helpdesk.verify()["differences"] == []


def test_it_works_through_the_whole_table_in_verify_days(helpdesk, clock):
    helpdesk.define(step="[settings]\nverify_days = 3")
    for id in range(30):
        helpdesk.put(id, clock.now - timedelta(days=100 * (id + 1)))
    helpdesk.put(30)
    helpdesk.step()

    for subject in ("first round", "second round"):
        helpdesk.run("UPDATE tickets SET subject = ?", subject)
        assert [helpdesk.verify(days=1, reload=True)["changed"] for _ in range(3)] == [10, 10, 10]
        assert helpdesk.loaded("subject") == [subject] * 31


def queued(workspace):
    with workspace.store.read() as session:
        return session.exec(select(Run).where(Run.status == Status.QUEUED)).all()


@on_duckdb
def test_a_change_that_no_cursor_shows_is_mended_and_reported(helpdesk, workspace, clock):
    helpdesk.put(1, clock.now - timedelta(days=2))
    helpdesk.put(2)
    helpdesk.step()
    recurring.start_verifications(workspace)
    helpdesk.run("UPDATE tickets SET subject = 'quiet' WHERE id = 1")
    helpdesk.step()
    assert helpdesk.loaded("subject") == ["new", "new"] and not queued(workspace)
    clock.advance(days=1)
    recurring.start_verifications(workspace)
    recurring.start_verifications(workspace)
    [run] = queued(workspace)
    [warning] = in_process.finish(workspace, run.id).warnings
    assert "ods_tickets: 1 row differed from the source with no change of cursor" in warning
    assert helpdesk.loaded("subject") == ["new", "quiet"]
    clock.advance(days=30)
    recurring.start_verifications(workspace)
    assert [each.request["days"] for each in queued(workspace)] == [30]


@on_duckdb
def test_daily_verification_skips_unloaded_datasets_and_can_be_turned_off(
    helpdesk, workspace, clock
):
    def two_days():
        for _ in range(2):
            recurring.start_verifications(workspace)
            clock.advance(days=1)
        return queued(workspace)

    assert not two_days()
    helpdesk.step()
    helpdesk.define(step="[settings]\nverify_days = 0")
    assert not two_days()


@on_duckdb
def test_the_command_says_no_until_a_repair(helpdesk, bynine):
    drift(helpdesk)
    assert "1 missing, 2 changed, 1 extra" in bynine("verify", "tickets", status=1)
    repair = bynine("verify", "tickets", "--repair", "--json")
    assert (repair["ok"], repair["differences"], len(repair["repaired"])) == (True, [], 4)
    assert helpdesk.verify()["differences"] == []


@on_duckdb
def test_a_job_started_from_cron_is_proved_and_verified_with_no_engine(helpdesk, workspace, bynine):
    helpdesk.put(1, "2025-01-01 00:00:00")
    helpdesk.put(2)
    helpdesk.step()
    recurring.start_verifications(workspace)  # on the test's clock, long before the command's
    helpdesk.run("UPDATE tickets SET subject = 'quiet' WHERE id = 1")

    said = bynine("run", "nightly")
    assert "2 rows, equal to the source at" in said and "1 row differed" in said
    assert helpdesk.loaded("subject") == ["new", "quiet"]
    with workspace.store.read() as session:
        assert [(p.kind, p.subject) for p in problems.open_problems(session)] == [
            ("drift", "tickets")
        ]
    helpdesk.run("DELETE FROM tickets")
    assert "--allow-drop" in bynine("extract", "tickets", "--load", status=1)
    emptied = bynine("extract", "tickets", "--load", "--allow-drop", "--json")
    assert emptied["proofs"]["ods_tickets"].endswith("2 removed")
