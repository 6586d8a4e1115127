from contextlib import closing

import pytest
from sqlalchemy import make_url

from core.errors import BynineError
from core.model.sources import Connection, Dataset
from core.sources import trial


def test_datasets_share_a_session_until_one_fails_or_is_left_unfinished(database, monkeypatch):
    database.fill(100_000)
    database.run("CREATE TABLE small AS SELECT 1 AS id", "CREATE TABLE nothing_in (id int)")
    opened, connect = [], trial.connect
    monkeypatch.setattr(trial, "connect", lambda *a, **k: opened.append(1) or connect(*a, **k))
    for limit in ("_MAX_SESSION_SECONDS", "_FINISHING_SECONDS"):  # a busy machine passes them
        monkeypatch.setattr(trial, limit, 600)
    url, connection = make_url(database.url), Connection(url=database.url)

    with closing(trial.Trial({}, bytes)) as tried:

        def has_rows(table):
            return tried.has_rows(url, connection, Dataset(connection="c", table=table))

        assert [has_rows("small"), has_rows("nothing_in"), has_rows("small")] == [True, False, True]
        assert len(opened) == 1
        with pytest.raises(BynineError, match="missing"):
            has_rows("missing")
        assert [has_rows("small"), has_rows("t"), has_rows("small")] == [True, True, True]
