"""A server that speaks another language is understood as well as one that speaks English."""

import os
import signal
from contextlib import closing
from unittest.mock import patch

import psycopg
import pymysql
import pytest
from sqlalchemy import make_url

from core import sources
from core.errors import BynineError, TransientError
from core.sources.transient import is_transient
from core.warehouse import dry_run, opened
from core.warehouse.base import StatementError, WarehouseError, WriterLease
from core.warehouse.damage import LostError
from tests.support.processes import wait_for
from tests.support.servers import running_postgres


@pytest.fixture(scope="module")
def german():
    with (
        patch.dict(os.environ, LANGUAGE="de"),
        running_postgres("lc_messages=C.UTF-8") as server,
    ):
        yield server


@pytest.fixture
def url(german):
    url = german.new_database()
    if "existiert nicht" not in refusal(f"{url}_other"):
        pytest.skip("PostgreSQL has no German messages here")
    return make_url(url)


def refusal(url):
    try:
        psycopg.connect(url).close()
    except psycopg.Error as error:
        return str(error)
    return ""


def test_a_dropped_database_is_lost_but_a_closed_one_is_not(url):
    with pytest.raises(LostError), opened(url.set(database="gone"), WriterLease()):
        pass
    with psycopg.connect(str(url.set(database="postgres")), autocommit=True) as server:
        server.execute(f"ALTER DATABASE {url.database} ALLOW_CONNECTIONS false")
    with pytest.raises(WarehouseError) as raised, opened(url, WriterLease()):
        pass
    assert not isinstance(raised.value, LostError)


@pytest.mark.parametrize(
    ("query", "table"),
    [("select * from Later", "later"), ("select * from dw.later", "later"), ("select t.a", None)],
)
def test_a_missing_table_is_named(url, query, table):
    with opened(url, WriterLease()) as warehouse, pytest.raises(StatementError) as raised:
        dry_run.result_columns(warehouse, query, {})
    assert dry_run.missing_table(raised.value) == table


def test_a_source_that_is_shutting_down_is_tried_again_but_a_missing_one_is_not(url, german):
    with pytest.raises(BynineError) as raised, sources.connect(url.set(database="gone"), "UTC"):
        pass
    assert not isinstance(raised.value, TransientError)

    pid_file = german.folder / "data" / "postmaster.pid"
    with closing(psycopg.connect(str(url))):  # a smart shutdown waits for it
        os.kill(int(pid_file.read_text("utf-8").split()[0]), signal.SIGTERM)
        wait_for(lambda: "herunter" in refusal(str(url)))
        with pytest.raises(TransientError), sources.connect(url, "UTC"):
            pass
        german.stop()
    german.start("lc_messages=C.UTF-8")


@pytest.mark.parametrize(
    ("code", "words", "expected"),
    [(1040, "Zu viele Verbindungen", True), (1045, "Zugriff verweigert", False)],
)
def test_mysql_is_judged_by_its_code(code, words, expected):
    assert is_transient(pymysql.OperationalError(code, words), make_url("mysql://db")) is expected
