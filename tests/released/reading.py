"""Reading what a released workspace holds."""

import io
import json
import zipfile
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

from sqlalchemy import MetaData, NullPool, create_engine

from core.services import packages, warehouse


def stored(store):
    """Every row of a store, given as a path or a URL, read without bynine."""
    url = f"sqlite:///{store}" if isinstance(store, Path) else store.replace(":", "+psycopg:", 1)
    metadata = MetaData()
    with create_engine(url, poolclass=NullPool).connect() as connection:
        metadata.reflect(connection)
        return {
            name: [
                {column: _naive(value) for column, value in row.items()}
                for row in connection.execute(table.select()).mappings()
            ]
            for name, table in metadata.tables.items()
            if name != "alembic_version"
        }


def _naive(value):
    is_aware = isinstance(value, datetime) and value.tzinfo
    return value.astimezone(UTC).replace(tzinfo=None) if is_aware else value


def lost(expected, store):
    """The expected rows that the store lacks. It may have more rows, and more columns."""
    found = stored(store)
    return [
        (table, row)
        for table, rows in expected.items()
        for row in rows
        if not any(row.items() <= each.items() for each in found[table])
    ]


def includes(whole, part):
    if not isinstance(part, dict):
        return whole == part
    return all(key in whole and includes(whole[key], value) for key, value in part.items())


def rows(admin, query):
    return [tuple(row) for row in warehouse.query(admin, query).rows]


def left_unfinished(tables):
    running, queued = (
        next(run["id"] for run in tables["run"] if (run["status"], run["reason"]) == (status, why))
        for status, why in (("running", "Left running"), ("queued", "Left queued"))
    )
    return running, queued


def check_packages(admin, package_count):
    """Every package can be downloaded, and matches its manifest."""
    made = packages.newest(admin, limit=1000)
    assert len(made) == package_count
    for package in made:
        zipped = zipfile.ZipFile(io.BytesIO(b"".join(packages.download(admin, package.id).chunks)))
        (manifest,) = (name for name in zipped.namelist() if name.endswith("manifest.json"))
        for file in json.loads(zipped.read(manifest))["files"]:
            data = zipped.read(manifest.replace("manifest.json", file["path"]))
            assert sha256(data).hexdigest() == file["sha256"]
