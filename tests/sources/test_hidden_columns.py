"""An excluded column is never read, and a masked one never leaves the reader in clear."""

from dataclasses import replace
from hashlib import blake2b
from uuid import uuid4

import pyarrow as pa
import pytest
from sqlalchemy import make_url

from core import sources
from core.errors import BynineError, InputError
from core.sources import Selection, profiling
from core.sources.survey.outline import outline
from tests.support.databases import only


def hashed(text):
    return blake2b(text.encode(), key=b"key", digest_size=16).hexdigest()


def test_an_excluded_or_blank_column_is_not_evaluated(database):
    fails = {
        "sqlite": "abs(-9223372036854775807 - id)",
        "postgresql": "1 / (id - 1)",
        "mysql": "9223372036854775807 + id",
    }[database.kind]
    database.run(
        "CREATE TABLE base (id bigint, name varchar(9))",
        "INSERT INTO base VALUES (1, 'Ann')",
        f"CREATE VIEW t AS SELECT id, {fails} AS secret, name FROM base",
    )
    with pytest.raises(BynineError):
        database.read()
    for relation in ({}, {"query": "SELECT * FROM t"}):
        for keys in ({"exclude": "secret"}, {"columns": ["name", "id"]}):
            assert database.read(**relation | keys).to_pylist() == [{"id": 1, "name": "Ann"}]
        source = database.source(**relation)
        with sources.connect_to(source) as session:
            assert session.column_names(source.dataset) == ["id", "secret", "name"]
    if database.kind != "sqlite":  # where only its values tell such a column's type
        assert database.read(mask={"secret": "blank"})["secret"].to_pylist() == [None]


@only("sqlite", "postgresql", "mysql")
def test_a_misspelt_name_stops_the_read(database):
    database.run("CREATE TABLE t (id integer, password varchar(9))")
    for keys in ({"exclude": "pasword"}, {"exclude": "Password"}, {"mask": {"pasword": "hash"}}):
        with pytest.raises(InputError, match=f"in the dataset's `{next(iter(keys))}`.*'password'"):
            database.read(**keys)
    with pytest.raises(InputError, match="no column that is not excluded"):
        database.read(exclude=["id", "password"])


@only("postgresql", "mysql")
def test_a_user_who_may_read_only_some_columns_loads_them(database, clock):
    user = f"u{uuid4().hex[:12]}"
    account = f"{user} LOGIN PASSWORD" if database.kind == "postgresql" else f"{user} IDENTIFIED BY"
    database.run(
        "CREATE TABLE customers (id integer PRIMARY KEY, tenant integer, card varchar(9))",
        "CREATE TABLE t (id integer PRIMARY KEY, password varchar(9), customer integer)",
        "INSERT INTO customers VALUES (5, 7, 'x')",
        "INSERT INTO t VALUES (1, 'x', 5)",
        f"CREATE USER {account} 'pw'",
        f"GRANT SELECT (id, customer) ON t TO {user}",
        f"GRANT SELECT (id, tenant) ON customers TO {user}",
    )
    url = make_url(database.address).set(username=user, password="pw")
    limited = replace(database, address=url.render_as_string(hide_password=False))
    child = {
        "parent": {"dataset": "customers", "on": "customer"},
        "datasets": {"customers": {"table": "customers", "key": "id", "slice_column": "tenant"}},
    }

    with pytest.raises(InputError, match=r'only some columns .* columns = \["id", "customer"\]'):
        limited.read()
    for keys in ({"exclude": "password"}, {"columns": ["id", "customer"]}):
        assert limited.read(**keys | child).to_pylist() == [{"id": 1, "customer": 5, "_slice": 7}]
    with pytest.raises(InputError, match=r"no column 'custmer'|`exclude` is misspelt"):
        limited.read(exclude=["password", "custmer"])

    found = outline(limited.source())
    assert (found.columns, found.is_partial) == (["id", "customer"], True)
    database.run("ALTER TABLE t ADD at timestamp NULL", f"GRANT SELECT (at) ON t TO {user}")
    health = profiling.cursor_health(limited.source(cursor="at", exclude="password"), clock())
    assert health.empty == 1


def test_equal_values_have_one_hash_whatever_their_type(database):
    kinds = ["smallint", "bigint", "numeric(9, 2)", "numeric", "varchar(9)", "char(9)", "float"]
    names = [f"c{n}" for n in range(len(kinds))]
    database.run(
        f"CREATE TABLE t (id integer, {', '.join(map('{} {}'.format, names, kinds))})",
        "INSERT INTO t VALUES (1, 700, 700, 700.00, 700.0, '700', '700', 700)",
        "INSERT INTO t (id) VALUES (2)",
    )
    mask = dict.fromkeys(names, "hash")

    assert database.read(mask=mask).sort_by("id").to_pylist() == [
        {"id": 1} | dict.fromkeys(names, hashed("700")),
        {"id": 2} | dict.fromkeys(names),
    ]
    by_hash = Selection(keys=[hashed("700")])
    assert database.ids(by_hash, key="c0", mask=mask) == [1]
    blank = database.read(mask=dict.fromkeys(names, "blank"))
    assert [blank[name].null_count for name in names] == [2] * len(names)
    assert pa.types.is_integer(blank["c1"].type) and blank["c3"].type != pa.string()


@only("postgresql")
def test_every_kind_of_value_can_be_hashed(database):
    values = {
        "true": "True",
        "date '2025-03-09'": "2025-03-09",
        "timestamptz '2025-03-09 09:00+09'": "2025-03-09 00:00:00+00:00",
        "time '12:30'": "12:30:00",
        "'ab'::bytea": "ab",
        "1e20::float8": "1" + "0" * 20,
        "0.50::money": "0.5",
        "'Zoë '::text": "Zoë ",
        "''::text": "",
    }
    query = "SELECT " + ", ".join(f"{sql} AS c{n}" for n, sql in enumerate(values))
    [row] = database.read(query=query, mask={f"c{n}": "hash" for n in range(9)}).to_pylist()
    assert list(row.values()) == list(map(hashed, values.values()))


@only("sqlite")
def test_an_error_does_not_show_a_masked_value(database):
    database.run("CREATE TABLE t (born date)", "INSERT INTO t VALUES ('ninth of May')")
    with pytest.raises(BynineError, match="ninth of May"):
        database.read()
    with pytest.raises(BynineError, match="'born' cannot be read exactly") as raised:
        database.read(mask={"born": "hash"})
    assert "May" not in f"{raised.value} {raised.value.__context__} {raised.value.__cause__}"
