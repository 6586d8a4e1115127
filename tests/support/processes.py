"""The real command, in a process of its own."""

import itertools
import json
import os
import random
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "core.cli"]


def environment(**extra):
    return os.environ | {"PYTHONPATH": str(ROOT), "BYNINE_DEBUG": "1"} | extra


def _own_ports():
    """Below those that the system gives to outgoing connections, and no other worker's."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = list(
        range(15_000 + worker, 32_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)))
    )
    random.Random().shuffle(ports)  # two test runs may share the machine
    return itertools.cycle(ports)


_PORTS = _own_ports()


def free_port():
    """One that stays free until a server takes it, and while that server is down."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, what="the condition", seconds=90):
    """Poll something that another process or thread will bring about, and return it."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.05)
    return result


def _has_status(process, *statuses):
    """Or has ended."""
    try:
        return process.status() in (psutil.STATUS_ZOMBIE, *statuses)
    except psutil.NoSuchProcess:
        return True


def kill_with_children(process):
    """Returns when they have all ended, so that none still holds a port or a file."""
    with suppress(psutil.NoSuchProcess):
        process.suspend()  # or it could start a child after they were listed
        wait_for(lambda: _has_status(process, psutil.STATUS_STOPPED), "a process to pause")
        for child in process.children():
            kill_with_children(child)
        process.kill()
        wait_for(lambda: _has_status(process), "a process to end")


@contextmanager
def started(*arguments, log, command=COMMAND, cwd=None, **env):
    """A long-running command, ended with its children on leaving."""
    with log.open("ab") as output:
        process = psutil.Popen(
            [*command, *map(str, arguments)],
            stdout=output,
            stderr=output,
            cwd=cwd,
            env=environment(PYTHONUNBUFFERED="1", **env),
        )
    try:
        yield process
    finally:
        kill_with_children(process)
        process.wait()


def wait_until_serving(process, port, log):
    wait_for(lambda: is_listening(port) or process.poll() is not None, "the server")
    assert process.poll() is None, log.read_text()
    return f"http://127.0.0.1:{port}"


@pytest.fixture
def bynine(tmp_path):
    """Runs a command on the test's workspace. Returns its JSON if asked for, else its output."""

    def run(*arguments, status=0, stdin=None):
        done = subprocess.run(
            [*COMMAND, *map(str, arguments)],
            capture_output=True,
            encoding="utf-8",
            input=stdin,
            cwd=tmp_path,
            env=environment(),
        )
        said = done.stdout + done.stderr
        assert done.returncode == status and "Traceback" not in said, said
        return json.loads(done.stdout) if "--json" in arguments and done.stdout else said

    return run


@pytest.fixture
def serve(tmp_path):
    """Starts `bynine up`, or the given command, on the real clock. Returns its address."""
    with ExitStack() as stack:

        def start(*arguments, **env):
            port, log = free_port(), tmp_path / "server.log"
            command = [*(arguments or ["up"]), "--port", port, "--no-browser"]
            process = stack.enter_context(started(*command, log=log, **env))
            return wait_until_serving(process, port, log)

        yield start
