"""A dataset, a delivery or a mirror goes in one step, with what exists only to serve it."""

import pytest

from core.errors import InputError, UnconfirmedError
from core.services import removal

SHOP = """
[sites]
Oslo = { zone = "Europe/Oslo", jobs = ["shop"] }

[connections]
shop = { url = "sqlite:///shop.db", mirror = { exclude = ["password"] } }

[datasets]
orders = { connection = "shop", table = "orders", key = ["id"], slice_column = "tenant" }
lines = { connection = "shop", table = "lines", parent = { dataset = "orders", on = ["id"] } }
plans = { connection = "shop", table = "plans" }
notes = { connection = "shop", table = "notes" }

[steps]
orders = { layer = "ods", extract = "orders" }
lines = { layer = "ods", extract = "lines" }
plans = { layer = "ods", extract = "plans" }
send = { layer = "ods", extract = ["orders", "notes"], format = "csv" }

[jobs]
shop = { targets = ["orders", "lin*", "plans"] }
send = { targets = ["send"] }
"""


@pytest.fixture(autouse=True)
def shop(define):
    define(SHOP)


def remove(admin, section, name, **options):
    entry = admin.workspace.definitions().entries()[section, name]
    return removal.remove(admin, {(section, name): entry}, **options)


def test_a_dataset_takes_its_children_and_steps_with_it_once_that_is_confirmed(admin):
    before = admin.workspace.definitions().entries()
    effects = remove(admin, "datasets", "orders", dry_run=True)
    assert effects == [
        "The dataset lines takes its slice from orders, so it is removed too.",
        "The delivery send carries on without orders.",
        "These tables are no longer loaded, and stay in the warehouse as they are: "
        "orders and lines.",
        "The job shop carries on without lines and orders.",
        "The mirror of shop skips orders and lines from now on.",
    ]
    with pytest.raises(UnconfirmedError):
        remove(admin, "datasets", "orders", confirmed=effects[1:])
    assert admin.workspace.definitions().entries() == before

    remove(admin, "datasets", "orders", confirmed=effects)
    known = admin.workspace.definitions()
    assert (set(known.datasets), set(known.steps)) == ({"plans", "notes"}, {"plans", "send"})
    assert (known.jobs["shop"].targets, known.steps["send"].extract) == (("plans",), ("notes",))
    options = known.connections["shop"].mirror
    assert (options.skip, options.exclude) == (("orders", "lines"), ("password",))


def test_a_mirror_goes_with_its_job_and_options_and_leaves_the_rest(admin):
    effects = removal.remove_mirror(admin, "shop", dry_run=True)
    assert "The job shop has no step left, so it is removed." in effects
    removal.remove_mirror(admin, "shop", confirmed=effects)
    known = admin.workspace.definitions()
    assert [list(each) for each in (known.datasets, known.steps, known.jobs)] == [
        ["notes"],
        ["send"],
        ["send"],
    ]
    assert known.connections["shop"].mirror is None
    assert known.sites["Oslo"].jobs is None


def test_a_delivery_leaves_a_job_that_has_other_work(admin, define):
    define('jobs.both.targets = ["plans", "send"]')
    remove(admin, "steps", "send")
    jobs = admin.workspace.definitions().jobs
    assert "send" not in jobs and jobs["both"].targets == ("plans",)


def test_a_table_that_a_query_reads_is_not_abandoned(admin, define):
    define('steps.total = { layer = "mart", select = "select count(*) from Plans" }')
    with pytest.raises(InputError, match="The step total is built from plans"):
        removal.remove_mirror(admin, "shop")
    assert "plans" in admin.workspace.definitions().steps


def test_a_connection_takes_its_datasets_with_it(admin):
    effects = remove(admin, "connections", "shop", dry_run=True)
    assert effects[0] == "These datasets are removed: orders, lines, plans and notes."
    remove(admin, "connections", "shop", confirmed=effects)
    known = admin.workspace.definitions()
    assert not (known.connections or known.datasets or known.steps or known.jobs)


def test_a_job_names_the_steps_and_sites_that_it_leaves(admin, define):
    define("jobs.plans.targets = ['plans']")
    assert remove(admin, "jobs", "shop") == [
        "No other job runs these steps, so they stop: lines and orders.",
        "Oslo stops waiting for shop, and waits for every job that follows the plan.",
    ]
    known = admin.workspace.definitions()
    assert set(known.jobs) == {"send", "plans"} and len(known.steps) == 4


def test_slices_and_channels_let_go_of_a_site(admin, define):
    define(
        "sites.Rome.zone = 'Europe/Rome'\n"
        "alerts.oslo = { url = 'env:OSLO', sites = ['Oslo'] }\n"
        "alerts.both = { url = 'env:BOTH', sites = ['Oslo', 'Rome'] }\n"
        "slices.7.sites = ['Oslo', 'Rome']\n"
        "steps.send = { layer = 'ods', extract = 'orders', format = 'csv' }"
    )
    assert remove(admin, "sites", "Oslo") == [
        "Slice 7 no longer belongs to Oslo.",
        "The alert channel oslo has no site left, so it is removed.",
        "The alert channel both carries on without Oslo.",
    ]
    known = admin.workspace.definitions()
    assert list(known.alerts) == ["both"]
    assert known.alerts["both"].sites == known.slices["7"].sites == ("Rome",)
