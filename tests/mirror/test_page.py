"""The Mirror section where things go wrong. The browser test has the way through."""

import pytest
from streamlit.testing.v1 import AppTest

from core.services import runs
from pages.widgets import viewer
from tests.support.databases import only


@pytest.fixture
def show(admin, monkeypatch):
    monkeypatch.setattr(viewer, "caller", lambda: admin)
    monkeypatch.setattr("pages.widgets.navigation.page_link", lambda *_, **__: None)

    def run(name):
        script = f"from pages.settings.{name} import section\nsection()"
        app = AppTest.from_string(script, default_timeout=60).run()
        assert not app.exception
        return app

    return run


def said(elements):
    return " ".join(each.value for each in elements).replace("\\", "").replace("\u2060", "")


@only("sqlite")
def test_an_empty_source_a_failed_table_and_a_source_that_has_gone(
    database, show, define, admin, tmp_path
):
    define(f'connections.db.url = "{database.url}"')
    assert "sees no tables" in said(show("mirror").warning)

    database.run("CREATE TABLE a (n integer)", "CREATE TABLE b AS SELECT 1 AS n")
    database.run("INSERT INTO a VALUES ('not a number')")
    app = show("mirror")
    assert "daily at 02:00 UTC until you adopt a plan" in said(app.markdown)
    assert not admin.workspace.definitions().datasets
    [load] = [each for each in app.button if each.label == "Load 2 tables"]
    load.click().run()
    [run] = runs.history(admin)
    runs.finish(admin, run.id)
    assert "1 of 2 tables loaded" in said(app.run().error) and "**a**: " in said(app.error)

    database.run("CREATE TABLE c (n integer)")
    assert "1 table appeared in db" in said(show("datasets").info)
    (tmp_path / "source #1.db").unlink()
    assert "db could not be asked for new tables" in said(show("datasets").caption)
    assert "There is no SQLite file" in said(show("mirror").error)


@only("sqlite")
def test_a_shared_table_is_not_said_to_lack_a_tenant(database, show, define):
    database.run(
        "CREATE TABLE orders (id integer PRIMARY KEY, tenant integer)",
        "CREATE TABLE plans (name text)",
        "CREATE TABLE rates (rate integer)",
    )
    define(
        f'connections.db = {{ url = "{database.url}", mirror = {{ slice_column = "tenant" }} }}\n'
        'datasets.plans = { connection = "db", table = "plans", shared = true }'
    )
    assert "**These belong to no tenant:** rates." in said(show("mirror").info)
