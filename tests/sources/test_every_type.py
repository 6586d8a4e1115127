"""Every type of every database, odd values included, reaches both warehouses and all formats.

No query is written. A failure must name the column, and the `types` entry that mends it.
"""

import re
import tomllib
from datetime import date, datetime, time
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
import tomli_w
from openpyxl.utils.escape import unescape
from pyopenvba.access import AccessDatabase

from core import steps, warehouse
from core.errors import BynineError
from core.model.requests import ExtractRequest, VerifyRequest
from core.model.sources import Format
from core.steps.extract import verify
from core.warehouse.base import WriterLease
from tests.sources import test_fidelity as fidelity
from tests.support.databases import only
from tests.support.packages import read_back
from tests.support.steps import run_now, step_context

ZONE = "America/New_York"
# With the fidelity suite's, a value of each type that has not been seen there.
OTHERS = {
    "postgresql": {
        "'(1,2)'": "point tid",
        "'((0,0),(1,1))'": "box lseg line path polygon",
        "'<(0,0),1>'": "circle",
        "'10.0.0.0/8'": "inet cidr",
        "'08:00:2b:01:02:03'": "macaddr macaddr8",
        "'1'": '"char" name oid xid xid8 cid varbit refcursor tsquery tsvector xml jsonpath',
        "'1 2'": "int2vector oidvector",
        "'16/B374D848'": "pg_lsn",
        "'1:3:2'": "pg_snapshot txid_snapshot",
        "'postgres=r/postgres'": "aclitem",
        "'pg_class'": "regclass regtype",
        "'now'": "regproc",
        "'empty'": "int4range int8range numrange daterange tsrange",
        "'{}'": "int4multirange int8multirange nummultirange datemultirange tsmultirange "
        "tstzmultirange bytea[] numeric[]",
        "'NaN'": "float4 float8",
        "19.99": "real",
        "'24:00'": "time",
        "ROW(1, 'a')": "pair",
    },
    "mysql": {
        "1": "tinyint mediumint bool",
        "'é'": "char(3) tinytext mediumtext longtext nvarchar(3)",
        "x'00ff'": "varbinary(3) tinyblob mediumblob longblob",
        "'::1'": "inet6",
        "'10.0.0.1'": "inet4",
        "point(1, 2)": "point geometry",
        "linestring(point(0, 0), point(1, 1))": "linestring",
        "19.99": "float",
        "0": "year",
    },
    "sqlite": {"19.99": "float money any", "'é'": "clob uuid time", "''": "datetime"},
}


def cases(database):
    kind = database.kind
    others = [(each, value) for value, types in OTHERS[kind].items() for each in types.split()]
    if database.reader == "mysql-sqlalchemy":  # which knows no geometry
        others = [each for each in others if "point(" not in each[1]]
    known = [*fidelity.EVERYWHERE, *fidelity.EXACT[kind], *fidelity.TUNED_ONLY.get(kind, [])]
    return [*(each[:2] for each in known), *others, *fidelity.REFUSED[kind]]


class Mirror:
    """A table with a column for each case, and a dataset that grows the `types` it is told to."""

    def __init__(self, database, workspace, define, section=""):
        self.database, self.workspace, self.cases = database, workspace, cases(database)
        self._define, self._section, self.types = define, section, {}
        if database.kind == "postgresql":
            database.run("CREATE TYPE pair AS (a int, b text)")
        fidelity.create(database, self.cases)
        fidelity.insert(database, self.cases)
        self.mended(lambda: database.read(zone=ZONE, types=self.types), is_defined=False)

    def mended(self, work, is_defined=True):
        while True:
            if is_defined:
                self.define()
            try:
                return work()
            except BynineError as error:
                offered = re.search(r"types = \{.*?\}", str(error))
                assert offered, error
                ((column, kind),) = tomllib.loads(offered[0])["types"].items()
                assert self.types.get(column) != kind, error
                self.types[column] = kind

    def define(self):
        dataset = {
            "connection": "c",
            "table": "t",
            "key": ["id"],
            "shared": True,
            "types": self.types,
        }
        entries = {
            "connections": {"c": {"url": self.database.url, "zone": ZONE}},
            "datasets": {"t": dataset},
            "slices": {"all": {"zone": "Asia/Tokyo"}},
            "steps": {"ods_t": {"layer": "ods", "extract": "t"}},
        }
        self._define(f"{self._section}\n{tomli_w.dumps(entries)}")

    def assert_same(self, found, as_stored=lambda batch: batch):
        """`found` has both rows, as the warehouse or the format's own reader gives them."""
        empty, full = sorted(found, key=lambda row: int(row["id"]))
        read = self.database.read(zone=ZONE, types=self.types).sort_by("id")
        read = pa.Table.from_batches(map(as_stored, read.to_batches()))
        wrong = [
            (case, value, full[name])
            for case, (name, value) in zip(
                self.cases, [*read.to_pylist()[1].items()][1:], strict=True
            )
            if not is_same(value, full[name], read.schema.field(name).type)
            or empty[name] not in (None, "", "NULL")
        ]
        assert wrong == []


def is_same(value, found, kind):
    """Whatever a format's reader makes of the value, it must say the same."""
    if value is None:
        return found in (None, "", "NULL")
    if isinstance(value, bool):
        return str(found).lower() in (("true", "1") if value else ("false", "0"))
    if isinstance(value, int | float | Decimal):
        if kind == pa.float32() and found != value:  # then its shortest spelling
            value = float(str(np.float32(value)))
        if isinstance(value, float):
            return str(float(found)) == str(value)
        return Decimal(str(found)) == value
    if isinstance(value, bytes):
        return found in (value, value.hex())
    if isinstance(value, datetime):
        return datetime.fromisoformat(str(found)) == value
    if isinstance(value, date):
        return str(found)[:10] == value.isoformat()
    if isinstance(value, time):
        return time.fromisoformat(str(found)) == value
    return unescape(found or "") == value


@only("postgresql")
def test_no_type_of_postgresql_is_left_out(database):
    database.run("CREATE TYPE pair AS (a int, b text)")
    fidelity.create(database, cases(database))
    untried = database.run(
        """SELECT typname FROM pg_type WHERE typtype IN ('b', 'r', 'm') AND typelem = 0
        AND typcategory <> 'Z' AND typname !~ '^reg|^gtsvector'
        AND oid NOT IN (SELECT atttypid FROM pg_attribute WHERE attrelid = 't'::regclass)"""
    )
    assert untried == []


def test_every_type_reaches_the_warehouse(database, workspace, define, warehouse_section):
    mirror = Mirror(database, workspace, define, warehouse_section)

    def load():
        context = step_context(workspace, "ods_t")
        return steps.run(context, context.definitions.steps["ods_t"])

    mirror.mended(load)
    with warehouse.opened(workspace.warehouse_url, WriterLease()) as opened:
        names = list(opened.columns("ods_t"))
        with opened.scan("ods_t", names) as (_, batches):
            rows = [row for batch in batches for row in batch.to_pylist()]
        mirror.assert_same(rows, opened.text_forms.as_scanned)
    found = verify.run(step_context(workspace), VerifyRequest(dataset="t")).details
    assert found["differences"] == []


@only("sqlite", "postgresql", "mysql")
def test_every_type_reaches_every_format(database, workspace, define):
    mirror = Mirror(database, workspace, define)
    for format in Format:

        def pack(format=format):
            run = run_now(workspace, ExtractRequest(datasets="t", kind="full", format=format))
            if run.error:
                raise BynineError(run.error)
            return next(workspace.package_folder.glob(f"all/*run{run.id}"))

        folder = mirror.mended(pack)
        if format is Format.MDB:  # mdbtools prints too few digits, and few years
            rows = list(AccessDatabase(folder / "package.mdb").table("t").rows())
        else:
            rows = read_back(folder, "t")
        mirror.assert_same(rows)
        if database.kind != "sqlite" and format is not Format.PARQUET:
            real = mirror.cases.index(("float" if database.kind == "mysql" else "real", "19.99"))
            assert {str(row[f"v{real}"]) for row in rows} <= {"19.99", "", "None"}
        if format is Format.CSV:
            local = {value for row in rows for name, value in row.items() if name.endswith("_text")}
            assert local & {"0001-01-01 00:00:00", "9999-12-31 23:59:59"}


@only("postgresql")
@pytest.mark.parametrize("deletes", ["remove", "keep"])
def test_a_number_that_was_loaded_as_text_is_converted(
    database, workspace, define, warehouse_section, deletes
):
    database.run(
        "CREATE TABLE t (id int, changed timestamptz, amount numeric)",
        "INSERT INTO t VALUES (1, '2025-01-01', 9.5), (2, '2025-02-01', 100.25)",
        "INSERT INTO t VALUES (3, '2025-03-01', 20)",
    )

    def largest_after_loading(types):
        define(
            f'{warehouse_section}\n[connections.c]\nurl = "{database.url}"\n'
            f'[datasets.t]\nconnection = "c"\ntable = "t"\nkey = "id"\ncursor = "changed"\n'
            f'deletes = "{deletes}"\n{types}\n[steps.ods_t]\nlayer = "ods"\nextract = "t"'
        )
        context = step_context(workspace, "ods_t")
        steps.run(context, context.definitions.steps["ods_t"])
        with warehouse.opened(workspace.warehouse_url, WriterLease()) as opened:
            return opened.value("SELECT max(amount) FROM ods_t")

    assert largest_after_loading('types = { amount = "text" }') == "9.5"
    database.run("DELETE FROM t WHERE id = 1")
    assert largest_after_loading("") == Decimal("100.25")
    database.run("INSERT INTO t VALUES (4, '2025-03-02', 100.250001)")
    assert largest_after_loading("") == Decimal("100.250001")
    database.run("DELETE FROM t WHERE id = 4")
    assert largest_after_loading("") == Decimal("100.250001" if deletes == "keep" else "100.25")
