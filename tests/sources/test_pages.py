"""The Connections, Datasets and Slices sections."""

import pytest
from streamlit.testing.v1 import AppTest

from core.services import connections
from pages.widgets import viewer
from tests.support import lists
from tests.support.databases import only
from tests.support.processes import free_port


@pytest.fixture
def show(admin, monkeypatch):
    monkeypatch.setattr(viewer, "caller", lambda: admin)
    monkeypatch.setattr("pages.widgets.navigation.page_link", lambda *_, **__: None)

    def run(name):
        app = AppTest.from_string(
            f"from pages.settings.{name} import section\nsection()", default_timeout=60
        )
        assert not app.run().exception
        return app

    return run


def labelled(widgets, label):
    return next(each for each in widgets if each.label == label)


def said(elements):
    return " ".join(each.value for each in elements).replace("\\", "").replace("\u2060", "")


def test_a_failed_test_says_why_and_a_saved_password_is_never_shown(show):
    app = show("connections")
    labelled(app.text_input, "Name").input("sales")
    labelled(app.text_input, "URL").input(f"postgresql://me:hunter2@127.0.0.1:{free_port()}/db")
    labelled(app.button, "Test and save").click().run()
    assert "Connection refused" in said(app.error)

    labelled(app.button, "Save without testing").click().run()
    app = show("connections")
    labelled(app.button, "Edit").click().run()
    assert "me:***@" in said(app.caption) and "me:***@" in labelled(app.text_input, "URL").value


@only("sqlite")
def test_editing_a_query_keeps_it_and_points_out_a_column_that_is_gone(
    show, define, database, admin
):
    database.fill(3)
    define(
        f"[connections.c]\nurl = '{database.url}'\n"
        "[datasets.d]\nconnection = 'c'\nquery = 'SELECT * FROM t'\nslice_column = 'tenant'\n"
        "lookback = '2h'\nshared = true\nkey = ['id']\nreconcile = '1h'"
    )
    app = show("datasets")
    labelled(app.selectbox, "Dataset").select("d").run()
    assert "no longer has tenant" in said(app.error)
    labelled(app.selectbox, "Slice column").select("slice_id")
    labelled(app.selectbox, "Rows that the source deletes").select("mark")
    labelled(app.multiselect, "Read as another type").select("id").run()
    labelled(app.button, "Save dataset").click().run()
    assert admin.workspace.definitions().datasets["d"].written() == {
        "connection": "c",
        "query": "SELECT * FROM t",
        "slice_column": "slice_id",
        "shared": True,
        "lookback": "2h",
        "key": ["id"],
        "reconcile": "1h",
        "deletes": "mark",
        "types": {"id": "text"},
    }


@only("sqlite")
def test_a_dataset_is_given_a_parent_and_hides_columns(show, define, database, admin, monkeypatch):
    monkeypatch.delattr(connections, "outline")  # which samples columns, whatever is excluded
    database.run(
        "CREATE TABLE customers AS SELECT 5 AS id, 7 AS tenant",
        "CREATE TABLE orders AS SELECT 1 AS id, 5 AS customer_id, 'a@b' AS email, 'x' AS card",
    )
    define(
        f"connections.c.url = '{database.url}'\n[datasets]\n"
        "customers = { connection = 'c', table = 'customers', key = 'id', slice_column = 'tenant' }"
        "\norders = { connection = 'c', table = 'orders', key = 'id', slice_column = 'id',"
        " exclude = ['*token*'] }"
    )
    app = show("datasets")
    labelled(app.selectbox, "Dataset").select("orders").run()
    labelled(app.selectbox, "Or take the slice of a parent").select("customers")
    labelled(app.multiselect, "Exclude").select("card")
    labelled(app.multiselect, "Hash").select("email").run()
    [row] = lists.rows(app, "first rows")
    assert len(row.pop("email")) == 32 and row == {"id": "1", "customer_id": "5", "_slice": "7"}

    labelled(app.button, "Save dataset").click().run()
    saved = admin.workspace.definitions().datasets["orders"]
    assert saved.written() == {
        "connection": "c",
        "table": "orders",
        "key": ["id"],
        "parent": {"dataset": "customers", "on": ["customer_id"]},
        "exclude": ["*token*", "card"],
        "mask": {"email": "hash"},
    }
    app = show("datasets")
    labelled(app.selectbox, "Dataset").select("orders").run()
    labelled(app.button, "Save dataset").click().run()
    assert not app.error and admin.workspace.definitions().datasets["orders"] == saved
    labelled(app.selectbox, "Dataset").select("customers").run()
    assert not any("parent" in each.label for each in app.selectbox)


def test_a_source_that_is_down_leaves_its_datasets_listed_and_removable(show, define):
    define(
        "[connections.c]\nurl = 'sqlite:///gone.db'\n[datasets.d]\nconnection = 'c'\ntable = 't'"
    )
    app = show("datasets")
    labelled(app.selectbox, "Dataset").select("d").run()
    assert "no SQLite file" in said(app.error)
    assert not labelled(app.button, "Remove this dataset").disabled


def test_saving_untouched_slices_changes_nothing(show, define, admin):
    define(
        "[sites.Tokyo]\nzone = 'Asia/Tokyo'\n[slices.1]\nsites = ['Tokyo']\n"
        "[slices.b]\nname = 'B'\nto = 'sftp://me:hunter2@127.0.0.1/out'"
    )
    app = show("slices")
    assert lists.column(app, "Sites") == ["Tokyo", ""]
    before = admin.workspace.definitions().slices
    untouched = {"name": "B", "zone": "UTC", "sites": ()}
    assert connections.save_slices(admin, {"b": before["b"]}, [("b", untouched)]) == []

    connections.save_slices(admin, before, [("1", {}), ("b", {"name": "C"})])
    assert admin.workspace.definitions().slices["b"] == before["b"].model_copy(update={"name": "C"})
