"""Published tables are read back without the libraries that wrote them."""

import json
import os
import subprocess
import sys
import time
from datetime import UTC, date, datetime
from decimal import Decimal
from urllib.parse import quote

import duckdb
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pyarrow import parquet

from core import steps
from core.errors import InputError
from tests.support.destinations import s3, sftp  # noqa: F401
from tests.support.helpdesk import on_duckdb
from tests.support.http_link import link_to
from tests.support.processes import environment
from tests.support.steps import run_now, step_context

VALUES = (
    "cast(1 as bigint) as id, cast('12.30' as numeric(12, 2)) as cost, 'Łódź' as city, "
    "date '9999-12-31' as due, timestamp '2025-03-09 23:59:59.999999' as seen, "
    "time '09:30:00' as opens, (select sum(cast(n as bigint)) from (values (2)) as v (n)) as total"
)
ROW = (
    1,
    Decimal("12.30"),
    "Łódź",
    date.max,
    datetime(2025, 3, 9, 23, 59, 59, 999999, UTC),
    "09:30:00.000000",
    2,
)


def read_back(folder):
    """A Delta table's files are those that its log has added and not removed."""
    files = set()
    for commit in sorted(folder.glob("_delta_log/*.json")):
        for action in map(json.loads, commit.read_text("utf-8").splitlines()):
            files -= {action.get("remove", {}).get("path")}
            files |= {action["add"]["path"]} if "add" in action else set()
    paths = [str(folder / name) for name in files or ["data.parquet"]]
    return duckdb.execute("SELECT * FROM read_parquet(?)", [paths]).fetchall()


@pytest.fixture
def publish(define, workspace, warehouse_section):
    def run(format, to="lake", select=VALUES, tables='"dim_*"'):
        define(
            f"""{warehouse_section}
            [steps]
            Dim_City.layer = "dimension"
            Dim_City.select = "select {select}"
            Dim_City.key = "id"
            Dim_City.history = true
            dim_note = {{ layer = "dimension", sql = "select 1" }}
            other = {{ layer = "mart", select = "select 1 as id" }}
            to_lake = {{ layer = "cube", publish = [{tables}], format = "{format}", to = "{to}" }}
            [jobs.build]
            targets = ["to_lake"]
            """
        )
        return run_now(workspace, "build")

    return run


@pytest.mark.parametrize("format", ["delta", "parquet"])
def test_each_matching_table_is_replaced_whole_with_exact_values(publish, tmp_path, format, clock):
    done = publish(format)
    assert (done.error, done.data_through) == (None, clock.now)
    assert sorted(each.name for each in (tmp_path / "lake").iterdir()) == [
        "dim_city",
        "dim_city_history",
    ]
    assert read_back(tmp_path / "lake/dim_city") == [ROW]

    publish(format, select="cast(2 as bigint) as id, true as is_new")
    assert read_back(tmp_path / "lake/dim_city") == [(2, True)]
    assert len(read_back(tmp_path / "lake/dim_city_history")) == 2


@on_duckdb
def test_to_an_object_store_and_a_server(publish, s3, sftp, tmp_path):  # noqa: F811
    for format in ("delta", "parquet"):
        for _ in range(2):
            assert not publish(format, s3.url(format), tables='"Dim_City"').error
        assert read_back(s3.download(tmp_path / "got") / format / "dim_city") == [ROW]
        error = publish(format, s3.url(bucket="absent")).error
        assert "cannot be published to s3://absent/out" in error and s3.SECRET not in error
    for _ in range(2):
        assert not publish("parquet", sftp.url("lake"), tables='"Dim_City"').error
    [folder] = (tmp_path / "sshd").rglob("dim_city")
    assert read_back(folder) == [ROW] and len(list(folder.iterdir())) == 1


@on_duckdb
def test_what_cannot_be_published_is_named(publish, tmp_path):
    assert (
        "Column wait of Dim_City"
        in publish("delta", select="1 as id, interval 1 day as wait").error
    )
    assert "no table dim_note" in publish("delta", tables='"dim_note"').error
    (tmp_path / "file").touch()
    for format in ("delta", "parquet"):
        assert "cannot be published to" in publish(format, "file").error
    with pytest.raises(InputError, match=r"matches 'othr'\. Did you mean 'other'"):
        publish("delta", tables='"othr"')


@on_duckdb
def test_a_delta_table_lands_where_it_was_told(publish, s3, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.endpoint)
    names = ["c#1", "i[1] %41 Ł"]
    for name in names:
        for to in (f"lake/{name}", s3.url(quote(name)).partition("?")[0]):
            for _ in range(2):
                assert not publish("delta", to, tables='"Dim_City"').error
    for root in (tmp_path / "lake", s3.download(tmp_path / "got")):
        assert sorted(each.name for each in root.iterdir()) == names
        assert [read_back(root / name / "dim_city") for name in names] == [[ROW], [ROW]]


@on_duckdb
def test_a_delta_table_holds_nested_values_for_the_delta_library_too(publish, tmp_path):
    publish("delta", select="1 as id", tables='"Dim_City"')
    nested = (
        "1 as id, [1, 2]::utinyint[] as l, map {'a': 1} as m, "
        "[{'at': timestamp '2025-03-09 12:00:00'}] as t"
    )
    assert not publish("delta", select=nested, tables='"Dim_City"').error
    rows = DeltaTable(tmp_path / "lake/dim_city").to_pyarrow_dataset().to_table().to_pylist()
    noon = datetime(2025, 3, 9, 12, tzinfo=UTC)
    assert rows == [{"id": 1, "l": [1, 2], "m": [("a", 1)], "t": [{"at": noon}]}]


@on_duckdb
def test_a_delta_table_that_may_not_be_listed_names_the_right(publish):
    with link_to() as link:
        link.answer = lambda request: 403 if "comp=list" in request.path else 404
        to = f"az://account@box/out?endpoint={link.endpoint}&sas_token=sp=rw%26sig=hunter2"
        error = publish("delta", to).error
    assert "list (l)" in error and "hunter2" not in error
    assert "PUT" not in {each.method for each in link.requests}


@on_duckdb
def test_replaced_values_leave_a_delta_table_s_files_and_log_after_a_day(publish, tmp_path):
    def holding(value):
        def text(path):
            is_parquet = path.suffix == ".parquet"
            return repr(parquet.read_table(path).to_pylist() if is_parquet else path.read_text())

        return [each for each in folder.rglob("*.*") if value in text(each)]

    folder = tmp_path / "lake/dim_city"
    write_deltalake(folder, pa.table({"email": ["released"]}))  # with statistics, as 6a647a6 did
    for name in (f"data.{'0' * 32}.parquet", "a_user_s.parquet"):
        parquet.write_table(pa.table({"email": ["uncommitted"]}), folder / name)
    for email in ("clear", "masked"):
        assert not publish("delta", select=f"1 as id, '{email}' as e", tables='"Dim_City"').error
    assert [each.parent for each in holding("clear")] == [folder] and len(holding("released")) == 2

    yesterday = time.time() - 25 * 3600
    for each in folder.rglob("*"):
        os.utime(each, (yesterday, yesterday))
    with pytest.MonkeyPatch.context() as patch:  # the log has the time of each file's replacement
        patch.setattr("core.packages.delta.KEPT_HOURS", 0)
        publish("delta", select="1 as id, 'masked' as e", tables='"Dim_City"')
    assert holding("clear") == holding("released") == []
    assert holding("uncommitted") == [folder / "a_user_s.parquet"]
    assert DeltaTable(folder).to_pyarrow_dataset().to_table()["e"].to_pylist() == ["masked"]


KILLED_UPLOAD = """
import os
from core.cli.main import main
from core.packages.transfer.folder import Folder
Folder.replace = lambda *_: os._exit(9)
main()
"""


@on_duckdb
@pytest.mark.parametrize("format", ["delta", "parquet"])
def test_a_killed_publish_leaves_no_copy_of_the_rows(publish, workspace, tmp_path, format):
    def copies():
        files = (each for each in tmp_path.rglob("*") if each.is_file() and each.stat().st_size)
        found = [each for each in files if each.read_bytes().startswith(b"PAR1")]
        return [each for each in found if each.parent.name not in ("dim_city", "_delta_log")]

    publish(format, tables='"Dim_City"')
    command = [sys.executable, "-c", KILLED_UPLOAD, "run", "build"]
    assert subprocess.run(command, env=environment(), capture_output=True).returncode == 9
    [hidden] = copies()
    assert hidden.is_relative_to(tmp_path / "lake")

    (released := workspace.home / "tmpab_12345").mkdir()
    parquet.write_table(pa.table({"email": ["clear"]}), released / "data.parquet")
    context = step_context(workspace, "to_lake")
    steps.run(context, context.definitions.steps["to_lake"])
    assert copies() == []
