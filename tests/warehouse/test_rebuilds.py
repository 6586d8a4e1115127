"""On PostgreSQL, what BI tools rely on survives every rebuild of a table."""

import threading

import psycopg
import pytest

from tests.support.steps import run_now

ATTACHED = """
SELECT indexdef FROM pg_indexes WHERE tablename = 'mart' UNION ALL
SELECT grantee || table_name || column_name FROM information_schema.column_privileges
WHERE grantee LIKE 'pg_%' AND column_name IN ('id', 'total') UNION ALL
SELECT col_description(attrelid, attnum) FROM pg_attribute
WHERE attrelid = 'mart'::regclass AND attname = 'total' ORDER BY 1
"""


@pytest.fixture
def build(define, workspace, postgres_url):
    def run(columns, rows=2000):
        define(
            f"""
            warehouse.url = "{postgres_url}"
            steps.mart.layer = "mart"
            steps.mart.select = "select {columns} from generate_series(1, {rows}) as n"
            jobs.build.targets = ["mart"]
            """
        )
        return run_now(workspace, "build").error

    return run


@pytest.fixture
def tool(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True, prepare_threshold=None) as connection:
        yield connection


def test_views_grants_and_indexes_stay_and_columns_follow_the_query(build, tool):
    build("n as id, 1 as spare, n as total")
    tool.execute(
        """
        CREATE VIEW report AS SELECT id, total FROM mart; ALTER TABLE mart ADD PRIMARY KEY (id);
        CREATE INDEX by_total ON mart (total) WHERE id > 0; COMMENT ON COLUMN mart.total IS 'Net';
        GRANT SELECT ON mart, report TO pg_monitor; GRANT SELECT (total) ON mart TO pg_checkpoint
        """
    )
    before = tool.execute(ATTACHED).fetchall()
    tool.execute("CREATE INDEX by_spare ON mart (spare, total)")

    assert not build("'new' as region, n::bigint as id, n / 2.0 as total")
    assert len(before) == 8 and tool.execute(ATTACHED).fetchall() == before
    assert tool.execute("SELECT * FROM mart WHERE id = 1").fetchall() == [("new", 1, 0.5)]

    assert "the view report cannot follow" in build("n as id")
    assert tool.execute("SELECT count(total) FROM report").fetchone() == (2000,)


def test_a_reader_never_finds_it_empty_or_missing(build, tool):
    build("n as id")
    seen, done = set(), threading.Event()

    def read():
        while not done.wait(0.002):
            try:
                seen.add(tool.execute("SELECT count(id) FROM mart").fetchone()[0])
            except psycopg.Error as error:
                seen.add(str(error))

    reader = threading.Thread(target=read)
    reader.start()
    errors = [build(each) for each in ("n as id", "1 as a, n as id", "n::bigint as id") * 2]
    done.set()
    reader.join()
    assert seen == {2000} and not any(errors)


def column_names(tool):
    return [column.name for column in tool.execute("TABLE mart").description]


def test_a_wide_mart_gains_a_column_near_the_front_again_and_again(build, tool):
    names = [f"c{n}" for n in range(251)]
    for new in range(8):
        names.insert(1, f"new{new}")
        assert not build(", ".join(f"'{name}' as {name}" for name in names), rows=2)
    assert column_names(tool) == names
    assert tool.execute("TABLE mart").fetchall() == [tuple(names)] * 2


def test_policies_defaults_and_triggers_follow_their_columns(build, tool):
    build("n as id, 'north' as region, 5 as total")
    tool.execute(
        """
        ALTER TABLE mart ENABLE ROW LEVEL SECURITY, ALTER total SET DEFAULT 9;
        ALTER TABLE mart ADD CHECK (total > 0);
        CREATE POLICY own ON mart AS RESTRICTIVE FOR SELECT TO pg_monitor USING (region = 'north');
        CREATE TRIGGER quiet BEFORE UPDATE OF total ON mart
        FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()
        """
    )
    attached = """
        SELECT p::text FROM pg_policies AS p UNION ALL
        SELECT pg_get_triggerdef(oid) FROM pg_trigger UNION ALL
        SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 'mart'::regclass
        UNION ALL SELECT column_name || column_default FROM information_schema.columns
        WHERE table_name = 'mart' AND column_default IS NOT NULL
    """
    before = tool.execute(attached).fetchall()

    assert not build("n as id, true as is_new, 'north' as region, 5::bigint as total")
    assert len(before) == 4 and tool.execute(attached).fetchall() == before
    assert column_names(tool) == ["id", "is_new", "region", "total"]
    assert "the policy own cannot follow" in build("n as id, 5 as total")


@pytest.mark.parametrize("action", ["ON DELETE CASCADE", ""])
def test_rows_that_refer_to_a_mart_stay(build, tool, action):
    build("n as id, n as total")
    tool.execute(
        "ALTER TABLE mart ADD PRIMARY KEY (id); "
        f"CREATE TABLE notes (id int REFERENCES mart {action}); INSERT INTO notes VALUES (1), (2)"
    )
    places = "SELECT id, ctid::text FROM mart"
    before = set(tool.execute(places))
    assert not build("n as id, nullif(n, 2) as total")
    assert [id for id, _ in set(tool.execute(places)) - before] == [2]

    assert not build("n::bigint as id, 'a' as region, 'text' as total")
    assert column_names(tool) == ["id", "region", "total"]
    assert not build("0 as first, n::bigint as id, 'b' as region, 'text' as total")
    assert tool.execute("SELECT * FROM notes JOIN mart USING (id) ORDER BY id").fetchall() == [
        (id, "b", "text", 0) for id in (1, 2)
    ]


def test_a_mart_that_refers_to_itself_may_lose_a_parent_and_gain_another(build, tool):
    build("n as id, 1 as boss", rows=3)
    tool.execute("ALTER TABLE mart ADD PRIMARY KEY (id), ADD FOREIGN KEY (boss) REFERENCES mart")
    assert not build("n + 1 as id, 4 as boss", rows=3)
    assert sorted(tool.execute("TABLE mart")) == [(2, 4), (3, 4), (4, 4)]


def test_a_row_of_a_mart_that_did_not_change_is_not_written(build, tool):
    build("n % 1000 as n, '{}'::json as extra")
    places = "SELECT ctid::text, n FROM mart"
    before = set(tool.execute(places))
    assert not build("case n when 7 then -1 else n % 1000 end as n, '{}'::json as extra")
    after = set(tool.execute(places))
    assert [[n for _, n in rows] for rows in (before - after, after - before)] == [[7], [-1]]
