"""JSON, UUIDs and arrays keep their types in both warehouses, and scan back as they arrived."""

import json
import random
from contextlib import contextmanager
from datetime import datetime, timedelta
from uuid import UUID

import psycopg
import pyarrow as pa
import pytest
from sqlalchemy import delete

from core import warehouse
from core.model.requests import VerifyRequest
from core.services import runs
from core.sources import Selection
from core.steps.extract import verify
from core.store.sync_state import SyncState
from core.warehouse import columns
from core.warehouse.base import WriterLease
from tests.support.databases import only
from tests.support.steps import run_now, step_context

ONE, TWO = (str(UUID(int=n * 10**36)) for n in (1, 2))
THINGS = [
    "CREATE TABLE t (id uuid PRIMARY KEY, tenant uuid, meta jsonb, tags text[], name char(20))",
    f"""INSERT INTO t VALUES
        ('{ONE}', '{ONE}', '{{"channel": "web"}}', '{{red,"a, b"}}', 'English'),
        ('{TWO}', NULL, '{{"channel": "app"}}', '{{"x y",NULL}}', 'French')""",
]
AS_TEXT = 'types = { id = "text", tenant = "text", meta = "text", tags = "text" }'
HISTORY = """[steps.dim]
layer = "dimension"
select = "select id, meta, tags from ods_t"
key = "id"
history = true"""
SOURCE_QUERY = (
    "select count(*) from ods_t where (meta->>'channel') = 'web' and 'a, b' = any(tags) "
    f"and name = 'English' and id = '{ONE}'"
)


def as_before_the_upgrade(workspace, *statements):
    """The table is there, and the store has no sync state for it."""
    with workspace.store.write() as session:
        session.exec(delete(SyncState))
    with warehouse.opened(workspace.warehouse_url, WriterLease()) as opened:
        for statement in statements:
            opened.execute(statement)


class Loader:
    def __init__(self, database, admin, define, section):
        self.database, self.admin, self._define, self._section = database, admin, define, section

    def run(self, keys="", more=""):
        self._define(
            f"""{self._section}
            [connections.c]
            url = "{self.database.url}"
            [datasets.t]
            connection = "c"
            table = "t"
            key = "id"
            {keys}
            [steps.ods_t]
            layer = "ods"
            extract = "t"
            [jobs.all]
            targets = ["*"]
            {more}"""
        )
        return run_now(self.admin.workspace, "all")

    def load(self, *arguments):
        """Returns the run's log."""
        run = self.run(*arguments)
        assert run.error is None
        return "\n".join(each.text for each in runs.log(self.admin, run.id))

    @contextmanager
    def opened(self):
        with warehouse.opened(self.admin.workspace.warehouse_url, WriterLease(2**40)) as opened:
            yield opened

    def execute(self, sql):
        with self.opened() as opened:
            opened.execute(sql)

    def rows(self, sql):
        with self.opened() as opened:
            return opened.rows(sql)

    def typed(self, table="ods_t"):
        with self.opened() as opened:
            types = opened.columns(table)
        return {
            n for n, kind in types.items() if kind.upper().endswith(("]", "UUID", "SON", "ONB"))
        }


@pytest.fixture
def loader(database, admin, define, warehouse_section):
    return Loader(database, admin, define, warehouse_section)


@only("postgresql")
def test_a_query_written_for_the_source_works_and_uuid_keys_merge(database, loader):
    database.run(*THINGS)
    keys = 'slice_column = "tenant"'
    loader.load(keys)
    assert loader.typed() == {"id", "tenant", "meta", "tags"}
    assert loader.rows(SOURCE_QUERY) == [(1,)]

    database.run(
        f"UPDATE t SET tags = '{{}}', tenant = '{TWO}' WHERE id = '{ONE}'",
        f"DELETE FROM t WHERE id = '{TWO}'",
    )
    loader.load(keys)
    assert loader.rows("select id, tenant, tags from ods_t") == [(UUID(ONE), UUID(TWO), [])]
    kept = loader.rows(f"select tags from _bynine_removed_ods_t where id = '{TWO}'")
    assert kept == [(["x y", None],)]


@only("mysql")
def test_mariadbs_json_and_uuid_are_kept(database, loader):
    database.run(
        "CREATE TABLE t (id uuid PRIMARY KEY, meta json, note longtext)",
        f"""INSERT INTO t VALUES ('{ONE}', '{{"channel": "web"}}', '{{}}')""",
    )
    loader.load()
    assert loader.typed() == {"id", "meta"}
    assert loader.rows("select meta->>'channel' from ods_t") == [("web",)]


@only("postgresql")
def test_columns_that_were_text_take_their_types_with_kept_rows_and_history(database, loader):
    keys = 'slice_column = "tenant"\ndeletes = "mark"\n'
    database.run(*THINGS)
    loader.load(keys + AS_TEXT, HISTORY)
    assert not loader.typed()
    database.run(f"DELETE FROM t WHERE id = '{TWO}'")

    loader.load(keys, HISTORY)
    assert loader.typed() == {"id", "tenant", "meta", "tags"}
    assert loader.rows("select tags from ods_t where _deleted_at is not null") == [(["x y", None],)]
    assert loader.typed("dim_history") == {"id", "meta", "tags"}
    assert loader.rows("select count(*), count(_valid_to) from dim_history") == [(2, 0)]

    loader.load(keys + AS_TEXT, HISTORY)
    for table in ("ods_t", "dim_history"):
        assert loader.rows(f"select tags from {table} where id = '{TWO}'") == [('{"x y",NULL}',)]


@only("postgresql")
@pytest.mark.parametrize("deletes", ["remove", "keep"])
def test_a_column_that_a_view_reads_stays_text_until_the_view_is_gone(database, loader, deletes):
    keys = f'deletes = "{deletes}"\n'
    database.run(*THINGS)
    loader.load(keys + AS_TEXT)
    loader.execute("CREATE VIEW reds AS SELECT lower(id) AS id FROM ods_t WHERE tags LIKE '%red%'")

    assert "Column tags of ods_t is text and not" in (said := loader.load(keys)) and "reds" in said
    assert loader.typed() == {"tenant", "meta"}
    assert loader.rows("select * from reds") == [(ONE,)]

    loader.execute("DROP VIEW reds")
    database.run("UPDATE t SET name = 'English'")
    loader.load(keys)
    assert loader.rows(SOURCE_QUERY) == [(1,)]


@only("postgresql")
@pytest.mark.parametrize("has_view", [False, True])
def test_verification_finds_no_difference_in_how_floats_are_spelt(database, loader, has_view):
    database.run("CREATE TABLE t AS SELECT 1 AS id, '{1.5,2e7}'::real[] AS levels")
    if has_view:
        loader.load('types = { levels = "text" }')
        loader.execute("CREATE VIEW v AS SELECT levels FROM ods_t")
    loader.load()
    assert loader.typed() == (set() if has_view else {"levels"})
    found = verify.run(step_context(loader.admin.workspace), VerifyRequest(dataset="t"))
    assert found.details["differences"] == []


@only("postgresql")
def test_a_history_that_a_view_reads_stays_text(database, loader):
    database.run(*THINGS)
    loader.load(AS_TEXT, HISTORY)
    loader.execute("CREATE VIEW v AS SELECT lower(id) AS id, lower(tags) AS tags FROM dim_history")
    database.run(f"""UPDATE t SET tags = '{{"new one"}}' WHERE id = '{TWO}'""")
    loader.load("", HISTORY)
    found = {tags for (tags,) in loader.rows("select tags from v")}
    assert found == {'{red,"a, b"}', '{"x y",null}', '{"new one"}'}


@only("postgresql")
def test_a_kept_value_that_the_type_cannot_hold_keeps_its_column_text(database, loader):
    database.run("CREATE TABLE t (id int, meta text)", "INSERT INTO t VALUES (1, 'no'), (2, '{}')")
    loader.load('deletes = "keep"')
    database.run(
        "DELETE FROM t WHERE id = 1", "ALTER TABLE t ALTER meta TYPE json USING meta::json"
    )
    database.run("INSERT INTO t VALUES (3, '[]')")
    assert "cannot hold all of its values" in loader.load('deletes = "keep"')
    assert loader.rows("select meta from ods_t order by id") == [("no",), ("{}",), ("[]",)]


@only("postgresql")
def test_kept_rows_are_masked_as_the_source_would_be(database, loader):
    database.run(*THINGS, "UPDATE t SET tags = '{\"a b\",c}'")
    loader.load('deletes = "keep"')
    database.run(f"DELETE FROM t WHERE id = '{TWO}'")
    loader.load('deletes = "keep"\nmask = { id = "hash", tags = "hash", meta = "blank" }')
    assert loader.typed() == {"tenant", "meta"}
    found = loader.rows("select count(*), count(distinct tags), count(meta) from ods_t")
    assert found == [(2, 1, 0)]


@only("postgresql")
@pytest.mark.parametrize(
    ("kind", "values", "old_spelling"),
    [
        ("char(9)", ["a", "b"], "id || '        '"),
        ("inet", ["1.2.3.4", "::1"], "id || CASE id WHEN '::1' THEN '/128' ELSE '/32' END"),
    ],
    ids=["char", "inet"],
)
def test_a_key_that_was_stored_in_its_old_spelling_is_the_same_row(
    database, loader, workspace, kind, values, old_spelling
):
    database.run(f"CREATE TABLE t (id {kind})", *(f"INSERT INTO t VALUES ('{v}')" for v in values))
    loader.load('deletes = "mark"')
    as_before_the_upgrade(workspace, f"UPDATE ods_t SET id = {old_spelling}")
    loader.load('deletes = "mark"')
    assert sorted(loader.rows("select id, _deleted_at from ods_t")) == [(v, None) for v in values]


@only("postgresql")
def test_an_array_of_two_dimensions_is_never_flattened(database, loader, warehouse_section):
    database.run(
        "CREATE TABLE t (id int, grid int[][], odd text[])",
        "INSERT INTO t VALUES (1, '{{1,2},{3,4}}', '{{a,b},{c,d}}')",
    )
    if warehouse_section:
        loader.load()
        assert loader.rows("select odd[2][1] from ods_t") == [("c",)]
    else:
        assert 'types = { odd = "text" }' in loader.run().error
    loader.load('types = { odd = "text" }')
    assert loader.rows("select grid, odd from ods_t") == [("{{1,2},{3,4}}", "{{a,b},{c,d}}")]


@only("mysql")
def test_a_nul_is_replaced_only_where_it_must_be(database, loader, warehouse_section):
    database.run(
        "CREATE TABLE t (id int, note text)", "INSERT INTO t VALUES (1, concat('a', char(0), 'b'))"
    )
    said = loader.load()
    assert ("In column 'note', a NUL is U+FFFD" in said) == bool(warehouse_section)
    expected = "a\ufffdb" if warehouse_section else "a\0b"
    assert loader.rows("select note from ods_t") == [(expected,)]
    with loader.opened() as opened:
        [batch] = database.read().to_batches()
        assert opened.text_forms.as_scanned(batch)["note"].to_pylist() == [expected]


@only("postgresql", "postgresql-sqlalchemy")
def test_an_address_prints_as_the_server_does_and_can_be_a_key(database):
    addresses = ["1.2.3.4", "10.0.0.1/8", "2001:db8::/32", "::1"]
    database.run("CREATE TABLE t (id inet)", *(f"INSERT INTO t VALUES ('{a}')" for a in addresses))
    assert database.ids() == addresses
    assert database.ids(Selection(keys=["1.2.3.4"]), key="id") == ["1.2.3.4"]
    query = {"query": "SELECT id::text FROM t", "mask": {"id": "hash"}}
    assert database.ids(mask={"id": "hash"}) == database.ids(**query)  # as it was first hashed


def any_text(chance):
    letters = [*'ab ,"\\{}\n\t\v\f\ré\u00a0', "NULL", "null"]
    return "".join(chance.choices(letters, k=chance.randrange(4)))


def any_float(chance):
    ordinary = round(chance.uniform(-9, 9), chance.randrange(9)) * 10.0 ** chance.randint(-20, 20)
    return chance.choice([ordinary, ordinary, ordinary, "NaN", "-Infinity", "-0"])


def any_time(chance):
    time = datetime(2, 1, 1) + timedelta(days=chance.uniform(0, 3_600_000))
    return chance.choice([time, time.replace(microsecond=0), "infinity"])


ELEMENTS = {
    "text": any_text,
    "varchar(20)": any_text,
    "smallint": lambda chance: chance.randint(-99, 99),
    "bigint": lambda chance: chance.randint(-(2**63), 2**63 - 1),
    "boolean": lambda chance: chance.random() < 0.5,
    "real": any_float,
    "float8": any_float,
    "numeric": any_float,
    "numeric(9,2)": lambda chance: chance.uniform(-2, 2),
    "numeric(2,2)": lambda chance: chance.uniform(-0.9, 0.9),
    "uuid": lambda chance: UUID(int=chance.getrandbits(128)),
    **dict.fromkeys(("date", "timestamp", "timestamptz"), any_time),
    "jsonb": lambda chance: json.dumps(chance.choice([{any_text(chance): 1.5}, None, "a"])),
    "inet": lambda chance: f"10.0.0.{chance.randrange(256)}",
}


@only("postgresql")
def test_any_array_scans_back_as_it_arrived(database, loader, warehouse_section, define):
    def any_array(element):
        values = [str(element(chance)) for _ in range(chance.randrange(4))]
        return chance.choice([None, values, values, [*values, None]])

    chance = random.Random(1)
    rows = [tuple(map(any_array, ELEMENTS.values())) for _ in range(200)]
    define(warehouse_section)
    declared = ", ".join(f"c{n} {kind}[]" for n, kind in enumerate(ELEMENTS))
    with psycopg.connect(database.address) as source:
        source.execute(f"CREATE TABLE t (id serial, {declared})")
        values = ", ".join(f"%s::text[]::{kind}[]" for kind in ELEMENTS)
        for row in rows:
            source.execute(f"INSERT INTO t VALUES (DEFAULT, {values})", row)
    read = database.read().sort_by("id")
    with loader.opened() as opened:
        schema = columns.storable(opened, read.schema)
        with columns.reshaped(opened, "t", schema):
            opened.insert("t", schema, columns.converted(read.to_batches(), schema))
        assert [n for n, kind in opened.columns("t").items() if "[]" not in kind] == ["id"]
        assert opened.rows("SELECT c0 FROM t ORDER BY id") == [row[:1] for row in rows]
        with opened.scan("t", schema.names) as (_, batches):
            scanned = pa.Table.from_batches(list(batches)).sort_by("id")
        expected = pa.Table.from_batches(map(opened.text_forms.as_scanned, read.to_batches()))
    assert scanned.to_pylist() == expected.to_pylist()
    assert expected.drop(["c5", "c6"]) == read.drop(["c5", "c6"])  # only floats may be respelt
