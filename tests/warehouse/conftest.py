import pytest

from tests.support.helpdesk import Helpdesk, warehouse_section  # noqa: F401
from tests.support.sql_server import LIVE, MirroredHelpdesk, live, live_database  # noqa: F401
from tests.warehouse.teams import teams  # noqa: F401


@pytest.fixture
def helpdesk(request, workspace, define, tmp_path, warehouse_section):  # noqa: F811
    """The suites on reconciling read from a live SQL Server, where one is named."""
    arguments = workspace, define, tmp_path / "helpdesk.db", warehouse_section
    if LIVE and request.path.stem in ("test_reconcile", "test_any_history"):
        return MirroredHelpdesk(request.getfixturevalue("live"), *arguments)
    return Helpdesk(*arguments)


@pytest.fixture
def url(workspace, define, warehouse_section):  # noqa: F811
    define(warehouse_section)
    return workspace.warehouse_url
