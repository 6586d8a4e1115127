from datetime import date
from decimal import Decimal

import psycopg
import pytest

from core.errors import BynineError, InputError
from tests.support.helpdesk import DATASET, on_duckdb

OLD = "2025-03-01 10:00:00"


def test_two_tenants_may_use_one_id(helpdesk):
    helpdesk.put(1, OLD, slice=1, subject="first")
    helpdesk.put(2, slice=1)
    helpdesk.step()
    helpdesk.put(1, slice=2, subject="second")
    helpdesk.step()
    helpdesk.put(1, slice=2, subject="changed")
    helpdesk.step()
    assert helpdesk.loaded("id, slice_id, subject") == [
        (1, 1, "first"),
        (1, 2, "changed"),
        (2, 1, "new"),
    ]


def test_a_key_that_includes_the_slice_makes_ids_each_tenants_own(helpdesk):
    helpdesk.define(DATASET.replace('["id"]', '["slice_id", "id"]'))
    for subject in ("new", "changed"):
        helpdesk.put(1, slice=1, subject=subject)
        helpdesk.put(1, slice=None, subject=subject)
        helpdesk.step()
    assert helpdesk.loaded("slice_id, subject") == [(1, "changed"), (None, "changed")]


@pytest.mark.parametrize("to", [2, 9, None])
def test_a_row_that_moved_does_not_stay_in_both(helpdesk, to):
    helpdesk.put(1, OLD, slice=1)
    helpdesk.put(1, OLD, slice=3)
    helpdesk.put(2, slice=1)
    helpdesk.step()
    helpdesk.run("DELETE FROM tickets WHERE id = 1 AND slice_id = 1")
    helpdesk.put(1, slice=to)
    helpdesk.step()
    assert set(helpdesk.loaded("id, slice_id")) == {(1, to), (1, 3), (2, 1)}
    assert any(line.endswith(": 1 moved.") for line in helpdesk.log)


def test_a_move_is_seen_by_a_load_of_the_new_slice_alone(helpdesk):
    helpdesk.define(DATASET.replace('["id"]', '["subject", "id"]'))
    helpdesk.put(1, OLD)
    helpdesk.put(2, OLD)
    helpdesk.step()
    helpdesk.run("UPDATE tickets SET slice_id = 2 WHERE id = 1")
    helpdesk.load("full", slices=["2"])
    assert helpdesk.loaded("id, slice_id") == [(1, 2), (2, 1)]


def test_a_full_extract_replaces_just_its_slices(helpdesk):
    for id, slice in enumerate([1, 1, 2, 2, 9, None]):
        helpdesk.put(id, OLD, slice)
    helpdesk.step()
    helpdesk.run("DELETE FROM tickets WHERE id IN (0, 2)")
    helpdesk.run("UPDATE tickets SET subject = 'changed'")
    helpdesk.load("full", slices=["1"])
    assert helpdesk.loaded("id, subject") == [
        (1, "changed"),
        (2, "new"),
        (3, "new"),
        (4, "new"),
        (5, "new"),
    ]
    helpdesk.load("full")
    assert helpdesk.loaded("id, subject") == [(id, "changed") for id in (1, 3, 4, 5)]


def test_text_slices_with_awkward_and_empty_ids(helpdesk):
    helpdesk.run("DROP TABLE tickets")
    helpdesk.run(
        "CREATE TABLE tickets (id TEXT, slice_id TEXT, modified_at TIMESTAMP, subject TEXT)"
    )
    slices = ["o'neil", "a\\b", "100%", "?", "Ü", "", None]
    for hour, subject in ((10, "new"), (11, "changed")):
        for id, slice in enumerate(slices):
            helpdesk.put(f"'{id}", f"2025-03-0{min(id + 1, 6)} {hour}:00:00", slice, subject)
        helpdesk.step()
    assert set(helpdesk.loaded("slice_id, subject")) == {(slice, "changed") for slice in slices}
    assert helpdesk.verify()["differences"] == []


@pytest.mark.parametrize("dataset", ['key = ["id"]', 'cursor = "modified_at"'])
def test_with_no_cursor_or_no_key_the_table_is_replaced_whole(helpdesk, dataset):
    helpdesk.define(dataset)
    helpdesk.put(1, OLD)
    helpdesk.put(2, OLD)
    helpdesk.step()
    helpdesk.run("UPDATE tickets SET id = 3 WHERE id = 1")
    helpdesk.load("dated", first=date(2020, 1, 1), last=date(2020, 1, 1))
    assert helpdesk.loaded() == [2, 3]
    helpdesk.run("DELETE FROM tickets WHERE id = 2")
    helpdesk.step()
    assert helpdesk.loaded() == [3]


def test_a_suddenly_empty_source_stops_every_load(helpdesk):
    helpdesk.put(1)
    helpdesk.step()
    helpdesk.load("full", slices=["2"])  # it had no rows before either
    helpdesk.run("DELETE FROM tickets")
    for attempt in (
        helpdesk.step,
        lambda: helpdesk.load("full"),
        lambda: helpdesk.load("full", slices=["1"]),
        lambda: helpdesk.verify(repair=True),
    ):
        with pytest.raises(BynineError, match=r"no rows.*--allow-drop"):
            attempt()
    assert helpdesk.loaded() == [1]
    helpdesk.load("full", allow_empty=True)
    assert helpdesk.loaded() == []


@on_duckdb
def test_a_dataset_may_be_marked_as_sometimes_empty(helpdesk):
    helpdesk.define("may_be_empty = true")
    helpdesk.put(1)
    helpdesk.step()
    helpdesk.run("DELETE FROM tickets")
    helpdesk.step()
    assert helpdesk.loaded() == []


def test_a_key_that_cannot_tell_rows_apart_is_refused(helpdesk):
    helpdesk.put(1)
    helpdesk.step()
    helpdesk.run("INSERT INTO tickets SELECT * FROM tickets")
    with pytest.raises(BynineError, match=r"key \(id\) is not unique"):
        helpdesk.step()
    helpdesk.put(None)
    with pytest.raises(BynineError, match="Key column id is empty in 1"):
        helpdesk.step()
    assert helpdesk.loaded() == [1]


@on_duckdb
def test_a_load_needs_a_step_for_its_table(helpdesk):
    helpdesk.define(step='format = "csv"')
    with pytest.raises(InputError, match="No step loads 'tickets'"):
        helpdesk.load("full")


def test_a_postgresql_source_with_uuid_keys_and_rich_types(helpdesk, define, postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as source:
        source.execute(
            "CREATE TABLE tickets AS SELECT md5(n::text)::uuid AS id, 1::int2 AS slice_id, "
            "timestamptz '2025-03-01Z' AS modified_at, 'NaN'::float4 AS score, 1 / 3.0 AS third, "
            "ARRAY[n] AS tags, '{}'::jsonb AS extra FROM generate_series(1, 2) AS n"
        )
        define(f'[connections.helpdesk]\nurl = "{postgres_url}"\nzone = "UTC"')
        helpdesk.step()
        source.execute("UPDATE tickets SET slice_id = 2 WHERE tags = '{2}'")
    helpdesk.step()
    assert helpdesk.loaded("slice_id, third") == [(id, Decimal("0." + "3" * 20)) for id in (1, 2)]
    assert helpdesk.verify()["differences"] == []
