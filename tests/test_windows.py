"""What Windows does differently, as far as another system can play its part."""

import json
import os
import sys
from pathlib import Path

import pytest

from core import filesystem
from core.errors import BynineError
from core.services import sessions
from core.steps import batch_files, program
from tests.support.engine import job, log, python, step
from tests.support.steps import run_now


def test_a_programs_output_may_be_in_the_consoles_code_page(define, workspace, monkeypatch):
    monkeypatch.setattr(program, "_SYSTEM_ENCODING", "cp850")
    code = (
        "import os\nfor name in ('cp850', 'utf-8'): os.write(1, ('Größe' + chr(10)).encode(name))"
    )
    define(step("a", python(code)) + job("j", "a"))
    assert log(workspace, run_now(workspace, "j"))[:2] == ["Größe", "Größe"]


@pytest.mark.parametrize("move", ["rename", "replace"])
def test_a_move_outlasts_a_virus_scanner_but_not_a_lasting_refusal(tmp_path, monkeypatch, move):
    rename, refusals = getattr(Path, move), iter([True, True, False, True, True, True])

    def scanned(path, target):
        if next(refusals):
            raise PermissionError(13, "The file is being used by another process")
        return rename(path, target)

    monkeypatch.setattr(Path, move, scanned)
    monkeypatch.setattr(filesystem, "_RENAME_PAUSES", (0, 0))
    (tmp_path / "a").touch()
    getattr(filesystem, move)(tmp_path / "a", tmp_path / "b")
    with pytest.raises(PermissionError):
        getattr(filesystem, move)(tmp_path / "b", tmp_path / "c")
    assert [path.name for path in tmp_path.iterdir()] == ["b"]


ARGUMENTS = ["R&ver", "a|b>c", "(^)", "two words", "", "50%", "!PATH!", "a&b\\", '{"rate": 2}']


def test_a_scripts_arguments_stay_text(define, workspace, tmp_path):
    """On Windows it is a batch file, which cmd.exe reads."""
    (folder := tmp_path / "R&D").mkdir()
    (folder / "say.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    script = folder / "say.cmd"
    if os.name == "nt":
        script.write_text(f'@"{sys.executable}" "%~dp0say.py" %*\n')
    else:
        script.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{folder}/say.py" "$@"\n')
        script.chmod(0o755)
    define(step("a", f"command = {json.dumps(['./R&D/say.cmd', *ARGUMENTS])}") + job("j", "a"))
    run = run_now(workspace, "j")
    assert (run.error, json.loads(log(workspace, run)[0])) == (None, ARGUMENTS)


def test_a_batch_files_operators_are_quoted(monkeypatch):
    monkeypatch.setenv("COMSPEC", "cmd.exe")
    line = batch_files.command_line([r"C:\R&D\a.cmd", "--to=2025", "R&ver", "a&b\\"])
    assert line == r'''"cmd.exe" /d /v:off /s /c ""C:\R&D\a.cmd" --to=2025 "R&ver" "a&b\\""'''


@pytest.mark.parametrize(
    "arguments", [["%PATH%"], ["5%", "6%"], ["a\nver"], ['"&ver'], ['5"', "R&ver"]], ids=repr
)
def test_what_cmd_would_still_read_as_code_is_refused(arguments):
    with pytest.raises(BynineError, match="is a batch file, which cannot be given"):
        batch_files.command_line(["a.cmd", *arguments])


def test_pipes_carry_utf8_whatever_the_systems_encoding(
    bynine, define, workspace, monkeypatch, tmp_path
):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    define('sites."Łódź" = { zone = "Europe/Warsaw" }')
    assert "Łódź" in bynine("sites", "list")
    (tmp_path / "bad.toml").write_text('sites."Łódź" = { zone = "Nowhere" }', encoding="utf-8")
    assert "Łódź" in bynine("apply", "bad.toml", status=2)
    password = "zażółć gęślą jaźń"
    bynine("users", "add", "ada", "--role", "admin", "--password-stdin", stdin=f"\ufeff{password}")
    assert sessions.sign_in(workspace, "ada", password, "192.0.2.1")
