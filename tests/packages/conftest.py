from tests.support.tenants import helpdesk  # noqa: F401
