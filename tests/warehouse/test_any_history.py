"""After any mix of edits, wrong clocks, restores and crashes, one catch-up makes it equal."""

from contextlib import suppress
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.steps.context import StoppedError
from tests.support.helpdesk import DATASET

ids, slices = st.integers(1, 4), st.sampled_from([1, 2, 9, None])
minutes_late = st.sampled_from([0, 0, 10, 240, 9000, -50_000_000, None])
events = st.one_of(
    st.tuples(st.just("put"), ids, slices, minutes_late),
    st.tuples(st.just("put"), ids, slices, minutes_late),
    st.tuples(st.just("delete"), ids),
    st.tuples(st.just("edit"), ids),
    st.tuples(st.just("move"), ids, slices),
    st.tuples(st.just("change_key"), ids, ids),
    st.tuples(st.just("wait"), st.sampled_from([1, 20, 3000, -30])),
    st.tuples(st.sampled_from(["back_up", "restore", "change_columns"])),
    st.tuples(st.just("catch_up"), st.sampled_from([None, None, 0, 1])),
    st.tuples(st.just("dated"), st.integers(0, 3)),
    st.tuples(st.just("lose"), ids),
)


class History:
    def __init__(self, helpdesk, clock):
        self.helpdesk, self.clock, self.edits, self.columns = helpdesk, clock, 0, []
        helpdesk.run("DROP TABLE tickets")
        helpdesk.run(
            "CREATE TABLE tickets (id INT, slice_id INT, modified_at TIMESTAMP, subject TEXT)"
        )
        helpdesk.drop("ods_tickets")
        for id in range(3):
            self.put(id, 1, 5000 * id)
        self.back_up()
        helpdesk.step()

    def put(self, id, slice, late):
        self.edits += 1
        self.clock.advance(seconds=1)
        stamp = (
            None
            if late is None
            else self.clock.now - timedelta(minutes=late, microseconds=self.edits)
        )
        self.helpdesk.put(id, stamp, slice, f"edit {self.edits}")

    def edit(self, id):
        """It forgets the cursor."""
        self.edits += 1
        self.helpdesk.run("UPDATE tickets SET subject = ? WHERE id = ?", f"edit {self.edits}", id)

    def delete(self, id):
        self.helpdesk.run("DELETE FROM tickets WHERE id = ?", id)

    def move(self, id, slice):
        """Neither this nor a change of key touches the cursor."""
        self.helpdesk.run(
            "DELETE FROM tickets WHERE id = ?1 "
            "AND rowid > (SELECT min(rowid) FROM tickets WHERE id = ?1)",
            id,
        )
        self.helpdesk.run("UPDATE tickets SET slice_id = ? WHERE id = ?", slice, id)

    def change_key(self, old, new):
        if old != new:
            self.delete(new)
            self.helpdesk.run("UPDATE tickets SET id = ? WHERE id = ?", new, old)

    def wait(self, minutes):
        self.clock.advance(minutes=minutes)

    def back_up(self):
        self.backup = self.helpdesk.path.read_bytes(), list(self.columns)

    def restore(self):
        self.helpdesk.path.write_bytes(self.backup[0])
        self.columns = list(self.backup[1])

    def change_columns(self):
        """Adds one, renames it, and drops it, in turn."""
        change, self.columns = {
            (): ("ADD COLUMN rank INT DEFAULT 3", ["rank"]),
            ("rank",): ("RENAME rank TO grade", ["grade"]),
            ("grade",): ("DROP COLUMN grade", []),
        }[tuple(self.columns)]
        self.helpdesk.run(f"ALTER TABLE tickets {change}")

    def catch_up(self, crash_after=None):
        """It crashes just before the warehouse commits, or between that and the ledger."""
        confirmed = []

        def confirm_lock(session):
            if len(confirmed) == crash_after:
                raise StoppedError("crash")
            confirmed.append(session)

        with suppress(StoppedError):
            self.helpdesk.step(confirm_lock=confirm_lock)
            self.assert_equal()

    def dated(self, days_ago):
        day = self.clock.now.date() - timedelta(days_ago)
        self.helpdesk.load("dated", first=day, last=day)

    def lose(self, id):
        self.helpdesk.warehouse(f"DELETE FROM ods_tickets WHERE id = {id}")

    def assert_equal(self):
        names = ["id", "slice_id", "subject", *self.columns]
        is_marked = self.helpdesk.workspace.definitions().datasets["tickets"].deletes == "mark"
        query = f"SELECT {', '.join(names)} FROM "
        table = self.helpdesk.warehouse(
            query + "ods_tickets" + " WHERE _deleted_at IS NULL" * is_marked
        )
        assert sorted(table, key=str) == sorted(self.helpdesk.run(query + "tickets"), key=str)
        [first] = self.helpdesk.warehouse("SELECT * FROM ods_tickets LIMIT 1")
        assert len(first) == len(names) + 1 + is_marked


@pytest.mark.parametrize(
    "dataset",
    [DATASET, DATASET.replace('["id"]', '["slice_id", "id"]') + '\ndeletes = "mark"'],
    ids=["remove", "mark"],
)
@settings(max_examples=8)
@given(events=st.lists(events, min_size=20, max_size=30))
def test_after_each_catch_up_the_table_equals_the_source(helpdesk, clock, dataset, events):
    helpdesk.define(dataset)
    history = History(helpdesk, clock)
    for name, *arguments in events:
        getattr(history, name)(*arguments)
    history.catch_up()
