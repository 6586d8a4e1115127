"""Excluding or masking a column leaves no copy of its values in the warehouse."""

import pytest

from core.engine import liveness
from core.errors import BynineError
from core.maintenance import backups
from core.store import hash_key
from core.store.runs import RunOptions
from core.store.workspace import Workspace
from core.warehouse import merge
from tests.support.engine import steps
from tests.support.helpdesk import DATASET, on_duckdb
from tests.support.servers import on_both_stores
from tests.support.steps import run_now

ASIDE = "_bynine_removed_ods_tickets"


@pytest.fixture
def loaded(helpdesk, clock):
    """Ticket 1 is live, and 2 is kept aside. 3 is marked deleted, and 4 has its subject."""
    helpdesk.run("ALTER TABLE tickets ADD COLUMN phone INTEGER DEFAULT 5550100")
    helpdesk.run("ALTER TABLE tickets ADD COLUMN password TEXT DEFAULT 'secret'")
    for id, subject in enumerate(["secret 1", "secret 2", "secret 3", "secret 3"], 1):
        helpdesk.put(id, "2020-01-01 00:00:00", subject=subject)
    helpdesk.step()
    for id, deletes in [(2, "remove"), (3, "mark")]:
        helpdesk.define(f'{DATASET}\ndeletes = "{deletes}"')
        helpdesk.run("DELETE FROM tickets WHERE id = ?", id)
        helpdesk.step()
    clock.advance(days=1)
    assert "secret 2" in everything(helpdesk) and helpdesk.loaded() == [1, 3, 4]
    return helpdesk


def hide(helpdesk, keys):
    helpdesk.define(f'{DATASET}\ndeletes = "mark"\n{keys}')


def everything(helpdesk):
    return repr([helpdesk.warehouse(f"SELECT * FROM {each}") for each in ("ods_tickets", ASIDE)])


def test_live_marked_and_removed_rows_all_lose_the_values(loaded):
    loaded.warehouse("CREATE VIEW subjects AS SELECT id, subject FROM ods_tickets")
    hide(loaded, 'exclude = ["password"]\nmask = { subject = "hash", phone = "blank" }')

    assert loaded.step().window_start is None
    assert "secret" not in everything(loaded) and "5550100" not in everything(loaded)
    subjects = dict(loaded.warehouse("SELECT * FROM subjects"))
    assert subjects[3] == subjects[4] != subjects[1]
    assert loaded.warehouse(f"SELECT id, length(subject) FROM {ASIDE}") == [(2, 32)]
    assert "Erased the values of password, phone, subject from ods_tickets." in loaded.log

    before = everything(loaded)
    assert loaded.step().window_start is not None
    assert loaded.verify()["changed"] == 0 and everything(loaded) == before


@on_duckdb
@on_both_stores
def test_failed_checks_lose_their_samples(loaded, define, workspace, store_url):
    queries = {"titles": "select subject as title from ods_tickets", "other": "select 1 as n"}
    failing = 'layer = "mart", checks.sql.none = "from {table}"'
    marts = "".join(f'steps.{n} = {{ {failing}, select = "{q}" }}\n' for n, q in queries.items())

    def fail_checks():
        define(f"{marts}jobs.marts.targets = {list(queries)}")
        return run_now(workspace, "marts", options=RunOptions(only=tuple(queries)))

    def sample_sizes(run):
        done = steps(workspace, run)
        return [len(done[name].details["checks"][0]["sample"]) for name in queries]

    before = fail_checks()
    assert sample_sizes(before) == [3, 1]
    hide(loaded, 'mask = { subject = "hash" }')  # it also removes both steps
    assert sample_sizes(before) == [0, 0]

    meanwhile = fail_checks()  # the table is in clear until its next load
    loaded.step()
    assert sample_sizes(meanwhile) == [0, 1]


def test_a_pattern_erases_what_it_matches_and_otherwise_reloads_nothing(loaded):
    hide(loaded, 'exclude = ["*token*"]')
    assert loaded.step().window_start is not None

    hide(loaded, 'exclude = ["PASS*", "*.subject"]')
    loaded.step()
    assert "secret" not in everything(loaded) and loaded.loaded() == [1, 3, 4]

    hide(loaded, "")
    loaded.step()
    assert loaded.loaded("id, password") == [(1, "secret"), (3, None), (4, "secret")]


@pytest.mark.parametrize("keys", ['mask = { pin = "hash" }', 'exclude = ["pin"]'])
@pytest.mark.parametrize("is_loaded_first", [False, True])
@on_duckdb
def test_a_renamed_column_s_old_values_are_pointed_out_and_can_be_erased(
    loaded, keys, is_loaded_first
):
    def kept():
        return repr(loaded.warehouse(f"SELECT * FROM {ASIDE}"))

    loaded.run("ALTER TABLE tickets RENAME COLUMN password TO pin")
    if is_loaded_first:
        assert not loaded.step().warnings
    hide(loaded, keys)
    [warning] = loaded.step().warnings
    assert 'add "*.password" to the dataset\'s `exclude`' in warning and "'secret'" in kept()
    assert not loaded.step().warnings

    hide(loaded, 'exclude = ["password"]')
    with pytest.raises(BynineError, match=r'write "\*\.password"'):
        loaded.step()
    hide(loaded, 'exclude = ["*.password"]\nmask = { pin = "hash" }')
    assert not loaded.step().warnings
    assert "'secret'" not in everything(loaded)


def test_a_hashed_key_still_tells_rows_apart(loaded):
    hide(loaded, 'mask = { id = "hash" }\ncolumns = ["id", "slice_id", "modified_at", "subject"]')
    loaded.step()
    assert loaded.loaded("subject, _deleted_at IS NULL") == [
        ("secret 1", True),
        ("secret 3", False),
        ("secret 3", True),
    ]
    assert {len(id) for id in loaded.loaded()} == {32} and "5550100" not in everything(loaded)

    loaded.put(5, "2019-01-01 00:00:00", subject="late")
    loaded.run("UPDATE tickets SET slice_id = 2 WHERE id = 1")
    loaded.step()
    assert loaded.loaded("slice_id, subject")[::3] == [(1, "late"), (2, "secret 1")]

    hide(loaded, "")
    with pytest.raises(BynineError, match=r"key of ods_tickets is hashed.*--rebuild"):
        loaded.step()
    loaded.load("full", rebuild=True)
    assert loaded.loaded() == [1, 4, 5]


@on_duckdb
def test_a_load_that_dies_after_erasing_hashes_nothing_twice(loaded, monkeypatch):
    hide(loaded, 'mask = { subject = "hash" }')
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(merge, "merge", lambda *_: 1 / 0)
        loaded.step()
    assert "secret 3" not in everything(loaded)

    loaded.step()
    subjects = dict(loaded.loaded("id, subject"))
    assert subjects[3] == subjects[4]


@on_duckdb
@pytest.mark.parametrize("how", ["dated", "one slice", "repair"])
def test_any_load_erases_and_any_unmasks(loaded, how):
    def load():
        if how == "repair":
            return loaded.verify(repair=True)
        if how == "dated":
            return loaded.load("dated", first="2021-01-01", last="2021-01-01")
        return loaded.load("catch_up", slices=["2"])

    hide(loaded, 'mask = { subject = "blank", password = "hash" }')
    load()
    assert "secret" not in everything(loaded)
    hide(loaded, "")
    load()
    assert loaded.loaded("id, subject") == [(1, "secret 1"), (3, None), (4, "secret 3")]


@on_duckdb
def test_a_misspelt_list_of_columns_erases_nothing(loaded):
    before = everything(loaded)
    hide(loaded, 'columns = ["id", "slice_id", "modified_at", "subjet"]')
    with pytest.raises(BynineError, match="no column 'subjet'"):
        loaded.step()
    assert everything(loaded) == before


def test_the_key_is_each_workspace_s_own_and_is_restored(workspace, tmp_path, clock):
    key = hash_key.get(workspace)
    backups.write(workspace, tmp_path / "saved.zip", with_packages=False)
    home = tmp_path / "restored"
    backups.restore(tmp_path / "saved.zip", home, None, by="ops", prepare=liveness.forget_workers)

    for name, is_same in [("restored", True), ("another", False)]:
        other = Workspace(tmp_path / name, clock)
        assert (hash_key.get(other) == key) == is_same
        other.close()
    assert not any(key.hex().encode() in each.read_bytes() for each in home.glob("*.sqlite*"))
