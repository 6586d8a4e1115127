"""What a mirror makes of a database's catalogue."""

import re

import pytest

from core.errors import InputError
from core.importers.mirror import names, sensitive
from core.services import warehouse
from core.sources.survey.model import Kind, SourceTable
from core.sources.survey.suggestions import likely_cursor
from tests.support.databases import only

THREE = only("sqlite", "postgresql", "mysql")


@THREE
def test_keys_and_likely_cursors_are_taken_and_every_change_arrives(
    database, datasets, mirror, admin
):
    time = database.naive_type
    database.run(
        f"CREATE TABLE named (id int PRIMARY KEY, v int, updated_at {time})",
        f"CREATE TABLE users (id int PRIMARY KEY, v int, password_changed_at {time})",
        "CREATE TABLE notes (id int PRIMARY KEY, v int, updated_at varchar(30))",
        f"CREATE TABLE keyless (id int UNIQUE, v int, changed {time})",
        f"CREATE TABLE pair (id int NOT NULL, v int NOT NULL, changed {time}, UNIQUE (v, id))",
        "CREATE VIEW shown AS SELECT id FROM named",
    )
    found = {name: (each.key, each.cursor) for name, each in datasets(database.url).items()}
    assert found == {
        "named": (("id",), "updated_at"),
        "users": (("id",), None),
        "notes": (("id",), None),
        "keyless": ((), None),
        "pair": (("v", "id"), "changed"),
    }
    assert datasets(database.url, cursors=["password_*"])["users"].cursor == "password_changed_at"
    assert datasets(database.url, exclude=["updated_at"])["named"].cursor is None

    rows = "(1, 1, '2020-01-01 00:00:00'), (2, 1, '2021-01-01 00:00:00'), (3, 1, NULL)"
    database.run(*(f"INSERT INTO {table} VALUES {rows}" for table in found))
    assert mirror(database.url, "db") == dict.fromkeys(found, 3)
    database.run(*(f"UPDATE {table} SET v = 7 WHERE id = 1" for table in found))
    database.run(*(f"DELETE FROM {table} WHERE id = 3" for table in found))
    assert mirror("db", views=True) == dict.fromkeys([*found, "shown"], 2)
    sums = " UNION ALL ".join(f"SELECT sum(v) FROM {table}" for table in found)
    assert [int(each) for (each,) in warehouse.query(admin, sums).rows] == [8] * 5


@pytest.mark.parametrize(
    ("is_likely", "columns"),
    [
        (True, "updated_at ModifiedDate last_update LastEditedWhen SystemModstamp order_modified"),
        (False, "created_at password_changed_at status_updated_at exchanged_at ordered_at"),
    ],
)
def test_a_cursor_is_named_for_a_change_to_the_whole_row(is_likely, columns):
    for column in columns.split():
        table = SourceTable("sales.orders", kinds={column: Kind.INSTANT})
        assert likely_cursor(table) == (column if is_likely else None)


@only("mysql")
def test_mysqls_broken_view_and_sequence_are_not_tables(database, datasets):
    database.run(
        "CREATE TABLE a (id int PRIMARY KEY, modified timestamp) WITH SYSTEM VERSIONING",
        "CREATE SEQUENCE numbers",
        "CREATE TABLE gone (id int)",
        "CREATE VIEW broken AS SELECT * FROM gone",
        "DROP TABLE gone",
    )
    found = datasets(database.url, zone=None)
    assert {name: (each.key, each.cursor) for name, each in found.items()} == {
        "a": (("id",), "modified")
    }


@only("postgresql")
def test_foreign_keys_on_its_partitions_lead_a_table_to_its_tenant(database, datasets):
    database.run(
        "CREATE TABLE customers (id int PRIMARY KEY, store int NOT NULL)",
        "CREATE TABLE payments (id int, customer int NOT NULL) PARTITION BY RANGE (id)",
        "CREATE TABLE early PARTITION OF payments FOR VALUES FROM (0) TO (9)",
        "CREATE TABLE late PARTITION OF payments DEFAULT",
        "ALTER TABLE early ADD FOREIGN KEY (customer) REFERENCES customers",
    )
    parent = datasets(database.url, slice_column="store")["payments"].parent
    assert (parent.dataset, parent.on) == ("customers", ("customer",))


@only("postgresql")
def test_a_hypertable_keeps_its_key(database, datasets, mirror):
    """TimescaleDB is not installed. These are the tables that it would make."""
    database.run(
        "CREATE SCHEMA _timescaledb_internal; CREATE SCHEMA _timescaledb_catalog",
        "CREATE TABLE _timescaledb_catalog.hypertable (id int)",
        "CREATE TABLE readings (id int, at timestamptz, PRIMARY KEY (id, at))",
        "CREATE TABLE _timescaledb_internal._hyper_1_1_chunk () INHERITS (readings)",
        "INSERT INTO _timescaledb_internal._hyper_1_1_chunk VALUES (1, now())",
    )
    assert datasets(database.url)["readings"].key == ("id", "at")
    assert mirror(database.url) == {"readings": 1}


@only("postgresql")
def test_a_not_null_that_was_never_validated_makes_no_key(database, datasets, mirror):
    """The catalogue is edited to read as PostgreSQL 18's does after NOT NULL ... NOT VALID."""
    database.run(
        "CREATE TABLE t (code int UNIQUE); INSERT INTO t VALUES (1), (NULL)",
        "ALTER TABLE t ADD CONSTRAINT given CHECK (code IS NOT NULL) NOT VALID",
        "UPDATE pg_constraint SET contype = 'n' WHERE conname = 'given'",
        "UPDATE pg_class SET relchecks = 0 WHERE oid = 't'::regclass",
        "UPDATE pg_attribute SET attnotnull = true WHERE attrelid = 't'::regclass",
    )
    assert datasets(database.url)["t"].key == ()
    assert mirror(database.url) == {"t": 2}


@only("postgresql")
def test_no_row_comes_twice_from_partitions_and_children(database, mirror, datasets, admin):
    database.run(
        "CREATE SCHEMA old",
        "CREATE TABLE events (id int PRIMARY KEY) PARTITION BY RANGE (id)",
        "CREATE TABLE low PARTITION OF events FOR VALUES FROM (0) TO (3) PARTITION BY LIST (id)",
        "CREATE TABLE old.lowest PARTITION OF low DEFAULT",
        "CREATE TABLE high PARTITION OF events DEFAULT",
        "INSERT INTO events SELECT generate_series(1, 5)",
        "CREATE TABLE payments (id int PRIMARY KEY)",
        "CREATE TABLE payments_2024 () INHERITS (payments)",
        "INSERT INTO payments VALUES (1); INSERT INTO payments_2024 VALUES (1), (2)",
        "CREATE TABLE cities (id int PRIMARY KEY)",
        "CREATE TABLE capitals (state text) INHERITS (cities)",
        "INSERT INTO cities VALUES (1); INSERT INTO capitals VALUES (1, 'a'), (2, 'b')",
    )
    assert set(datasets(database.url, skip=["events"])) == {"payments", "cities", "capitals"}
    assert set(datasets(database.url, tables=["*"], skip=["events", "c*"])) == {"payments"}
    assert set(datasets(database.url, tables=["high"])) == {"high"}
    rows = {"events": 5, "payments": 3, "cities": 1, "capitals": 2}
    assert mirror(database.url, "db") == rows
    assert datasets("db", tables=["*"]).keys() == rows.keys()
    assert admin.workspace.definitions().datasets.keys() == rows.keys()


@only("postgresql")
def test_awkward_and_clashing_names(database, mirror, define, new_postgres_database):
    steps = {
        "orders": "shop_orders",  # another connection's
        "mine": "shop_mine",  # somebody's own table in the warehouse
        '"Order Items"': "Order_Items",
        '"Größe"': "Grosse",
        '"2024 %s\'; --"': "t_2024_s",
        '"select"': "select",
        '"SELECT"': "SELECT_2",
        "sales_people": "sales_people",
        '"sales.people"': "sales_people_2",
        "sales.people": "sales_people_3",
    }
    target = type(database)("postgresql", new_postgres_database())
    target.run("CREATE TABLE mine AS SELECT 'kept' AS v")
    define(f"""
        warehouse.url = "{target.url}"
        connections.crm.url = "env:CRM"
        datasets.orders = {{ connection = "crm", table = "orders" }}""")
    database.run(
        "CREATE SCHEMA sales",
        *(f"CREATE TABLE {t} AS SELECT generate_series(1, {n}) AS id" for n, t in enumerate(steps)),
    )
    assert mirror(database.url, "shop") == {step: n for n, step in enumerate(steps.values())}
    assert target.run("TABLE mine") == [("kept",)]
    with pytest.raises(InputError, match="That database is the warehouse"):
        mirror(target.url)


def test_every_name_is_one_that_a_step_and_a_dataset_may_have(define):
    tables = ["顧客", "注文", "x" * 63, "x" * 70, "nul", "_bynine_x", "%", "_", "a-b", "a b", "A_b"]
    given = names.free_names(tables, "c", lambda name: False)
    text = "".join(
        f'datasets.{name} = {{ connection = "c", table = "t" }}\n'
        f'steps.{name} = {{ layer = "ods", extract = "{name}" }}\n'
        for name in given.values()
    )
    assert len(define(f'connections.c.url = "env:C"\n{text}').steps) == len(tables)
    assert given["A_b"] == "A_b"


@THREE
def test_foreign_keys_lead_children_to_their_tenant(database, datasets):
    def table(name, *columns, **links):
        keys = [f"FOREIGN KEY ({own}) REFERENCES {other} (id)" for own, other in links.items()]
        return f"CREATE TABLE {name} ({', '.join(['id int PRIMARY KEY', *columns, *keys])})"

    database.run(
        table("tenants"),
        table("users", "tenant_id int", tenant_id="tenants"),
        table("products", "created_by int", created_by="users"),
        table("orders", "user_id int", user_id="users"),
        table(
            "items",
            *("agent int", "product_id int NOT NULL", "order_id int NOT NULL", "part_of int"),
            agent="users",
            product_id="products",
            order_id="orders",
            part_of="items",
        ),
        "CREATE TABLE boxes (a int, b int, tenant_id int, PRIMARY KEY (a, b))",
        "CREATE TABLE labels (y int, x int, FOREIGN KEY (x, y) REFERENCES boxes (a, b))",
    )
    found = datasets(database.url, slice_column="tenant_id")
    assert {
        name: (each.parent.dataset, *each.parent.on) if each.parent else each.slice_column
        for name, each in found.items()
    } == {
        "tenants": "id",
        "users": "tenant_id",
        "products": None,
        "orders": ("users", "user_id"),
        "items": ("orders", "order_id"),
        "boxes": "tenant_id",
        "labels": ("boxes", "x", "y"),
    }


def test_a_child_does_not_follow_a_table_whose_rows_may_be_nobody_s(database, datasets):
    database.run(
        "CREATE TABLE customers (id int PRIMARY KEY, tenant_id int NOT NULL)",
        "CREATE TABLE products (id int PRIMARY KEY, tenant_id int)",
        "CREATE TABLE orders (id int PRIMARY KEY, customer_id int NOT NULL, "
        "FOREIGN KEY (customer_id) REFERENCES customers (id))",
        "CREATE TABLE items (product_id int NOT NULL, order_id int NOT NULL, "
        "FOREIGN KEY (product_id) REFERENCES products (id), "
        "FOREIGN KEY (order_id) REFERENCES orders (id))",
    )
    assert datasets(database.url, slice_column="tenant_id")["items"].parent.dataset == "orders"


@pytest.mark.parametrize(
    ("kind", "columns"),
    [
        ("secret", "password PasswordHash encrypted_password api_key APIKey reset_token"),
        ("personal", "email EmailAddress phone_number date_of_birth lastName national_id ip"),
        (None, "passenger shipping description is_mobile email_verified address_id token_count"),
    ],
)
def test_sensitive_columns_are_known_by_whole_words(kind, columns):
    assert {sensitive.kind_of(each) for each in columns.split()} == {kind}


@only("postgresql", "mysql")
def test_a_user_who_may_read_some_columns_gets_those(database, mirror, admin):
    user = f"u{database.url[-12:]}"
    sign_in = "PASSWORD" if database.kind == "postgresql" else "IDENTIFIED BY"
    database.run(
        "CREATE TABLE t (id int PRIMARY KEY, name text, email text, salary int)",
        "INSERT INTO t VALUES (1, 'a', 'b', 2)",
        f"CREATE USER {user} {sign_in} 'pw'",
        f"GRANT SELECT (id, name, email) ON t TO {user}",
    )
    assert mirror(re.sub(r"\w+@", f"{user}:pw@", database.url), "db") == {"t": 1}
    assert admin.workspace.definitions().datasets["t"].key == ("id",)
    mirror("db", exclude=["t.email"])
    assert warehouse.query(admin, "FROM t").rows == [(1, "a")]
