"""Where PostgreSQL changes what a row reads as, and leaves its `xmin` alone."""

import pytest

from tests.sync.pairs import over

pytestmark = over("postgresql")

PARTITIONED = """
    CREATE TABLE t (id int, tenant int, note text, amount int) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (100);
    CREATE TABLE other (LIKE t);
    INSERT INTO t VALUES (1, 1, 'attached first', 0);
    INSERT INTO other VALUES (1, 1, 'attached later', 0)"""
CHANGES = {
    "an enum's label": (
        "CREATE TYPE mood AS ENUM ('sad'); "
        "CREATE TABLE t AS SELECT 1 AS id, 1 AS tenant, 'sad'::mood AS note, 0 AS amount",
        "ALTER TYPE mood RENAME VALUE 'sad' TO 'glad'",
    ),
    "a column that is dropped and added again": (
        "CREATE TABLE t AS SELECT 1 AS id, 1 AS tenant, 0 AS amount, 'old' AS note",
        "ALTER TABLE t DROP note, ADD note text DEFAULT 'new'",
    ),
    "a partition that is exchanged": (
        PARTITIONED,
        "ALTER TABLE t DETACH PARTITION low; "
        "ALTER TABLE t ATTACH PARTITION other FOR VALUES FROM (0) TO (100)",
    ),
    "a table that takes another's name": (
        "CREATE TABLE t AS SELECT 1 AS id, 1 AS tenant, 'a' AS note, 0 AS amount; "
        "CREATE TABLE u AS SELECT 1 AS id, 1 AS tenant, 'b' AS note, 0 AS amount",
        "DROP TABLE t; ALTER TABLE u RENAME TO t",
    ),
    "a composite type": (
        "CREATE TYPE pair AS (a int); "
        "CREATE TABLE t AS SELECT 1 AS id, 1 AS tenant, ROW(1)::pair AS note, 0 AS amount",
        "ALTER TYPE pair ADD ATTRIBUTE b int",
    ),
    "a view": (
        "CREATE TABLE u AS SELECT 1 AS id, 1 AS tenant, 0 AS amount; "
        "CREATE TABLE notes AS SELECT 'a' AS note; CREATE VIEW t AS SELECT * FROM u, notes",
        "UPDATE notes SET note = 'b'",
    ),
}


@pytest.mark.parametrize(("made", "change"), CHANGES.values(), ids=CHANGES)
def test_a_change_that_writes_no_row_arrives(copy, made, change):
    copy.database.run(made)
    copy.define().catch_up()
    copy.database.run(change)

    assert copy.catch_up() == "1 changed"
    assert copy.rows("note") == copy.database.run("SELECT note::text FROM t")


def test_a_partitioned_table_that_is_frozen_and_rewritten_sends_no_row(copy):
    copy.database.run(PARTITIONED)
    copy.define().catch_up()
    copy.database.run("VACUUM FREEZE low", "VACUUM FULL low")
    assert (copy.catch_up(), copy.read) == ("nothing changed", 0)


def test_children_follow_parents_that_exchange_their_tenants(copy):
    copy.fill(4)
    copy.database.run("CREATE TABLE owners AS SELECT id, tenant FROM t")
    copy.define_child_of_owners(on="id").catch_up()
    copy.database.run("UPDATE owners SET tenant = 3 - tenant")

    assert copy.catch_up() == "4 moved"
    assert copy.rows("id", "_slice") == [(1, 1), (2, 2), (3, 1), (4, 2)]
