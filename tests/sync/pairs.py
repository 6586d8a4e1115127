"""Which sources and destinations a test runs over."""

import pytest

_PAIRS = [
    ("sqlite", "table", "duckdb"),
    ("sqlite", "series", "duckdb"),
    ("postgresql", "table", "postgresql"),
    ("postgresql", "table", "duckdb"),
    ("postgresql", "series", "duckdb"),
    ("mysql", "table", "postgresql"),
    ("mysql", "series", "duckdb"),
    ("postgresql-sqlalchemy", "table", "duckdb"),
    ("mysql-sqlalchemy", "series", "duckdb"),
]


def over(*sources, kind=None):
    """These readers, or all, into both kinds of destination or the one that is named."""
    pairs = [p for p in _PAIRS if (not sources or p[0] in sources) and kind in (None, p[1])]
    ids = [f"{source}-to-{into if k == 'table' else k}" for source, k, into in pairs]
    names = ("database", "kind", "warehouse_section")
    return pytest.mark.parametrize(
        names, pairs, indirect=["database", "warehouse_section"], ids=ids
    )
