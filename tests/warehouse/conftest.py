import pytest

from tests.support.helpdesk import helpdesk, warehouse_section  # noqa: F401


@pytest.fixture
def url(workspace, define, warehouse_section):  # noqa: F811
    define(warehouse_section)
    return workspace.warehouse_url
