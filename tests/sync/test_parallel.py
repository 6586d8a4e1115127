"""One table that the source keeps waiting holds up no other."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.processes import wait_for
from tests.sync.pairs import over


@over("postgresql", kind="table")
def test_a_table_loads_while_another_waits_for_a_lock(new_copy, kind, database, define):
    locked, free = new_copy(kind), new_copy(kind, "other")
    locked.fill(1)
    locked.define()
    database.run("CREATE TABLE u AS SELECT 1 AS id")
    define(
        'datasets.u = { connection = "c", table = "u", key = "id" }\n'
        'steps.other = { layer = "ods", extract = "u" }'
    )
    with ThreadPoolExecutor() as pool, database.connect() as holder, holder.transaction():
        holder.execute("LOCK t")
        waiting = pool.submit(locked.catch_up)
        wait_for(lambda: database.run("SELECT 1 FROM pg_locks WHERE NOT granted"))
        assert pool.submit(free.catch_up).result(60) == "read in full"
    assert waiting.result() == "read in full"
