"""A column that is masked or excluded leaves the histories that are built from it."""

import pytest

from core.model.sql_columns import origins
from core.services import definitions
from core.store import hidden_copies
from core.store.runs import RunOptions
from tests.support.helpdesk import DATASET, on_duckdb
from tests.support.steps import run_now

STEPS = """
[steps.clean]
layer = "dimension"
{clean}
[steps.people]
layer = "mart"
select = "{people}"
key = ["id"]
history = true
[jobs.marts]
targets = ["people"]
"""
CLEAN = 'select = "select id, subject as title, phone from ods_tickets"'
PEOPLE = (
    "select id, title as contact, upper(title) as loud, length(title) as size, phone, "
    "title is null as is_blank, 'agent' as subject from clean"
)


class People:
    def __init__(self, helpdesk, admin):
        self.helpdesk, self._admin = helpdesk, admin
        helpdesk.run("ALTER TABLE tickets ADD COLUMN phone INTEGER DEFAULT 5550100")

    def start(self, clean=CLEAN, people=PEOPLE):
        """Ticket 1 has two versions, and 2 has been deleted."""
        self.helpdesk.define(step=STEPS.format(clean=clean, people=people))
        for subjects in ({1: "secret 1", 2: "secret 2"}, {1: "secret 3"}):
            self.helpdesk.run("DELETE FROM tickets")
            for id, subject in subjects.items():
                self.helpdesk.put(id, subject=subject)
            self.run()

    def hide(self, **keys):
        opened = self.helpdesk.workspace.definitions().datasets["tickets"]
        (change,) = definitions.edit(self._admin, ("datasets", "tickets"), opened, keys)
        return change.effects

    def run(self, *only):
        run = run_now(self.helpdesk.workspace, "marts", options=RunOptions(only=only))
        assert run.error is None

    def history(self, columns="*"):
        return self.helpdesk.warehouse(
            f"SELECT {columns} FROM people_history ORDER BY _valid_from, _valid_to, 1"
        )


@pytest.fixture
def people(helpdesk, admin):
    return People(helpdesk, admin)


def test_every_version_is_masked_under_whatever_name_it_has(people):
    people.start()
    effects = people.hide(mask={"subject": "hash", "phone": "blank"})
    said = "The next run of people erases contact, loud, phone and size from all of people_history"
    assert f"{said}, for good." in effects and not any("cannot trace" in e for e in effects)
    people.run()

    assert "secret" not in repr(people.history()).lower()
    old = people.history("length(contact), size, phone, is_blank, subject")[:3]
    assert old == [(32, None, None, False, "agent")] * 3

    before = people.history()
    people.run()
    assert people.history() == before


@pytest.mark.parametrize(
    "kind", ["INTEGER DEFAULT 7", "REAL DEFAULT 0.1", "TIMESTAMP DEFAULT '2020-01-02 03:04:05.6'"]
)
def test_a_hashed_history_runs_on_with_no_new_version(people, kind):
    people.helpdesk.run(f"ALTER TABLE tickets ADD COLUMN born {kind}")
    people.start(people="select id, subject, born from ods_tickets")
    people.hide(mask={"id": "hash", "subject": "hash", "born": "hash"})
    people.run()

    versions = people.history("id, subject, born, _valid_to IS NULL")
    assert {len(value) for version in versions for value in version[:3]} == {32}
    (live,) = people.helpdesk.warehouse("SELECT id, subject, born FROM ods_tickets")
    assert len(versions) == 3 and versions[-1] == (*live, True)
    assert [version[0] for version in versions].count(live[0]) == 2


def test_an_excluded_column_is_emptied_though_the_queries_no_longer_name_it(people):
    people.start()
    clean = 'select = "select id, phone from ods_tickets"'
    steps = STEPS.format(clean=clean, people="select * from clean")
    people.helpdesk.define(f'{DATASET}\nexclude = ["subject"]', step=steps)
    people.run()
    assert set(people.history("contact, loud, size, phone")) == {(None, None, None, 5550100)}


@on_duckdb
@pytest.mark.parametrize("is_rebuilt_first", [False, True])
@pytest.mark.parametrize("alias", ["subject", "contact"])
def test_a_column_that_the_query_lost_earlier_is_known_by_name(people, alias, is_rebuilt_first):
    people.start(people=f"select id, subject as {alias} from ods_tickets")
    people.helpdesk.define(step=STEPS.format(clean=CLEAN, people="select id from ods_tickets"))
    if is_rebuilt_first:
        people.run()
    effects = people.hide(exclude=["subject"])
    people.run()
    is_named = any("cannot trace every column of people_history" in each for each in effects)
    assert is_named == ("secret" in repr(people.history())) == (alias == "contact")


@on_duckdb
def test_it_waits_until_every_table_on_the_way_has_been_rebuilt(people):
    people.start(people="select id, title from clean")
    people.hide(mask={"subject": "hash"})
    for step in ("people", "clean", "people", "ods_tickets", "people", "clean"):
        people.run(step)
        assert people.history("title") == [("secret 1",), ("secret 2",), ("secret 3",)]
    people.run("people")
    assert people.history("length(title)") == [(32,)] * 3


@on_duckdb
def test_a_mask_that_is_taken_off_in_time_erases_nothing(people):
    people.start()
    before = people.history()
    people.hide(mask={"subject": "blank"})
    people.hide(mask={})
    people.run()
    assert people.history() == before


@on_duckdb
def test_a_mask_that_is_put_back_hashes_nothing_twice(people, clock):
    people.start(people="select id, title from clean")
    for mask in ({"subject": "hash"}, {}, {"subject": "hash"}):
        clock.advance(minutes=1)
        people.hide(mask=mask)
    people.run()
    assert people.history("length(title)") == [(32,)] * 3


@on_duckdb
def test_a_repeat_after_a_crash_hashes_nothing_twice(people, monkeypatch):
    people.start(people="select id, title from clean")
    people.hide(mask={"subject": "hash"})
    people.run("ods_tickets", "clean")
    with monkeypatch.context() as crash:
        crash.setattr(hidden_copies, "clear", lambda *_: None)
        people.run("people")
    before = people.history()
    people.run("people")
    assert people.history() == before and "secret" not in repr(before)


@on_duckdb
def test_a_history_behind_a_sql_step_is_named(people):
    made = "create or replace table tidy as select id, subject as title from ods_tickets"
    people.start(clean=f'sql = "{made}"', people="select id, title from tidy")
    effects = people.hide(mask={"subject": "hash"})
    assert any(each.startswith("bynine cannot trace every column of people_h") for each in effects)


@pytest.mark.parametrize(
    ("query", "shown"),
    [
        ("select * exclude (id) from c", {"email": {"c.email"}, "name": {"c.name"}}),
        ('select "EMAIL" as e from main.C', {"e": {"c.email"}}),
        ("with x as (select email e from c) select e from x, o", {"e": {"c.email"}}),
        ("select email from c union all select name from o", {"email": {"c.email", "o.name"}}),
        ("select name || email as both from c", {"both": {"c.email", "c.name"}}),
        ("select (select max(name) from o where o.name = c.email) as n from c", {"n": {"o.name"}}),
        ("select count(distinct email) as n, max(name) as m from c", {"n": set(), "m": {"c.name"}}),
        ("select lag(id) over (partition by email order by name) as i from c", {"i": {"c.id"}}),
        ("select case when email like '%@%' then name end as n from c", {"n": {"c.name"}}),
        ("select to_json(c) as whole from c", None),
        ("select columns('e.*') from c", None),
        ("select * from unknown", None),
        ("pivot c on name using max(email)", None),
    ],
)
def test_a_query_s_columns_are_traced_or_it_says_that_they_are_not(query, shown):
    found = origins(query, {"c": ["id", "email", "name"], "o": ["id", "name"]})
    assert shown == (found and {k: {".".join(each) for each in v} for k, v in found.items()})
