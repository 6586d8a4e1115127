import json

import pytest

from core import processes
from core.engine import attempt
from core.steps import program
from tests.support.engine import job, log, python, step
from tests.support.servers import on_both_stores
from tests.support.steps import run_now

SAY_WINDOW = python(
    "import json, os, sys\n"
    "print(json.dumps([*sys.argv[1:], os.environ['BYNINE_START'], os.environ['BYNINE_END']]))\n"
    "sys.exit(os.path.exists('broken'))",
    "{start}",
    "--to={end}; {other}",
)


def window(workspace):
    said = next(line for line in log(workspace, run_now(workspace, "j")) if line[0] == "[")
    start, argument, also_start, end = json.loads(said)
    assert (start, argument) == (also_start, f"--to={end}; {{other}}")
    return start[:16], end[:16]


def test_the_window_reaches_back_to_the_last_success(define, workspace, clock, tmp_path):
    define(step("a", SAY_WINDOW) + job("j", "a"))
    assert window(workspace) == ("", "2025-03-12T12:00")
    (tmp_path / "broken").touch()
    for day in (13, 14):
        clock.advance(days=1)
        assert window(workspace) == ("2025-03-12T12:00", f"2025-03-{day}T12:00")


@pytest.mark.parametrize(
    ("newest", "start"),
    [
        ("timestamptz '2025-03-05 10:00+02'", "2025-03-05T08:00"),
        ("timestamp '2025-03-05 10:00'", "2025-03-05T10:00"),
        ("date '2025-03-05'", "2025-03-05T00:00"),
        ("'2025-03-05 10:00:00'", "2025-03-05T10:00"),
        ("date '2099-01-01'", ""),
        ("null", ""),
    ],
)
def test_since_takes_the_start_from_the_warehouse(define, workspace, newest, start):
    define(step("a", f'{SAY_WINDOW}\nsince = "select {newest}"') + job("j", "a"))
    assert window(workspace)[0] == start


@on_both_stores
def test_output_is_logged_without_secrets_and_the_last_line_explains_a_failure(
    define, workspace, monkeypatch
):
    monkeypatch.setattr(program, "_SYSTEM_ENCODING", "utf-8")  # a code page would read any byte
    code = (
        "import sys\n"
        "sys.stdout.buffer.write(b'caf\\xc3\\xa9 \\xff\\x00\\r\\n\\x1b[31mhunter2hunter2\\n')\n"
        "sys.exit('No such cube')"
    )
    source = '[connections.c]\nurl = "postgresql://u:hunter2hunter2@127.0.0.1/db"\n'
    define(source + step("a", python(code)) + job("j", "a"))
    run = run_now(workspace, "j")
    assert log(workspace, run)[:3] == ["café \ufffd", "***", "No such cube"]
    assert run.error.endswith("ended with status 1. No such cube")


def test_a_long_log_keeps_both_ends(define, workspace, monkeypatch):
    monkeypatch.setattr(attempt, "KEPT_LINES", 2)
    define(step("a", python("for n in range(10): print(n)")) + job("j", "a"))
    lines = log(workspace, run_now(workspace, "j"))
    assert lines == ["0", "1", "... 6 lines left out ...", "8", "9"]


def test_a_missing_program_is_named(define, workspace):
    define(step("a", 'command = ["no-such-program --now"]') + job("j", "a"))
    assert "There is no program 'no-such-program --now'" in run_now(workspace, "j").error


def test_a_timeout_ends_the_program_and_its_children(define, workspace):
    code = (
        "import os, subprocess, sys\n"
        "child = subprocess.Popen([sys.executable, '-S', '-c', 'import time; time.sleep(99)'])\n"
        "print(os.getpid(), child.pid)\n"
        "child.wait()"
    )
    define(step("a", python(code) + '\ntimeout = "2s"') + job("j", "a"))
    run = run_now(workspace, "j")
    assert run.error == "a: It timed out after 2s."
    assert [processes.identity(int(pid)) for pid in log(workspace, run)[0].split()] == [None, None]


@pytest.mark.parametrize("warehouse", ["duckdb", "postgresql"])
def test_a_timeout_interrupts_a_query(define, workspace, warehouse, request):
    endless, place = "select sum(hash(range)) as x from range(100000000000000)", ""
    if warehouse == "postgresql":
        endless = "select 1 as x from pg_sleep(999)"
        place = f'[warehouse]\nurl = "{request.getfixturevalue("postgres_url")}"\n'
    define(place + step("a", f'select = "{endless}"\ntimeout = "1s"') + job("j", "a"))
    assert run_now(workspace, "j").error == "a: It timed out after 1s."
    define(step("a", 'select = "select 1 as x"'))
    assert run_now(workspace, "j").status == "succeeded"
