"""Empty stores that are migrated already. Migrating one costs more than most tests do."""

import shutil
import sqlite3
from contextlib import closing
from uuid import uuid4

import psycopg
import pytest
from sqlalchemy import make_url

from core.store.workspace import STORE_FILE, Workspace


@pytest.fixture(scope="session")
def copy_sqlite_store(tmp_path_factory):
    """Puts a new store in a folder that does not exist yet."""
    template = tmp_path_factory.mktemp("template")
    Workspace(template).close()

    def copy(home):
        home.mkdir(mode=0o700)
        shutil.copy(template / STORE_FILE, home)
        with closing(sqlite3.connect(home / STORE_FILE)) as store, store:
            store.execute("PRAGMA synchronous = OFF")
            _give_own_id(store)

    return copy


@pytest.fixture(scope="session")
def copy_postgres_store(tmp_path_factory, postgres_server):
    """Returns the URL of a new store."""
    template = postgres_server.new_database()
    Workspace(tmp_path_factory.mktemp("template"), database_url=template).close()

    def copy():
        url = postgres_server.new_database(template=make_url(template).database)
        with psycopg.connect(url) as store:
            _give_own_id(store)
        return url

    return copy


def _give_own_id(store):
    """A warehouse tells workspaces apart by their ids."""
    store.execute(f"UPDATE workspace_value SET text = '{uuid4().hex}' WHERE name = 'workspace_id'")
