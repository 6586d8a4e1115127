"""What a dataset may say of its parent and its hidden columns, and what changing that affects."""

import pytest

from core.errors import InputError
from core.model.sources import Dataset
from core.model.validation import validated
from core.services import definitions
from core.store import ledger
from core.timing.windows import BEGINNING, Window

SHOP = """
connections = { shop.url = "sqlite:///shop.db", other.url = "sqlite:///other.db" }
slices.7 = {}
steps.ods_customers = { layer = "ods", extract = "customers" }
steps.delivery = { layer = "ods", extract = ["lines"], format = "csv" }

[datasets]
customers = { connection = "shop", table = "customers", key = "id", slice_column = "tenant" }
plans = { connection = "shop", table = "plans", key = "id" }
lines = { connection = "shop", table = "lines", parent = { dataset = "orders", on = "order_id" } }

[datasets.orders]
connection = "shop"
table = "orders"
key = "id"
parent = { dataset = "customers", on = ["customer_id"] }
"""


@pytest.fixture
def edit(admin, define, clock):
    """Changes keys of a dataset that has been extracted, and returns the changes."""
    opened = define(SHOP).datasets
    with admin.workspace.store.write() as session:
        for name in ("customers", "orders", "lines"):
            ledger.record(session, name, "step delivery", {"7": Window(BEGINNING, clock())})
    return lambda name, **keys: definitions.edit(admin, ("datasets", name), opened[name], keys)


@pytest.mark.parametrize(
    "keys, said",
    [
        ({"exclude": ["id"]}, "'id' is the dataset's key, so it cannot be left out"),
        ({"columns": ["id", "tenant"]}, "'at' is the dataset's cursor, so it cannot be left out"),
        ({"columns": []}, "with at least one"),
        ({"columns": ["id", "at", "tenant"], "exclude": ["x"]}, "Give either `columns`"),
        ({"columns": ["id", "at", "tenant"], "mask": {"x": "hash"}}, "'x' is masked, but is not"),
        ({"mask": {"id": "blank"}}, "mask it with hash"),
        ({"mask": {"at": "hash"}}, "cursor, so it cannot be masked"),
        ({"mask": {"tenant": "hash"}}, "slice column, so it cannot be masked"),
        ({"mask": {"x": "stars"}}, "mask.x: It must be 'hash' or 'blank'"),
        ({"parent": {"dataset": "p", "on": "p_id"}}, "either a slice_column or a parent"),
        ({"slice_column": None, "parent": {"dataset": "p", "on": []}}, "on: It cannot be empty"),
        (
            {"slice_column": None, "parent": {"dataset": "p", "om": "a"}},
            "parent.om: There is no such key",
        ),
        ({"slice_column": None, "parent": {"dataset": "p", "on": "a"}, "exclude": "a"}, "link to"),
    ],
)
def test_a_column_that_the_dataset_relies_on_is_not_hidden(keys, said):
    sound = {"connection": "c", "table": "t", "key": "id", "cursor": "at", "slice_column": "tenant"}
    with pytest.raises(InputError, match=said):
        validated(Dataset, sound | keys)


def test_a_parent_must_lead_to_a_slice(admin, edit):
    def under(dataset, *on):
        return {"parent": {"dataset": dataset, "on": on}, "slice_column": None}

    for name, keys, said in [
        ("orders", under("custmers", "a"), "orders.parent.dataset: .*'customers'"),
        ("orders", under("plans", "a"), "'plans' is not sliced"),
        ("orders", under("customers", "a", "b"), r"has the key \(id\), and `on` needs"),
        ("orders", under("orders", "a"), "orders -> orders"),
        ("customers", under("orders", "a"), "customers -> orders -> customers"),
        ("orders", {"key": None}, "lines.parent: 'orders' has no key"),
        ("customers", {"slice_column": None}, "orders.parent: 'customers' is not sliced"),
        ("customers", {"connection": "other"}, "on another connection"),
    ]:
        with pytest.raises(InputError, match=said):
            edit(name, **keys)
    with pytest.raises(InputError, match="named by dataset lines"):
        definitions.remove(admin, {("datasets", "orders"): known(admin)["orders"]})


def test_a_child_is_sliced_and_is_exported_as_it_was_written(admin, define, edit):
    before, exported = known(admin), definitions.export(admin)
    assert before["lines"].slice_column == "_slice" and exported.count("slice_column") == 1
    assert define(exported).datasets == before

    (change,) = edit("plans", parent={"dataset": "orders", "on": ["order_id"]})
    assert list(change.after) == ["parent"]


@pytest.mark.parametrize(
    "keys, reset",
    [
        ({"slice_column": "owner"}, ["customers", "lines", "orders"]),
        ({"types": {"tenant": "text"}}, ["customers", "lines", "orders"]),
        ({"cursor": "at"}, ["customers"]),
        ({"mask": {"email": "hash"}}, ["customers"]),
        ({"lookback": "1h"}, []),
    ],
)
def test_a_parent_that_is_redefined_resets_its_descendants(admin, edit, keys, reset):
    (change,) = edit("customers", **keys)

    with admin.workspace.store.read() as session:
        left = [name for name in known(admin) if ledger.destinations(session, name)]
    assert {"customers", "lines", "orders"} - set(left) == set(reset)
    assert sorted(each.split()[4] for each in change.effects if "is reset" in each) == reset


def test_hiding_a_column_says_what_is_erased_and_what_gives_it_away(edit):
    (change,) = edit("customers", exclude=["password"], mask={"id": "hash"})

    assert change.effects[:2] == [
        "customers masks its key, but customer_id of orders has the same values in clear, and the "
        "two will not join. Mask that column too.",
        "customers no longer gives the values of password and id. The next load erases them from "
        "ods_customers, for good. Packages that exist and backups keep them, as do other tables "
        "until rebuilt.",
    ]


def test_hiding_a_column_says_nothing_of_a_history_that_was_never_built(edit, define):
    keys = 'layer = "dimension", key = ["id"], history = true'
    define(f'steps.people = {{ {keys}, select = "from ods_customers" }}')
    (change,) = edit("customers", exclude=["password"])
    assert change.effects and not any("people" in each for each in change.effects)


def known(admin):
    return admin.workspace.definitions().datasets
