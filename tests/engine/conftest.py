from tests.support.engine import live, start_worker  # noqa: F401
