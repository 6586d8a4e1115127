import threading
from contextlib import closing

import pytest
from sqlalchemy import make_url

from core.errors import BynineError
from core.model.definitions import Definitions
from core.model.sources import Connection, Dataset
from core.sources import trial
from tests.support.databases import only


def test_datasets_share_a_session_until_one_fails_or_is_left_unfinished(database, monkeypatch):
    database.fill(100_000)
    database.run("CREATE TABLE small AS SELECT 1 AS id", "CREATE TABLE nothing_in (id int)")
    opened, connect = [], trial.connect
    monkeypatch.setattr(trial, "connect", lambda *a, **k: opened.append(1) or connect(*a, **k))
    for limit in ("_MAX_SESSION_SECONDS", "_FINISHING_SECONDS"):  # a busy machine passes them
        monkeypatch.setattr(trial, limit, 600)
    url, connection = make_url(database.url), Connection(url=database.url)

    with closing(trial.Trial({}, bytes, threading.Event())) as tried:

        def has_rows(table):
            return tried.has_rows(url, connection, Dataset(connection="c", table=table))

        assert [has_rows("small"), has_rows("nothing_in"), has_rows("small")] == [True, False, True]
        assert len(opened) == 1
        with pytest.raises(BynineError, match="missing"):
            has_rows("missing")
        assert [has_rows("small"), has_rows("t"), has_rows("small")] == [True, True, True]
        if database.reader == database.kind:  # its own reader asks for only the first rows
            assert len(opened) == 2


@only("sqlite", "postgresql")
@pytest.mark.parametrize("with_schemas", [False, True])
def test_each_dataset_gets_its_own_result_from_several_sessions(
    database, monkeypatch, with_schemas
):
    database.run("CREATE TABLE small AS SELECT 1 AS id", "CREATE TABLE nothing_in (name text)")
    monkeypatch.setattr(trial, "_MAX_SESSION_DATASETS", 2)
    tables = ["small", "missing", "nothing_in"] * 3
    defined = Definitions(
        connections={"c": Connection(url=database.url)},
        datasets={f"d{n}": Dataset(connection="c", table=each) for n, each in enumerate(tables)},
    )
    names, url = list(defined.datasets), make_url(database.url)

    found = trial.try_datasets(defined, names, lambda _: url, bytes, with_schemas=with_schemas)

    assert list(found) == names
    assert [each.has_rows for each in found.values()] == [True, False, False] * 3
    assert ["missing" in str(each.error) for each in found.values()] == [False, True, False] * 3
    columns = [each.schema and each.schema.names for each in found.values()]
    assert columns == ([["id"], None, ["name"]] if with_schemas else [None] * 3) * 3
