"""Series whose slices are undeclared, new, or given the same rows; and what a run reports."""

# ruff: noqa: F811

import pytest

from tests.packages.test_series import TICKETS, add, ids, step, tickets_of  # noqa: F401
from tests.support.engine import steps as steps_of
from tests.support.packages import replayed
from tests.support.steps import run_now
from tests.support.tenants import extract

pytestmark = pytest.mark.usefixtures("helpdesk")


@pytest.mark.parametrize("into", ["copy.sqlite", "copy.duckdb"])
def test_with_no_slices_declared_tenants_may_share_an_id(admin, define, helpdesk, tmp_path, into):
    def rows():
        folder = extract(admin, kind="catch_up", format="csv")["all"].parent
        return {(r["id"], r["tenant"]) for r in replayed(folder, tmp_path / into)["tickets"]}

    helpdesk(
        "drop table tickets;"
        "create table tickets (id int, tenant text, s text, modified_at timestamp)"
    )
    for tenant in ("'a'", "'b'", "null", "'c'"):
        add(helpdesk, 1, at="2025-03-01 00:00:00", tenant=tenant)
    add(helpdesk, 2, 3, at="2025-03-01 00:00:00", tenant="''")
    define(f'connections.helpdesk.url = "sqlite:///helpdesk.db"{TICKETS}', prune=True)
    assert len(rows()) == 6
    helpdesk("delete from tickets where tenant = 'a' or tenant is null or id = 2")
    helpdesk("update tickets set tenant = 'd' where id = 3")
    assert rows() == {(1, "b"), (1, "c"), (3, "d")}


def test_a_new_slice_starts_in_full_while_the_others_carry_on(step, define, helpdesk, ids):
    run = step()
    run()
    define("slices.99 = {}")
    helpdesk("delete from tickets where id = 1")
    assert (tickets_of(run())["full"], ids("7"), ids("99")) == (False, [2, 3], [5])


def test_a_shared_dataset_s_deletes_reach_every_slice_whenever_it_is_served(
    admin, define, helpdesk, ids
):
    define(TICKETS.replace('slice_column = "tenant"', "shared = true"))
    extract(admin, kind="catch_up")
    helpdesk("delete from tickets where id = 1")
    assert tickets_of(extract(admin, kind="catch_up")["8"])["deleted"] == 1
    helpdesk("delete from tickets where id = 2")
    extract(admin, kind="catch_up", slices=["7"])
    extract(admin, kind="catch_up")
    assert ids("7") == ids("8") == [3, 4, 5, 6]


def test_children_follow_a_parent_that_moves_to_another_tenant(admin, define, helpdesk, workspace):
    def replies():
        extract(admin, "tickets", "replies", kind="catch_up")
        copies = (replayed(workspace.package_folder / id)["replies"] for id in "78")
        return [[row["id"] for row in rows] for rows in copies]

    helpdesk(
        "create table replies (id integer, ticket integer, at timestamp);"
        "insert into replies values (1, 1, '2025-01-01 00:00:00'), (2, 2, '2025-03-01 00:00:00')"
    )
    define(
        """
        [datasets.replies]
        connection = "helpdesk"
        table = "replies"
        key = ["id"]
        cursor = "at"
        parent = { dataset = "tickets", on = ["ticket"] }
        """
    )
    assert replies() == [[1, 2], []]
    helpdesk("update tickets set tenant = 8 where id = 1")
    assert replies() == [[2], [1]]


def test_the_run_says_what_it_proved(step, helpdesk, workspace, admin):
    run = step()
    run()
    add(helpdesk, 10, at="2024-01-01 00:00:00")
    add(helpdesk, 11, at="2024-01-01 00:00:00", tenant=99)
    helpdesk("delete from tickets where id = 1")
    [said] = (
        steps_of(workspace, run_now(workspace, "deliver"))["delivery"].details["proofs"].values()
    )
    assert said.startswith("4 rows, equal to the source at")
    assert said.endswith("1 changed, 1 removed, 1 arrived late")
