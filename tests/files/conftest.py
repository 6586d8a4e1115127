import pytest

from tests.support.inbox import Inbox


@pytest.fixture
def inbox(request, admin, define, tmp_path):
    """On DuckDB, or with the parameter "postgres" on a PostgreSQL warehouse."""
    if getattr(request, "param", None) == "postgres":
        define(f'[warehouse]\nurl = "{request.getfixturevalue("postgres_url")}"')
    return Inbox(admin, define, tmp_path)
