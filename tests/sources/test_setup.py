"""From a URL to a dataset and its slices."""

from datetime import UTC, datetime

import pytest

from core.errors import BynineError, InputError
from core.model.sources import Dataset, Slice
from core.services import connections, definitions
from core.sources import profiling
from core.sources.survey.outline import DatasetSuggestion
from core.store import key_values
from tests.support.databases import only
from tests.support.processes import free_port

TICKETS = Dataset(connection="desk", table="Tickets 5%", cursor="ModifiedAt")


@pytest.fixture
def desk(database, admin):
    time = database.naive_type
    database.run(
        f'CREATE TABLE "Tickets 5%" (id integer, tenant_id integer, created_at {time}, '
        f'updated_by text, "ModifiedAt" {time}, PRIMARY KEY (tenant_id, id))',
        """INSERT INTO "Tickets 5%" (id, tenant_id, "ModifiedAt") VALUES (1, 7, '2025-03-01 09:00'),
        (2, 7, NULL), (3, 10, '2099-01-01'), (4, 7, '2025-03-12 12:01')""",
        'CREATE VIEW recent AS SELECT id, "ModifiedAt" FROM "Tickets 5%"',
    )
    connections.save_connection(admin, "desk", None, {"url": database.url, "zone": "UTC"})
    return database


def test_tables_are_listed_and_a_key_cursor_and_slice_column_suggested(desk, admin):
    assert connections.tables(admin, "desk") == ["Tickets 5%", "recent"]
    found = connections.outline(admin, TICKETS)
    assert (found.key, found.cursor, found.slice_column) == (
        ("tenant_id", "id"),
        "ModifiedAt",
        "tenant_id",
    )
    view = connections.outline(admin, Dataset(connection="desk", table="recent"))
    assert view == DatasetSuggestion(["id", "ModifiedAt"], (), "ModifiedAt", None)
    rows = connections.preview(admin, TICKETS)
    assert len(rows) == 4
    assert (rows[0]["id"], rows[0]["ModifiedAt"]) == ("1", "2025-03-01 09:00:00 UTC")


def test_a_cursors_faults_are_counted_and_the_statement_adds_its_index(desk, admin):
    health = connections.cursor_health(admin, TICKETS)
    assert (health.empty, health.future, health.is_complete) == (1, 1, True)
    assert health.latest == datetime(2099, 1, 1, tzinfo=UTC)
    desk.run(health.index_statement)
    assert connections.cursor_health(admin, TICKETS).index_statement is None


@only("postgresql")
def test_other_schemas_are_listed_and_a_partial_index_does_not_count(desk, admin):
    desk.run(
        "CREATE SCHEMA old",
        "CREATE TABLE old.t (id int, code text UNIQUE, at date)",
        "CREATE INDEX ON old.t (at) WHERE id > 5",
    )
    assert connections.tables(admin, "desk")[-1] == "old.t"
    dataset = Dataset(connection="desk", table="old.t", cursor="at")
    assert connections.outline(admin, dataset).key == ("code",)
    statement = connections.cursor_health(admin, dataset).index_statement
    assert statement == 'CREATE INDEX CONCURRENTLY t_at_idx ON "old".t (at);'


@only("sqlite")
def test_slices_are_discovered_up_to_a_limit(desk, admin, monkeypatch):
    connections.save_dataset(admin, "t", None, TICKETS.written() | {"slice_column": "tenant_id"})
    assert connections.discover_slices(admin, "t") == profiling.SliceCounts({"7": 3, "10": 1}, True)
    monkeypatch.setattr(profiling, "MAX_SLICE_IDS", 1)
    with pytest.raises(InputError, match="'tenant_id' holds more than 1 different"):
        connections.discover_slices(admin, "t")


@only("postgresql")
def test_a_slow_source_gets_a_partial_answer(desk, admin, monkeypatch):
    desk.run('CREATE VIEW slow AS SELECT * FROM "Tickets 5%" WHERE pg_sleep(id * 99) IS NULL')
    monkeypatch.setattr(profiling, "TIMEOUT_SECONDS", 2)
    slow = TICKETS.model_copy(update={"table": "slow"})
    assert not connections.cursor_health(admin, slow).is_complete
    with pytest.raises(InputError, match="no preview"):
        connections.preview(admin, slow)


@only("sqlite")
def test_names_in_use_and_sql_from_a_form_are_refused(desk, admin):
    connections.save_dataset(admin, "t", None, TICKETS.written())
    with pytest.raises(InputError, match="dataset 't' exists already"):
        connections.save_dataset(admin, "t", None, TICKETS.written())
    with pytest.raises(InputError, match="connection 'desk' exists already"):
        connections.save_connection(admin, "desk", None, {"url": desk.url})
    with pytest.raises(InputError, match="while it is named by dataset t"):
        definitions.save(admin, {("connections", "desk"): None})
    with pytest.raises(InputError, match="only from the workspace file"):
        connections.preview(admin, Dataset(connection="desk", query="SELECT 1"))
    definitions.remove(admin, admin.workspace.definitions().entries())
    assert not admin.workspace.definitions().connections


def test_a_connection_that_fails_its_test_is_saved_only_on_request(admin):
    url = f"postgresql://me:hunter2@127.0.0.1:{free_port()}/sales"
    with pytest.raises(BynineError, match="could not be read"):
        connections.save_connection(admin, "sales", None, {"url": url})
    assert not admin.workspace.definitions().connections

    connections.save_connection(admin, "sales", None, {"url": url}, test=False)

    def edit(url, **options):
        opened = admin.workspace.definitions().connections["sales"]
        connections.save_connection(admin, "sales", opened, {"url": url}, test=False, **options)
        return admin.workspace.definitions().connections["sales"].url.reveal()

    masked = url.replace("hunter2", "***")
    assert (edit(masked), edit(masked + "2")) == (url, url + "2")
    with pytest.raises(InputError, match="only for its own user and server"):
        edit(masked.replace("127.0.0.1", "localhost"))
    assert edit(masked, password="p@ss/1") == url.replace("hunter2", "p%40ss%2F1")


def test_a_relative_sqlite_path_is_stored_whole(admin, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "e").touch()
    assert connections.save_connection(admin, "e", None, {"url": "sqlite:///e"}) == []
    assert (
        admin.workspace.definitions().connections["e"].url.given
        == f"sqlite:///{tmp_path.as_posix()}/e"
    )


def test_the_demo_does_not_even_try_a_new_connection(admin, tmp_path):
    with admin.workspace.store.write() as session:
        key_values.put(session, "demo", "yes")
    vars(admin.workspace).pop("is_demo", None)
    with pytest.raises(InputError, match="The demo cannot change connections"):
        connections.save_connection(admin, "x", None, {"url": f"sqlite:///{tmp_path}/no.db"})


def test_saving_slices_keeps_what_someone_else_changed(admin, define):
    before = define("[slices.1]\n[slices.2]\n[slices.3]").slices
    define("[slices.1]\nname = 'Theirs'\n[slices.4]")
    untouched = Slice().model_dump()
    connections.save_slices(admin, before, [("1", untouched), ("2", {"zone": "Asia/Tokyo"})])
    assert admin.workspace.definitions().slices == {
        "1": Slice(name="Theirs"),
        "2": Slice(zone="Asia/Tokyo"),
        "4": Slice(),
    }
    with pytest.raises(InputError, match="slice '1' has changed since"):
        connections.save_slices(admin, {"1": before["1"]}, [("1", {"zone": "Asia/Tokyo"})])
    with pytest.raises(InputError, match="'5' is listed twice"):
        connections.save_slices(admin, {}, [("5", untouched), ("5", untouched)])
