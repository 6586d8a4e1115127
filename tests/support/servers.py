"""Real PostgreSQL and MariaDB servers on loopback, each in a zone that is not UTC."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import psycopg
import pytest

from tests.support.processes import ROOT, free_port, is_listening, wait_for

IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0


def program(name):
    """The program's path. The test is skipped where it is not installed."""
    folders = [*sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True), "/usr/sbin"]
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    return found or pytest.skip(f"{name} is not installed")


def tool(name, environment):
    """The path of a Python program that `.ci/test-tools` installs. Otherwise the test is skipped.

    One on the PATH is never used: it may lack the extras or adapters that the tests need.
    """
    folder = ROOT / environment / ("Scripts" if os.name == "nt" else "bin")
    found = shutil.which(name, path=folder)
    return found or pytest.skip(f"{name} is not in {environment}; run .ci/test-tools")


class Postgres:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        if IS_ROOT:  # PostgreSQL refuses to run as root
            shutil.chown(folder, "nobody")
        self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")

    def start(self, *settings):
        options = (
            f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= "
            "-c fsync=off -c max_connections=300 -c timezone=Asia/Kathmandu"
        ) + "".join(f" -c {each}" for each in settings)
        self._run("pg_ctl", "start", "-w", "-l", self.folder / "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-m", "immediate")

    def new_database(self, template="template1"):
        name, server = f"db_{uuid4().hex}", f"postgresql://postgres@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return f"{server}/{name}"

    def _run(self, name, *arguments):
        subprocess.run(
            [program(name), "-D", self.folder / "data", *arguments],
            check=True,
            stdout=subprocess.DEVNULL,
            cwd=self.folder,
            user="nobody" if IS_ROOT else None,
        )


def connect_to_mysql(**options):
    """As `pymysql.connect`, which would load the system's certificates every time."""
    from core.sources.mysql.session import _Connection

    return _Connection(**options)


class MariaDb:
    def __init__(self, port):
        self.port = port

    def new_database(self):
        name = f"db_{uuid4().hex}"
        with connect_to_mysql(host="127.0.0.1", port=self.port, user="root") as connection:
            connection.cursor().execute(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        return f"mysql://root@127.0.0.1:{self.port}/{name}"


@contextmanager
def running_postgres(*settings):
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(folder))
        server.start(*settings)
        try:
            yield server
        finally:
            server.stop()


@contextmanager
def running_mariadb(*options):
    with tempfile.TemporaryDirectory() as folder:
        common = ["--no-defaults", f"--datadir={folder}/data", *(["--user=root"] * IS_ROOT)]
        install = [program("mariadb-install-db"), *common, "--skip-test-db"]
        subprocess.run(
            [*install, "--auth-root-authentication-method=normal"], check=True, capture_output=True
        )
        port = free_port()
        listen = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket"]
        process = subprocess.Popen(
            [program("mariadbd"), *common, *listen, "--default-time-zone=+05:45", *options],
            stderr=subprocess.DEVNULL,
        )
        try:
            wait_for(lambda: is_listening(port), "MariaDB")
            yield MariaDb(port)
        finally:
            process.kill()
            process.wait()


@pytest.fixture(scope="session")
def postgres_server():
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb_server():
    with running_mariadb("--debug-no-sync", "--innodb-flush-log-at-trx-commit=0") as server:
        yield server


@pytest.fixture
def new_postgres_database(postgres_server):
    return postgres_server.new_database


@pytest.fixture
def postgres_url(new_postgres_database):
    return new_postgres_database()


@pytest.fixture
def mariadb_url(mariadb_server):
    return mariadb_server.new_database()


on_both_stores = pytest.mark.parametrize("store_url", ["sqlite", "postgresql"], indirect=True)
