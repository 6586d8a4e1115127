"""Workers in real processes, steps that wait to be let through, and looks at the store."""

import json
import sys
from contextlib import ExitStack

import pytest
from sqlmodel import col, select

from core.engine import liveness, submit
from core.store import runs
from core.store.runs import LogLine, Run
from core.store.workspace import Workspace
from tests.support.processes import started, wait_for


def python(code, *arguments):
    """The TOML for a command that runs this code."""
    return f"command = {json.dumps([sys.executable, '-S', '-c', code, *arguments])}"


def gated(name):
    """A command that notes its pid in NAME.started, then waits for the file NAME.go."""
    return python(
        "import os, time\n"
        f"with open('{name}.started', 'a') as f: print(os.getpid(), file=f)\n"
        f"while not os.path.exists('{name}.go'): time.sleep(0.05)"
    )


def step(name, body, layer="ods", needs=()):
    return f'[steps.{name}]\nlayer = "{layer}"\nneeds = {json.dumps(list(needs))}\n{body}\n'


def job(name, *targets, trigger='"manual"'):
    return f"[jobs.{name}]\ntargets = {json.dumps(targets)}\ntrigger = {trigger}\n"


def pids(folder, name):
    """One for each time that the gated command has started."""
    path = folder / f"{name}.started"
    return [int(line) for line in path.read_text().split()] if path.exists() else []


def all_runs(workspace):
    with workspace.store.read() as session:
        return list(session.exec(select(Run).order_by(col(Run.id))))


def fetch(workspace, run):
    with workspace.store.read() as session:
        return runs.get(session, run.id)


def steps(workspace, run):
    with workspace.store.read() as session:
        return {each.step: each for each in runs.steps_of(session, run.id)}


def log(workspace, run):
    with workspace.store.read() as session:
        lines = select(LogLine.text).where(LogLine.run_id == run.id).order_by(col(LogLine.id))
        return list(session.exec(lines))


def finished(workspace, run, seconds=90):
    wait_for(lambda: fetch(workspace, run).status.is_over, f"run {run.id}", seconds)
    return fetch(workspace, run)


def cancel(workspace, run):
    with workspace.store.write() as session:
        return submit.cancel(workspace, session, run.id, by="ada")


@pytest.fixture
def live(workspace, store_url):
    """The test's workspace on the real clock, as other processes have it."""
    workspace.now = (opened := Workspace(workspace.home, database_url=store_url)).now
    yield workspace
    opened.close()


@pytest.fixture
def start_worker(live, tmp_path):
    with ExitStack() as stack:

        def start(**env):
            log, command = tmp_path / "worker.log", [sys.executable, "-m", "tests.support.worker"]
            process = stack.enter_context(started(command=command, log=log, **env))

            def is_up():
                assert process.poll() is None, log.read_text()
                return process.pid in [each.pid for each in liveness.worker_statuses(live)]

            wait_for(is_up, "the worker")
            return process

        yield start
