"""What admins are told about deliveries, and what is cleared away after them."""

import os
import shutil
from types import SimpleNamespace

import pytest

from core.errors import InputError
from core.maintenance import package_retention
from core.model.steps import ExtractStep
from core.monitoring.alerts import evaluate, send
from core.services import definitions, doctor, jobs, ledger, packages, problems
from core.store import definitions as stored
from core.store import key_values
from core.timing.windows import BEGINNING
from tests.support.packages import manifest_of
from tests.support.receivers import hook  # noqa: F401
from tests.support.steps import run_now
from tests.support.tenants import DEFINITIONS, extract

pytestmark = pytest.mark.usefixtures("helpdesk")
DELIVERY = """
steps.delivery = { layer = "ods", extract = "tickets", format = "csv", to = "out" }
jobs.deliver.targets = ["delivery"]
"""


def finding(admin, check):
    return next(each for each in doctor.examine(admin) if each.check == check)


def test_a_delivery_that_is_behind_is_told_once_and_so_is_its_end(
    workspace,
    admin,
    define,
    clock,
    tmp_path,
    hook,  # noqa: F811
):
    def told(**later):
        clock.advance(**later)
        run = run_now(workspace, "deliver")
        before = len(hook.messages)
        evaluate.look(workspace)
        clock.advance(minutes=1)
        send.send_due(workspace)
        return len(run.warnings), [each["title"] for each in hook.messages[before:]]

    define(f'{DELIVERY}alerts.team = {{ url = "{hook.url}/team", admins = true }}')
    (tmp_path / "out").mkdir()
    (tmp_path / "out/7").touch()
    assert told(minutes=0) == (1, [])
    assert told(minutes=30) == (1, ["bynine: delivery to slice 7 is behind"])
    assert told(hours=3) == (1, [])
    assert [each.title for each in problems.listing(admin)] == ["The delivery to slice 7 is behind"]
    assert [each.health for each in jobs.statuses(admin, "deliver")] == ["waiting"]
    unsent = {
        each.slice: each.unsent for each in ledger.by_slice(admin, "tickets", "step delivery")
    }
    assert unsent == {"7": (3, BEGINNING), "8": None}
    assert "waiting for slice 7" in finding(admin, "deliveries").detail

    (tmp_path / "out/7").unlink()
    assert told(minutes=1) == (0, ["bynine: delivery to slice 7 has caught up"])


def test_doctor_forecasts_the_disk(admin, define, monkeypatch):
    extract(admin)
    daily = sum(each.size + 12 * 2**10 for each in packages.newest(admin))
    monkeypatch.setattr(doctor.shutil, "disk_usage", lambda _: SimpleNamespace(free=daily * 20))
    found = finding(admin, "packages")
    assert found.result == "warning" and "full in 20 days" in found.detail

    define('settings.keep_packages = "10d"')
    assert finding(admin, "packages").result == "ok"


def test_the_record_of_a_deleted_package_goes_but_not_that_of_an_unmounted_one(workspace, admin):
    made, root = extract(admin), workspace.package_folder
    root.rename(root.with_name("away"))
    root.mkdir()
    package_retention.prune(workspace)
    assert len(packages.newest(admin)) == 2

    root.rmdir()
    root.with_name("away").rename(root)
    shutil.rmtree(made["7"])
    package_retention.prune(workspace)
    assert [each.slice for each in packages.newest(admin)] == ["8"]


def test_a_removed_step_s_keys_go_and_its_name_starts_a_new_series(workspace, admin, define):
    def key_files():
        for path in (workspace.package_folder / ".series").rglob("*.parquet"):
            os.utime(path, (0, 0))
        package_retention.prune(workspace)
        return len(list((workspace.package_folder / ".series").rglob("*.parquet")))

    define(DELIVERY)
    run_now(workspace, "deliver")
    extract(admin, kind="catch_up")
    assert key_files() == 2
    define(DEFINITIONS, prune=True)
    assert key_files() == 1

    define(DELIVERY)
    made = manifest_of(packages.folders(admin, run_now(workspace, "deliver").id)[0][1])
    assert (made["sequence"], made["datasets"]["tickets"]["full"]) == (1, True)


def test_a_stored_step_that_would_leak_opens_and_makes_no_package(workspace, admin, define):
    define(DELIVERY)
    leaking = ExtractStep(layer="ods", extract="salaries", format="csv")
    with workspace.store.write() as session:
        stored.save(session, workspace.vault, {("steps", "delivery"): leaking})

    assert "shared = true" in run_now(workspace, "deliver").error and not packages.newest(admin)
    assert finding(admin, "deliveries").result == "failed"


def test_the_demo_sends_nothing_anywhere(workspace, admin):
    with workspace.store.write() as session:
        key_values.put(session, "demo", "yes")
    workspace.__dict__.pop("is_demo", None)
    with pytest.raises(InputError, match="The demo cannot"):
        definitions.save(admin, {("slices", "7"): {"to": "/anywhere"}})
