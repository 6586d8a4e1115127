import gc
import os
import sys
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, settings

from core.errors import BynineError
from core.model.roles import Role
from core.services import definitions
from core.services.access import Caller
from core.store.workspace import Workspace
from tests.support.browser import browser, page, visit  # noqa: F401
from tests.support.clock import SetClock
from tests.support.decoys import decoys  # noqa: F401
from tests.support.processes import bynine, serve  # noqa: F401
from tests.support.servers import (  # noqa: F401
    mariadb_server,
    mariadb_url,
    new_postgres_database,
    postgres_server,
    postgres_url,
)
from tests.support.stores import copy_postgres_store, copy_sqlite_store  # noqa: F401

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

_MAIN = sys.modules["__main__"]

# With Python's default of 700, collecting garbage takes a tenth of the tests' time.
gc.set_threshold(20_000)


def pytest_collection_finish():
    gc.freeze()  # the modules and the tests live to the end, so no collection need look at them


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"No test may skip in CI. {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    """No test sees or touches the developer's own workspace."""
    for name in [name for name in os.environ if name.startswith("BYNINE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("BYNINE_HOME", str(tmp_path / "home"))


@pytest.fixture(autouse=True)
def own_main_module():
    """Streamlit's AppTest leaves its script in that place, and `multiprocessing` would run it."""
    sys.modules["__main__"] = _MAIN


@pytest.fixture
def clock():
    return SetClock("2025-03-12T12:00Z")


@pytest.fixture
def store_url(request):
    """SQLite, unless the test is marked `on_both_stores`."""
    if getattr(request, "param", "sqlite") == "sqlite":
        return None
    if "workspace" in request.fixturenames:
        return request.getfixturevalue("copy_postgres_store")()
    return request.getfixturevalue("new_postgres_database")()


@pytest.fixture
def workspace(request, tmp_path, clock, store_url, monkeypatch, own_environment):
    if store_url:
        monkeypatch.setenv("BYNINE_DATABASE_URL", store_url)
    elif not (tmp_path / "home").exists():
        request.getfixturevalue("copy_sqlite_store")(tmp_path / "home")
    opened = Workspace(tmp_path / "home", clock, store_url)
    yield opened
    opened.close()


@pytest.fixture
def admin(workspace):
    return Caller(workspace, "admin", Role.ADMIN)


@pytest.fixture
def super_user(workspace):
    """Makes a super user for the given sites."""
    return lambda *sites, name="super": Caller(workspace, name, Role.SUPER_USER, frozenset(sites))


@pytest.fixture
def define(admin, tmp_path):
    """Applies TOML text, with paths relative to `tmp_path`, and returns the definitions."""

    def apply(text, **options):
        path = tmp_path / "workspace.toml"
        path.write_text(text, encoding="utf-8")
        definitions.apply(admin, path, **options)
        with suppress(BynineError):  # this plants the decoys, for other processes too
            admin.workspace.warehouse_of(admin.workspace.definitions())
        return admin.workspace.definitions()

    return apply
