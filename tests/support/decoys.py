"""A decoy of each warehouse table, further along the search path, that nothing may touch.

A statement that left out a table's schema would find the decoy while the real table is missing.
"""

import threading
from contextlib import suppress

import psycopg
import pytest

from core import libpq
from core.steps.source_tables import written_by
from core.store.workspace import Workspace
from core.warehouse import removed
from core.warehouse.base import OWN_TABLES
from core.warehouse.ownership import OLD_FENCES

SCHEMA = "decoys"

_STATE = f"""
SELECT relname, c.xmin::text, relhasindex, (
    SELECT array_agg(a.xmin::text ORDER BY attnum) FROM pg_attribute AS a WHERE attrelid = c.oid
), query_to_xml(format('SELECT xmin, * FROM %s', c.oid::regclass), false, false, '')::text
FROM pg_class AS c WHERE relnamespace = to_regnamespace('{SCHEMA}') AND relkind = 'r'
"""


class Decoys:
    def __init__(self):
        self._planted, self._lock = {}, threading.Lock()

    def plant(self, url, tables):
        """In a PostgreSQL warehouse on a server that the tests have started."""
        if not str(url.database).startswith("db_"):
            return
        address = libpq.address(url.set(username="postgres", query={}), connect_timeout=5)
        tables = ["t", *map(str.lower, tables)]
        names = {*OWN_TABLES, OLD_FENCES, *tables, *map(removed.table_for, tables)}
        with self._lock, suppress(psycopg.OperationalError):  # a test may have stopped it
            known = self._planted.get(address, {})
            if names <= known.keys():
                return
            with psycopg.connect(address, prepare_threshold=None) as connection:
                connection.execute(
                    f"CREATE SCHEMA IF NOT EXISTS {SCHEMA}; "
                    f"GRANT USAGE ON SCHEMA {SCHEMA} TO PUBLIC; "
                    f"ALTER DATABASE {url.database} SET search_path = public, {SCHEMA}; "
                    + "; ".join(
                        f'CREATE TABLE IF NOT EXISTS {SCHEMA}."{name}" AS SELECT 1 AS decoy'
                        for name in names - known.keys()
                    )
                )
                self._planted[address] = _state(connection) | known

    def changed(self):
        """The names of those that are not as they were. A database made anew has none."""
        found = []
        for address, before in self._planted.items():
            with suppress(psycopg.OperationalError), psycopg.connect(address) as connection:
                after = _state(connection)
                found += [name for name in before if after and after.get(name) != before[name]]
        return found


def _state(connection):
    return {name: rest for name, *rest in connection.execute(_STATE)}


@pytest.fixture(autouse=True)
def decoys(monkeypatch):
    """They are planted whenever this process looks a workspace's warehouse up."""
    planted, warehouse_of = Decoys(), Workspace.warehouse_of

    def with_decoys(workspace, defined):
        url = warehouse_of(workspace, defined)
        steps = defined.steps.items()
        planted.plant(url, [t for name, step in steps for t in written_by(defined, name, step)])
        return url

    monkeypatch.setattr(Workspace, "warehouse_of", with_decoys)
    yield planted
    assert planted.changed() == []
