"""Steps import heavy libraries in their own threads, where they are first needed."""

import ast
import subprocess
import sys

from core import steps
from tests.support.processes import ROOT, environment

ALL_AT_ONCE = """
import sys, threading
import core.engine.in_process

statements = sys.stdin.read().splitlines()
start = threading.Barrier(len(statements))

def run(statement):
    start.wait()
    exec(statement, {})

for statement in statements:
    threading.Thread(target=run, args=[statement]).start()
"""


def imports_inside_functions():
    for path in (ROOT / "core").rglob("*.py"):
        tree = ast.parse(path.read_text("utf-8"))
        for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
            for node in ast.walk(function):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    yield ast.unparse(node)


def test_every_late_import_can_be_made_while_other_threads_make_theirs():
    statements = {*imports_inside_functions(), *(f"import {m}" for m in steps.MODULES.values())}
    assert "import psycopg" in statements
    done = subprocess.run(
        [sys.executable, "-c", ALL_AT_ONCE],
        input="\n".join(sorted(statements)),
        capture_output=True,
        encoding="utf-8",
        env=environment(),
    )
    assert (done.returncode, done.stderr) == (0, "")
