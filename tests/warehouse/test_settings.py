"""Changing the warehouse, as Settings does."""

import pytest

from core.errors import BynineError, InputError, UnconfirmedError
from core.services import connections, jobs, runs, warehouse
from tests.support.tenants import helpdesk  # noqa: F401

pytestmark = pytest.mark.usefixtures("helpdesk")


def save(admin, confirmed=None, password="", **fields):
    opened = admin.workspace.definitions().warehouse
    connections.save_warehouse(admin, opened, fields, password=password, confirmed=confirmed)


def loaded_rows(admin):
    assert runs.finish(admin, jobs.start(admin, "load").id).error is None
    return warehouse.query(admin, "select count(*) from ods_tickets").rows[0][0]


def test_a_move_is_confirmed_and_the_next_run_fills_the_new_place(
    admin, define, new_postgres_database
):
    define("jobs.load.targets = ['ods_tickets']")
    assert loaded_rows(admin) == 6
    url = str(new_postgres_database())
    with pytest.raises(UnconfirmedError, match="No table is moved") as asked:
        save(admin, confirmed=(), url=url)
    save(admin, confirmed=asked.value.problems, url=url)
    assert admin.workspace.warehouse_url.get_backend_name() == "postgresql"
    assert loaded_rows(admin) == 6

    masked = str(admin.workspace.definitions().warehouse.url)
    save(admin, confirmed=(), url=masked, lock_timeout="1m")  # the same place, so nothing to ask
    save(admin, url=None, lock_timeout=None)
    assert admin.workspace.warehouse_url.get_backend_name() == "duckdb"
    assert loaded_rows(admin) == 6


def test_a_warehouse_that_cannot_be_used_is_not_saved(
    admin, define, new_postgres_database, tmp_path
):
    url = str(new_postgres_database())
    define(f"connections.shop.url = '{url}'")
    with pytest.raises(InputError, match="is the source shop"):
        save(admin, url=url)
    with pytest.raises(InputError, match="a folder that exists"):
        save(admin, url=f"duckdb:///{tmp_path}/absent/warehouse.duckdb")
    with pytest.raises(BynineError, match="absent") as refused:
        save(admin, url=f"{url.rpartition('/')[0]}/absent", password="hunter2")
    assert "hunter2" not in str(refused.value)
    assert admin.workspace.definitions().warehouse.url is None
