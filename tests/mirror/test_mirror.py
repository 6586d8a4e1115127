"""The command, and running it again."""

import shutil
import tomllib

import pytest
from sqlalchemy import make_url

from core.errors import InputError, StaleError
from core.services import definitions, freshness, jobs, warehouse
from core.services import mirror as service
from tests.support.databases import only

PASSWORD = "hunter2-hunter2"


@only("postgresql")
def test_from_nothing_to_a_warehouse_past_a_table_that_fails(database, bynine, tmp_path):
    user = make_url(database.url).database
    database.run(
        "CREATE TABLE users (id int PRIMARY KEY, email text, password text, updated_at timestamp)",
        "INSERT INTO users VALUES (1, 'a@example.com', 'x', now()), (2, NULL, 'y', now())",
        "CREATE TABLE locked (id int)",
        f"CREATE USER {user}; GRANT SELECT ON users TO {user}",
    )
    url = database.url.replace("postgres@", f"{user}:{PASSWORD}@")
    printed = bynine("mirror", url, "--name", "shop", "--zone", "UTC", "--print", "--json")
    assert tomllib.loads(printed["toml"])["jobs"] == {
        "shop": {"targets": ["locked", "users"], "trigger": "plan"}
    }
    assert not (tmp_path / "home").exists()

    said = bynine("mirror", url, "--name", "shop", "--zone", "UTC", status=1)
    assert "locked failed" in said and "permission denied" in said
    assert "bynine mirror shop --skip locked" in said
    for found in ("secrets: users.password", "data: users.email"):
        assert found in said
    assert PASSWORD not in f"{printed}{said}"

    result = bynine("mirror", url, "--skip", "locked", "--json")
    assert (result["run"], result["status"], result["job"]) == (2, "succeeded", "shop")
    assert [[t[k] for k in ("table", "key", "cursor", "rows")] for t in result["tables"]] == [
        ["users", ["id"], "updated_at", 2]
    ]


@only("postgresql")
def test_row_level_security_is_pointed_out_and_taken_only_on_request(database, bynine):
    user = make_url(database.url).database
    database.fill(30)
    database.run(
        f"CREATE USER {user}; GRANT SELECT ON t TO {user}",
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (id <= 10)",
    )
    url = database.url.replace("postgres@", f"{user}@")
    assert "bynine mirror shop --filtered" in bynine("mirror", url, "--name", "shop", status=1)
    assert bynine("mirror", "shop", "--filtered", "--json")["tables"][0]["rows"] == 10


@only("sqlite")
def test_again_adds_what_is_new_and_keeps_every_choice(database, mirror, admin, define):
    def create(*names):
        database.run(*(f"CREATE TABLE {each} (id integer PRIMARY KEY, v)" for each in names))

    create("a", "b", "private", "tmp_1")
    assert mirror(database.url, "db", skip=["private", "tmp_*"]).keys() == {"a", "b"}
    assert jobs.next_starts(admin, "db", 1)[0].at.isoformat() == "2025-03-13T02:00:00+00:00"
    edited = define("""
        datasets.a = { connection = "db", table = "A", key = ["v"], lookback = "1h" }
        steps.a = { layer = "ods", extract = "a", retries = 2 }
        jobs.db = { targets = ["a"], trigger = { every = "1h" } }""")
    create("c", "tmp_2")
    assert service.standing(admin, service.look(admin, "db")).appeared == ["c"]
    assert mirror(database.url).keys() == {"a", "c"}
    now = admin.workspace.definitions()
    assert (now.datasets["a"], now.steps["a"]) == (edited.datasets["a"], edited.steps["a"])
    assert now.jobs["db"].trigger == edited.jobs["db"].trigger
    assert list(now.connections) == ["db"]

    database.run("DROP TABLE c")
    assert mirror("db", tables=["b", "private"], skip=["c"]).keys() == {"a", "b", "private"}


@only("sqlite")
def test_sites_with_no_plan_get_the_best_and_are_fresh(database, mirror, define, admin):
    define('sites = { Tokyo.zone = "Asia/Tokyo", Lima.zone = "America/Lima" }')
    database.fill(3)
    mirror(database.url)
    assert not admin.workspace.definitions().needs_plan
    assert {each.status for each in freshness.sites(admin)} == {"ready"}


@only("postgresql")
def test_bad_input_is_named_and_changes_nothing(database, propose, admin):
    database.run("CREATE TABLE users (id int, password text, seen timestamp)")
    for options, message in [
        ({"zone": None}, "users.seen holds times with no zone.*Asia/Kathmandu"),
        ({"zone": "Mars"}, "Mars"),
        ({"tables": ["user"]}, "No table matches 'user'. Did you mean 'users'"),
        ({"skip": ["user"]}, "no table 'user' to skip"),
        ({"skip": ["*"]}, "no table to mirror"),
        ({"exclude": ["pasword"]}, "Did you mean 'password'"),
        ({"slice_column": "tenant"}, "No table has a column 'tenant'"),
        ({"warehouse": database.url}, "That database is the warehouse"),
    ]:
        with pytest.raises(InputError, match=message):
            propose(database.url, **options)
    with pytest.raises(InputError, match="Give a URL") as refused:
        propose(f"host=127.0.0.1 password={PASSWORD}")
    assert PASSWORD not in str(refused.value)
    assert admin.workspace.definitions().entries() == {}


@only("sqlite")
def test_a_review_that_has_been_overtaken_is_refused(database, mirror, propose, admin):
    database.fill(1)
    mirror(database.url, "db")
    database.run("CREATE TABLE u (id int)")
    reviewed = propose("db")
    jobs.set_trigger(admin, "db", "manual")
    with pytest.raises(StaleError):
        service.load(admin, reviewed)
    assert "u" not in definitions.current(admin).datasets


def test_an_excluded_column_stays_out_when_a_table_gains_it(database, mirror, admin):
    database.run(
        "CREATE TABLE users (id int PRIMARY KEY, password text, api_token text, pin int)",
        "CREATE TABLE admins (id int PRIMARY KEY)",
        "INSERT INTO users VALUES (1, 'a', 'b', 1)",
        "INSERT INTO admins VALUES (1)",
    )
    mirror(database.url, "db", exclude=["password", "*token*", "users.pin"])
    gained = ("Password text", "reset_token text", "pin int", "password_age int")
    database.run(*(f"ALTER TABLE admins ADD {each}" for each in gained))
    database.run("ALTER TABLE users ADD reset_token text")
    mirror("db")
    assert warehouse.query(admin, "FROM users").names == ["id"]
    assert warehouse.query(admin, "FROM admins").names == ["id", "pin", "password_age"]


@only("sqlite")
def test_the_options_travel_with_the_workspace_file(database, bynine, tmp_path):
    def create(*names):
        database.run(*(f"CREATE TABLE {n} (id integer PRIMARY KEY, password)" for n in names))

    create("users", "private", "unasked", "tmp_1")
    told = ["--tables", "users", "--skip", "private", "--skip", "tmp_*", "--exclude", "password"]
    bynine("mirror", database.url, "--name", "shop", *told)
    exported = bynine("export")
    assert tomllib.loads(exported)["connections"]["shop"]["mirror"] == {
        "skip": ["private", "tmp_*", "unasked"],
        "exclude": ["password"],
    }

    shutil.rmtree(tmp_path / "home")
    (tmp_path / "workspace.toml").write_text(exported, "utf-8")
    bynine("apply", "workspace.toml")
    create("staff", "tmp_2")
    assert [each["table"] for each in bynine("mirror", "shop", "--json")["tables"]] == [
        "staff",
        "users",
    ]
    assert "password" not in bynine("sql", "FROM staff")


@only("sqlite")
def test_the_options_can_be_written_and_edited_by_hand(database, mirror, define, admin, tmp_path):
    def options(keys):
        file = tmp_path / "options.toml"
        file.write_text(f"connections.db = {{ url = '{database.url}', {keys} }}", "utf-8")
        return " ".join(said for each in definitions.apply(admin, file) for said in each.effects)

    database.run(*(f"CREATE TABLE {n} (id integer PRIMARY KEY, pin, note)" for n in "abc"))
    options('mirror = { exclude = "pim" }')
    with pytest.raises(InputError, match="Did you mean 'pin'"):
        mirror("db")
    options('mirror = { exclude = "pin", skip = ["b", "c"] }')
    assert mirror("db").keys() == {"a"}

    assert "For those that it has already" in options(
        'mirror = { exclude = ["pin", "note"], skip = "c" }'
    )
    assert mirror("db").keys() == {"a", "b"}
    assert warehouse.query(admin, "FROM b").names == ["id"]
    assert mirror("db", tables=["c"]).keys() == {"a", "b", "c"}
    assert definitions.current(admin).connections["db"].mirror.skip == ()

    database.run("CREATE TABLE d (id integer PRIMARY KEY, pin, note)")
    assert options('zone = "UTC"') == ""  # a file that was written before the mirror
    assert "d" in mirror("db") and warehouse.query(admin, "FROM d").names == ["id"]
    assert "will copy pin and note" in options("mirror = {}")
    assert definitions.current(admin).connections["db"].mirror is None


@only("postgresql")
def test_a_partition_cannot_be_skipped_while_its_table_is_copied(database, mirror, propose, define):
    database.run(
        "CREATE TABLE events (id int PRIMARY KEY) PARTITION BY RANGE (id)",
        "CREATE TABLE low PARTITION OF events FOR VALUES FROM (0) TO (3) PARTITION BY LIST (id)",
        "CREATE TABLE lowest PARTITION OF low DEFAULT",
        "CREATE TABLE high PARTITION OF events DEFAULT",
        "INSERT INTO events SELECT generate_series(1, 5)",
    )
    for skip in ("high", "lowest", "hi*"):
        with pytest.raises(InputError, match=r"copied as part of events\. Skip events"):
            propose(database.url, "db", skip=[skip])
    define(f'connections.db = {{ url = "{database.url}", mirror.skip = "high" }}')
    with pytest.raises(InputError, match="high cannot be skipped"):
        propose("db")
    assert mirror("db", skip=["events"], tables=["low"]) == {"low": 2}
    assert mirror("db") == {"low": 2}
