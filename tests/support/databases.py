"""An empty source database behind each kind of reader."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass

import psycopg
import pyarrow as pa
import pytest
from sqlalchemy import make_url

from core import sources
from core.model.sources import Dataset
from tests.support.servers import connect_to_mysql

READERS = ["sqlite", "postgresql", "mysql", "postgresql-sqlalchemy", "mysql-sqlalchemy"]


@dataclass
class Database:
    reader: str
    address: str

    @property
    def kind(self):
        return self.reader.partition("-")[0]

    @property
    def url(self):
        return self.address + "?reader=sqlalchemy" * (self.reader != self.kind)

    def connect(self):
        url = make_url(self.address)
        if self.kind == "sqlite":
            return sqlite3.connect(url.database, isolation_level=None)
        if self.kind == "postgresql":
            return psycopg.connect(self.address, autocommit=True)
        return connect_to_mysql(
            **url.translate_connect_args(username="user"),
            autocommit=True,
            sql_mode="ANSI_QUOTES,NO_BACKSLASH_ESCAPES",
        )

    def run(self, *statements):
        """Returns the last statement's rows."""
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else None

    def numbers(self, count):
        """A relation whose column `n` counts from 1."""
        return {
            "sqlite": "(WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s "
            f"WHERE n < {count}) SELECT n FROM s)",
            "postgresql": f"generate_series(1, {count}::bigint) n",
            "mysql": f"(SELECT CAST(seq AS SIGNED) AS n FROM seq_1_to_{count}) s",
        }[self.kind]

    def fill(self, count, columns="n AS id, n % 7 AS slice_id"):
        """A table `t` of numbered rows, with a primary key on MySQL."""
        key = "(PRIMARY KEY (id))" if self.kind == "mysql" else ""
        analyse = "ANALYZE TABLE t" if self.kind == "mysql" else "ANALYZE t"
        self.run(f"CREATE TABLE t {key} AS SELECT {columns} FROM {self.numbers(count)}", analyse)

    @property
    def naive_type(self):
        return "datetime(6)" if self.kind == "mysql" else "timestamp"

    def source(self, zone="UTC", datasets=None, **dataset):
        default = {} if "query" in dataset else {"table": "t"}
        return sources.Source(
            make_url(self.url),
            zone,
            Dataset(connection="c", **default | dataset),
            {name: Dataset(connection="c", **keys) for name, keys in (datasets or {}).items()},
            lambda: b"key",
        )

    def read(self, selection=None, **options):
        with sources.read(self.source(**options), selection) as stream:
            return pa.Table.from_batches(list(stream), stream.schema)

    def ids(self, selection=None, **options):
        return sorted(self.read(selection, **options)["id"].to_pylist())


@pytest.fixture(params=READERS)
def database(request, tmp_path):
    kind = request.param.partition("-")[0]
    if kind == "sqlite":
        (tmp_path / "source #1.db").touch()
        return Database(request.param, f"sqlite:///{tmp_path / 'source #1.db'}")
    fixture = "postgres_url" if kind == "postgresql" else "mariadb_url"
    return Database(request.param, request.getfixturevalue(fixture))


def only(*readers):
    return pytest.mark.parametrize("database", readers, indirect=True)
