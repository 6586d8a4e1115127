"""A small tenant that would lose its last rows waits for an answer, and holds up nobody else."""

import pytest

from core.model.problems import ProblemKind
from core.model.requests import ExtractRequest
from core.services import table_detail
from core.store import problems
from core.store.runs import RunOptions
from tests.support.packages import replayed
from tests.support.steps import run_now

STEP = """
[datasets.notes]
connection = "helpdesk"
table = "notes"
key = ["id"]
slice_column = "tenant"
[steps.sent]
layer = "ods"
extract = ["tickets", "notes", "plans"]
format = "csv"
[jobs.send]
targets = ["sent"]
"""
NOTES_OF_SEVEN = """
    with recursive n (id) as (select 1 union all select id + 1 from n where id < 10)
    insert into notes select id, 7 from n
"""


@pytest.fixture(autouse=True)
def first_packages(helpdesk, define, workspace):
    helpdesk("create table notes (id integer, tenant integer); insert into notes values (99, 8)")
    helpdesk(NOTES_OF_SEVEN)
    define(STEP)
    assert not run_now(workspace, "send").error


def ids(workspace, tenant, dataset):
    """The rows that a tenant has, once it has applied its packages."""
    copy = replayed(workspace.package_folder / tenant, workspace.home / f"{tenant}.sqlite")
    return sorted(int(row["id"]) for row in copy[dataset])


def waiting(workspace):
    with workspace.store.read() as session:
        found = problems.open_problems(session, ProblemKind.WAITING)
    return {each.subject: each.text for each in found}


@pytest.mark.parametrize("answer", ["allow it", "mend the source"])
def test_only_the_emptied_tenant_waits(helpdesk, workspace, admin, clock, answer):
    helpdesk("delete from notes where tenant = 7; insert into notes values (98, 8)")
    helpdesk("delete from tickets where id = 1")
    for _ in range(2):
        clock.advance(days=1)
        run = run_now(workspace, "send")
        assert not run.error and "Slice 7 would lose all its rows of notes (10)" in run.warnings[0]
    assert ids(workspace, "8", "notes") == [98, 99]
    assert ids(workspace, "7", "notes") == list(range(1, 11))
    [(tenant, text)] = waiting(workspace).items()
    assert tenant == "7" and "bynine run send --allow-drop" in text
    assert table_detail.detail(admin, "sent").is_stopped_by_drop

    clock.advance(days=1)
    if answer == "mend the source":
        helpdesk(NOTES_OF_SEVEN)
    run = run_now(workspace, "send", options=RunOptions(allow_drop=answer == "allow it"))
    assert not (run.error or run.warnings or waiting(workspace))
    assert ids(workspace, "7", "notes") == ([] if answer == "allow it" else list(range(1, 11)))
    assert (ids(workspace, "7", "tickets"), ids(workspace, "8", "notes")) == ([2, 3], [98, 99])


def test_a_tenants_last_row_of_one_dataset_goes_with_a_warning(helpdesk, workspace):
    helpdesk("delete from notes where tenant = 8")
    assert run_now(workspace, "send").warnings == [
        "sent: Slice 8 has lost all its rows of notes (1)."
    ]
    assert ids(workspace, "8", "notes") == [] and not waiting(workspace)


def test_a_tenant_that_would_have_nothing_left_waits_however_small(helpdesk, workspace):
    helpdesk("delete from notes where tenant = 8; update tickets set tenant = 7 where tenant = 8")
    assert not run_now(workspace, "send").error
    assert list(waiting(workspace)) == ["8"]
    assert (ids(workspace, "8", "tickets"), ids(workspace, "7", "tickets")) == ([4], [1, 2, 3, 4])

    assert not run_now(workspace, "send", options=RunOptions(allow_drop=True)).error
    assert (ids(workspace, "8", "tickets"), ids(workspace, "7", "tickets")) == ([], [1, 2, 3, 4])


def test_a_request_stops_and_asks(helpdesk, workspace):
    request = ExtractRequest(datasets=["notes"], kind="catch_up")
    assert not run_now(workspace, request).error
    helpdesk("delete from notes where tenant = 8")
    error = run_now(workspace, request).error
    assert "Slice 8 would lose" in error and "--allow-drop" in error
