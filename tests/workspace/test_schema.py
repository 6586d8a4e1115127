import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from core.errors import BynineError
from core.store.schema import all_tables
from core.store.workspace import Workspace
from tests.support.servers import on_both_stores


@on_both_stores
def test_the_migrations_build_the_tables_that_the_code_uses(workspace):
    with workspace.store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), all_tables()) == []


@on_both_stores
def test_a_store_from_a_newer_version_is_refused(workspace, store_url):
    with workspace.store.write() as session:
        session.connection().exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(BynineError, match="newer bynine"):
        Workspace(workspace.home, database_url=store_url)


def test_a_damaged_store_is_named(tmp_path):
    (tmp_path / "bynine.sqlite").write_text("not a database " * 100)
    with pytest.raises(BynineError, match="cannot be read"):
        Workspace(tmp_path)
