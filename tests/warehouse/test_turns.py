"""A DuckDB file admits one process at a time."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest

from core.errors import BynineError
from core.warehouse import embedded_file, opened
from core.warehouse.base import WriterLease
from core.warehouse.duckdb import file as duck_file
from core.warehouse.duckdb import lock
from tests.support.helpdesk import on_duckdb
from tests.support.processes import environment, started, wait_for

pytestmark = on_duckdb

OPEN = "import duckdb, sys; db = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
READ = OPEN.replace("sys.argv[1]", "sys.argv[1], read_only=True")
WRITE = """
import sys
from sqlalchemy import URL
from core.warehouse import WriterLease, opened
with opened(URL.create("duckdb", database=sys.argv[1]), WriterLease(1)) as w, w.transaction("t"):
    w.replace("t", "SELECT 1")
    print(flush=True)
    sys.stdin.read()
"""


def opens(url):
    command = [sys.executable, "-c", OPEN, url.database]
    return subprocess.run(command, input=b"", capture_output=True).returncode == 0


def ask(url, lease=None):
    with opened(url, lease or WriterLease()) as warehouse:
        return warehouse.value("SELECT 1")


@contextmanager
def held_by_another_program(url, program=OPEN):
    command = [sys.executable, "-c", program, url.database]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with psutil.Popen(command, env=environment(), **pipes) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def busy(url):
    """Threads whose work overlaps, so that the file is never idle. Gives a list of their rounds."""
    done, rounds = threading.Event(), []

    def work():
        while not done.is_set():
            with opened(url, WriterLease()):
                rounds.append(done.wait(0.05))

    with ThreadPoolExecutor() as threads:
        workers = [threads.submit(work) for _ in range(3)]
        try:
            wait_for(lambda: rounds)
            yield rounds
        finally:
            done.set()
    assert not any(each.exception() for each in workers)


def test_the_file_is_held_only_while_working(url):
    with opened(url, WriterLease()):
        assert not opens(url)
    assert wait_for(lambda: opens(url))


@pytest.mark.parametrize("program", [OPEN, READ], ids=["writer", "reader"])
def test_a_file_in_use_is_waited_for(url, program):
    assert opens(url)
    with ThreadPoolExecutor() as threads:
        with held_by_another_program(url, program):
            checks = []
            answer = threads.submit(ask, url, WriterLease(check=lambda: checks.append(1)))
            wait_for(lambda: len(checks) > 20 or answer.done())
            assert not answer.done()
        assert answer.result() == 1


def test_a_waiter_that_is_paused_holds_nobody_up(url, tmp_path):
    queue = embedded_file(url).with_name("warehouse.duckdb.queue")
    with ExitStack() as running:
        with opened(url, WriterLease()):
            waiter = running.enter_context(started("sql", "SELECT 1", log=tmp_path / "log"))
            wait_for(lambda: list(queue.glob(f"*-{waiter.pid}-*.ticket")))
            waiter.suspend()
        wait_for(lambda: opens(url))
        assert ask(url) == 1


def test_a_paused_program_is_named_rather_than_waited_for(url, monkeypatch):
    monkeypatch.setattr(duck_file, "MAX_PAUSE_SECONDS", 0.1)
    with held_by_another_program(url) as process:
        process.suspend()
        with pytest.raises(BynineError, match=f"process {process.pid}, which is paused"):
            ask(url, WriterLease(2))
    assert ask(url) == 1


def test_a_paused_worker_is_ended_by_its_successor_but_not_by_a_reader(url, monkeypatch):
    monkeypatch.setattr(duck_file, "MAX_PAUSE_SECONDS", 0.1)
    with held_by_another_program(url, WRITE) as process:
        process.suspend()
        with pytest.raises(BynineError, match="which is paused"):
            ask(url)
        with opened(url, WriterLease(2)) as warehouse:
            assert warehouse.columns("t") == {}
        assert process.wait(10) != 0


def test_the_url_sets_the_limits(url):
    with pytest.raises(BynineError, match="Did you mean 'memory_limit'"):
        ask(url.set(query={"memory": "2GB"}))
    with opened(url.set(query={"threads": "3"}), WriterLease()) as warehouse:
        assert warehouse.value("SELECT current_setting('threads')") == 3


def test_a_busy_engine_gives_a_query_its_turn_and_carries_on(url, bynine):
    with busy(url) as rounds:
        assert bynine("sql", "SELECT 42 AS n", "--json") == [{"n": 42}]
        before = len(rounds)
        wait_for(lambda: len(rounds) > before)


def test_a_busy_engine_gives_a_command_its_turn_but_not_for_ever(url, monkeypatch):
    file = duck_file.shared(embedded_file(url))
    with busy(url) as rounds:
        with monkeypatch.context() as patch:
            patch.setattr(duck_file, "_HEAD_START_SECONDS", 100)
            patch.setattr(lock, "_TOGETHER_SECONDS", 100)
            with file.released(WriterLease()), file.released(WriterLease()):
                assert opens(url)
        monkeypatch.setattr(duck_file, "_HEAD_START_SECONDS", 0)
        with file.released(WriterLease()):
            before = len(rounds)
            wait_for(lambda: len(rounds) > before)


def test_extensions_are_never_downloaded(url, tmp_path):
    with opened(url, WriterLease()) as warehouse:
        assert warehouse.value("SELECT current_setting('autoinstall_known_extensions')") is False
        with pytest.raises(BynineError, match="never downloads"):
            warehouse.execute(f"SELECT 1; force install anything FROM '{tmp_path}'")
        assert warehouse.value("SELECT 'install extensions'") == "install extensions"


def test_a_new_file_is_in_the_format_that_duckdb_1_4_reads(url):
    with opened(url, WriterLease(fence=1)) as warehouse:
        tags = warehouse.value("SELECT tags FROM duckdb_databases() WHERE NOT internal")
    assert tags["storage_version"] == "v1.4.0+"
