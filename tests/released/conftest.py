"""Unpacking a released workspace into the test's folder and databases."""

import os
import re
import sqlite3
import sys
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest

from core.model.roles import Role
from core.services.access import Caller
from core.store.workspace import Workspace
from tests.support.receivers import hook  # noqa: F401

MADE_IN = "/srv/example"
STORE = "bynine.sqlite"


@pytest.fixture(params=["sqlite", "postgresql"])
def released(request, release, tmp_path, monkeypatch, own_environment, hook):  # noqa: F811
    """The release's workspace in `tmp_path`, not yet opened, with the environment that it needs."""
    name = f"{release}-{request.param}.tar.xz"
    with tarfile.open(Path(__file__).with_name("archives") / name) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("ALERT_URL", hook.url)
    monkeypatch.setenv("DELIVERY_FOLDER", str(tmp_path / "sent"))
    monkeypatch.setenv("GLOBEX_FOLDER", str(tmp_path / "globex" / "in"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    moved = {MADE_IN: tmp_path.as_posix()}

    def load(database, variable):
        dump = tmp_path / f"{database}.sql"
        if not dump.exists():
            return None
        url = _load(request.getfixturevalue("new_postgres_database")(), dump, moved)
        monkeypatch.setenv(variable, url)
        return url

    sqlite_store = tmp_path / "home" / STORE
    for source in ("billing", "shop"):
        if url := load(source, f"{source.upper()}_URL"):
            moved[_old_address(tmp_path, source)] = url.partition("@")[2]
    database_url = load("bynine", "BYNINE_DATABASE_URL")
    if not database_url:
        _relocate(sqlite_store, moved)
    return SimpleNamespace(
        database_url=database_url,
        store=database_url or sqlite_store,
        warehouse_url=load("warehouse", "WAREHOUSE_URL"),
        backed_up_store=_relocate_backup(tmp_path / "backup.zip", moved),
    )


@pytest.fixture
def open_as_admin(request):
    def opened(home, clock, database_url):
        workspace = Workspace(home, clock, database_url)
        request.addfinalizer(workspace.close)
        return Caller(workspace, "admin", Role.ADMIN)

    return opened


@pytest.fixture
def restore(released, tmp_path, request, bynine, monkeypatch):
    """Restores the backup with the command. Returns the new folder and its store's URL."""

    def restored(purpose="--take-over"):
        home = tmp_path / "restored"
        database_url = released.database_url and request.getfixturevalue("postgres_url")
        monkeypatch.setenv("BYNINE_HOME", str(home))
        if database_url:
            monkeypatch.setenv("BYNINE_DATABASE_URL", database_url)
        bynine("restore", "backup.zip", purpose)
        return home, database_url

    return restored


def _old_address(folder, source):
    """Where the source was, as the store remembers it."""
    with zipfile.ZipFile(folder / "backup.zip") as archive:
        found = re.search(rb"127\.0\.0\.1:\d+/" + source.encode(), archive.read(STORE))
    return found[0].decode()


def _load(url, dump, moved):
    text = re.sub(r"(?m)^\\(un)?restrict .*", "", dump.read_text("utf-8"))  # meant for psql
    for old, new in moved.items():
        text = text.replace(old, new)
    with psycopg.connect(url) as connection:
        connection.execute(text)
    return url


def _relocate(store, moved):
    columns = (
        "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c "
        "WHERE t.type = 'table'"
    )
    with closing(sqlite3.connect(store)) as connection, connection:
        for table, column in connection.execute(columns).fetchall():
            connection.executemany(
                f'UPDATE "{table}" SET "{column}" = replace("{column}", :old, :new) '
                f'WHERE instr("{column}", :old)',
                [{"old": old, "new": new} for old, new in moved.items()],
            )


def _relocate_backup(path, moved):
    """Returns a copy of the store that is inside it."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    store = path.with_name("backed-up.sqlite")
    store.write_bytes(members[STORE])
    _relocate(store, moved)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (members | {STORE: store.read_bytes()}).items():
            archive.writestr(name, data)
    return store
