"""A DuckDB file that will not open is damaged only if the file itself shows that."""

import os

import duckdb
import pytest
from sqlalchemy import URL

from core.warehouse import opened
from core.warehouse.base import WarehouseError, WriterLease
from core.warehouse.damage import DamagedError
from core.warehouse.duckdb import blocks
from core.warehouse.duckdb import file as duck_file

DAMAGE = {
    "empty": lambda data: b"",
    "cut in its headers": lambda data: data[:9000],
    "cut in half": lambda data: data[: len(data) // 2],
    "cut by a few bytes": lambda data: data[:-1000],
    "another kind of file": lambda data: b"not a database " * 2000,
    "overwritten in part": lambda data: data[:12_300] + b"x" * 100 + data[12_400:],
}


@pytest.fixture
def file(tmp_path):
    with duckdb.connect(path := tmp_path / "w.duckdb") as database:
        database.execute("CREATE TABLE t AS SELECT md5(range::text) AS text FROM range(50000)")
    return path


def count_rows(path, lease=None):
    with opened(URL.create("duckdb", database=str(path)), lease or WriterLease()) as warehouse:
        return warehouse.value("SELECT count(text) FROM t")


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_file_is_recognised_and_can_be_moved_away(file, kind):
    file.write_bytes(DAMAGE[kind](file.read_bytes()))
    # The engine's own look at the file gives up after a second.
    impatient = WriterLease(check=lambda: pytest.fail("It waited for a file that nobody has."))
    with pytest.raises(DamagedError) as raised:
        count_rows(file, impatient)
    assert raised.value.set_aside("damaged").exists()
    assert not file.exists()


def test_a_sound_file_that_cannot_be_read_is_not_taken_for_damaged(file, monkeypatch):
    def fail(*_):
        raise duckdb.IOException("Could not read enough bytes: the network name is gone")

    with monkeypatch.context() as patch:
        patch.setattr(duck_file, "_connect", fail)
        with pytest.raises(WarehouseError, match="cannot be opened") as raised:
            count_rows(file)
    assert not isinstance(raised.value, DamagedError)
    assert count_rows(file) == 50_000


def test_a_file_whose_holder_has_just_let_go_is_tried_again(file, monkeypatch):
    def refuse_once(*_):
        monkeypatch.undo()
        raise duckdb.IOException("Der Prozess kann nicht auf die Datei zugreifen.")

    monkeypatch.setattr(duck_file, "_connect", refuse_once)
    assert count_rows(file) == 50_000


def test_a_sound_file_that_duckdb_left_short_is_not_read_through(file, monkeypatch):
    # DuckDB cuts off unused blocks after it has written the header that counts them.
    for sql in ("CREATE TABLE gone AS FROM t, range(8) ORDER BY random()", "DROP TABLE gone"):
        with duckdb.connect(file) as database:
            database.execute(sql)
    with duckdb.connect(file, read_only=True) as database:
        assert file.stat().st_size < blocks.bytes_in_use(database)
    named = []
    monkeypatch.setattr(duck_file, "quoted", lambda name: named.append(name) or name)
    assert count_rows(file) == 50_000
    assert "t" not in named


@pytest.mark.parametrize("then_writes", [False, True])
def test_a_file_that_is_cut_short_while_it_is_open_is_recognised(file, then_writes):
    url = URL.create("duckdb", database=str(file))
    with opened(url, WriterLease()) as warehouse:
        if then_writes:  # on closing, which gives the file its full length again
            warehouse.execute("CREATE TABLE other AS SELECT 1 AS n")
        os.truncate(file, file.stat().st_size // 2)
    with pytest.raises(DamagedError), opened(url, WriterLease()):
        pass


def test_damage_that_a_query_meets_is_recognised_at_the_next_opening(file):
    with duckdb.connect(file) as database:
        [(block,)] = database.sql("SELECT max(block_id) FROM pragma_storage_info('t')").fetchall()
    with file.open("r+b") as opened_file:
        opened_file.seek(3 * 4096 + block * 262_144 + 100)
        opened_file.write(b"x" * 100)
    url = URL.create("duckdb", database=str(file))
    with opened(url, WriterLease()) as warehouse, pytest.raises(WarehouseError, match="Corrupt"):
        warehouse.value("SELECT max(text) FROM t")
    with pytest.raises(DamagedError):
        count_rows(file)
