"""A removal or rename names what it affects, and nothing passes to a later namesake."""

import os
import subprocess
from datetime import date, timedelta

import pytest

from core.errors import InputError, NotFoundError, StaleError, UnconfirmedError
from core.model.requests import Repeat
from core.model.roles import Grants, Role
from core.services import accounts, definitions, jobs, packages, requests, runs, shortfalls
from core.services import request_progress as progress
from core.store import job_state, ledger
from tests.support.processes import COMMAND, environment
from tests.support.servers import on_both_stores
from tests.support.tenants import extract, finish, helpdesk, wanted  # noqa: F401

pytestmark = pytest.mark.usefixtures("helpdesk")

DAILY = Repeat(at="06:00", zone="UTC")
TODAY = date(2025, 3, 12)
JOB = '[jobs.load]\ntargets = ["ods_tickets"]\ntrigger = "plan"'


def effects(admin, given, **options):
    return [e for change in definitions.save(admin, given, **options) for e in change.effects]


def grants(admin):
    return {a.name: a.grants.sites + a.grants.regions for a in accounts.everyone(admin)}


@pytest.fixture
def tokyo(admin, define):
    """A site with an accepted shortfall, a super user, and one for its region."""
    define("[schedules.s]\nat = '05:00'\nzone = 'UTC'\n[sites.Tokyo]\nzone = 'Asia/Tokyo'")
    shortfalls.accept(admin, "Tokyo", TODAY, owner="BI", reason="Cost", until=date(2025, 6, 1))
    accounts.add(admin, "ken", Grants(role=Role.SUPER_USER, sites=("Tokyo",)), None)
    accounts.add(admin, "mei", Grants(role=Role.SUPER_USER, regions=("Asia",)), None)


@on_both_stores
def test_a_new_site_gets_nothing_of_its_namesake(admin, define, clock, tokyo):
    clock.advance(days=3)
    named = [
        "The accepted shortfall of Tokyo ends.",
        "The history of Tokyo passes to no other site. A rename keeps it.",
        "The account ken loses Tokyo.",
        "The account mei loses Tokyo.",
    ]
    assert effects(admin, {("sites", "Tokyo"): None}, dry_run=True) == named
    with pytest.raises(UnconfirmedError):
        effects(admin, {("sites", "Tokyo"): None}, confirmed=named[:2])
    assert grants(admin)["ken"] == ("Tokyo",)

    assert effects(admin, {("sites", "Tokyo"): None}, confirmed=named) == named
    define("[sites.Tokyo]\nzone = 'Asia/Tokyo'")
    assert list(shortfalls.acceptances(admin)) == ["Tokyo (removed)"]
    assert grants(admin) == {"ken": (), "mei": ("Asia",)}


@on_both_stores
def test_a_renamed_site_keeps_its_place_records_and_references(admin, define, tokyo):
    define(
        "[slices.9]\nsites = ['London', 'Tokyo']\n[sites.Oslo]\nzone = 'Europe/Oslo'\n"
        "[alerts.jp]\nurl = 'json://127.0.0.1/secret'\nsites = ['Tokyo']"
    )
    said = effects(admin, {}, renamed_sites={"Tokyo": "Japan"})

    defined = admin.workspace.definitions()
    assert "slice 9, alert channel jp and account ken" in said[0]
    assert list(defined.sites) == ["Singapore", "London", "Japan", "Oslo"]
    assert defined.slices["9"].sites == ("London", "Japan")
    assert defined.alerts["jp"].sites == ("Japan",)
    assert defined.alerts["jp"].url.reveal() == "json://127.0.0.1/secret"
    assert list(shortfalls.acceptances(admin)) == ["Japan"]
    assert grants(admin)["ken"] == ("Japan",)


@pytest.mark.parametrize("name", ["London", "london", "", " Japan"])
def test_a_refused_rename_changes_nothing(admin, tokyo, name):
    with pytest.raises(InputError):
        effects(admin, {}, renamed_sites={"Tokyo": name})
    assert "Tokyo" in admin.workspace.definitions().sites
    assert (grants(admin)["ken"], list(shortfalls.acceptances(admin))) == (("Tokyo",), ["Tokyo"])


def test_a_grant_follows_a_renamed_region_and_ends_with_a_dissolved_one(admin, tokyo):
    def move(singapore, tokyo):
        regions = {"Singapore": singapore, "Tokyo": tokyo}
        sites = {("sites", n): {"zone": f"Asia/{n}", "region": r} for n, r in regions.items()}
        return effects(admin, sites)

    assert move("APAC", "APAC") == ["The account mei is granted Asia, which becomes APAC."]
    assert move("APAC", "Japan") == ["The account mei loses Tokyo."]
    assert move("APAC", "APAC") == ["The account mei gains Tokyo."]
    assert (
        move("ASEAN", "Japan")[0]
        == "The account mei loses the region APAC, which has no site left."
    )
    assert (move("APAC", "APAC"), grants(admin)["mei"]) == ([], ())


def test_requests_carry_on_without_a_removed_slice(admin, clock):
    both = requests.submit(admin, wanted(slices=["7", "8"]), repeat=DAILY)
    alone = requests.submit(admin, wanted(slices=["7"]), repeat=DAILY)
    later = requests.submit(admin, wanted(slices=["7", "8"]), due_at=clock() + timedelta(hours=1))

    assert effects(admin, {("slices", "7"): None}) == [
        "Repeating request 1 by admin carries on without slice 7.",
        "Repeating request 2 by admin stops, as it is for slice 7 alone.",
        "Request 3 by admin carries on without slice 7.",
        "Slice 7 gets no more packages, and Singapore can no longer download any.",
    ]
    clock.advance(hours=2)
    assert [p.slice for p, _ in packages.folders(admin, finish(admin, later).id)] == ["8"]
    assert progress.get(admin, both.id).wanted.slices == ("8",)
    assert progress.get(admin, alone.id).status == "stopped"


def test_a_new_slice_gets_no_package_or_ledger_of_its_namesake(admin, super_user, workspace):
    extract(admin)
    effects(admin, {("slices", "7"): None})
    effects(admin, {("slices", "7"): {"sites": ["London"]}})

    assert [each.slice for each in packages.newest(super_user("London"))] == ["8"]
    with workspace.store.read() as session:
        [destination] = ledger.destinations(session, "tickets")
        assert list(ledger.delivered(session, "tickets", destination).by_slice) == ["8"]


def test_a_new_key_or_database_announces_the_reload(admin, workspace):
    extract(admin)
    defined = workspace.definitions()
    for place, fields in (
        (("datasets", "tickets"), {"key": ["id", "tenant"]}),
        (("connections", "helpdesk"), {"zone": "Asia/Tokyo"}),
    ):
        with pytest.raises(UnconfirmedError, match="The load history of tickets is reset"):
            definitions.edit(admin, place, defined.entries()[place], fields, confirmed=())
    place = ("datasets", "tickets")
    definitions.edit(admin, place, defined.datasets["tickets"], {"lookback": "1h"}, confirmed=())
    with workspace.store.read() as session:
        assert ledger.destinations(session, "tickets")

    kept = defined.datasets["tickets"].written() | {"lookback": "1h"}
    assert workspace.definitions().datasets["tickets"].written() == kept
    with pytest.raises(StaleError):
        definitions.edit(admin, place, defined.datasets["tickets"], {"lookback": "2h"})


def test_no_longer_keeping_deleted_rows_is_announced(admin, define, workspace):
    define(JOB)
    runs.finish(admin, jobs.start(admin, "load").id)

    def said(deletes):
        dataset = workspace.definitions().datasets["tickets"].written() | {"deletes": deletes}
        changed = effects(admin, {("datasets", "tickets"): dataset})
        return [each.partition("next load ")[2] for each in changed]

    assert [said(each) for each in ("keep", "mark", "keep", "remove", "mark", "remove")] == [
        *([], [], ["takes their mark away."]),
        *(["removes them."], [], ["removes them."]),
    ]


@on_both_stores
def test_a_new_job_starts_with_no_history(admin, define, workspace, clock):
    define(JOB)
    done = runs.finish(admin, jobs.start(admin, "load").id)
    jobs.set_paused(admin, "load", True)
    queued = jobs.start(admin, "load")

    stop_waiting, cancelled = effects(admin, {("jobs", "load"): None})
    assert stop_waiting.startswith("Singapore and London will stop waiting for load")
    assert f"Run {queued.id} of load" in cancelled
    assert (runs.get(admin, done.id).job, runs.get(admin, queued.id).status) == (
        "load",
        "cancelled",
    )

    define(JOB)
    assert runs.get(admin, done.id).job == "load (removed)"
    with workspace.store.read() as session:
        state = job_state.of_job(session, "load")
    assert (state.paused, state.data_through) == (False, None)


def test_leaving_the_plan_is_announced(admin, define):
    define(JOB)
    hourly = {"targets": ["ods_tickets"], "trigger": {"every": "1h"}}
    assert "will stop waiting for load" in effects(admin, {("jobs", "load"): hourly})[0]


@on_both_stores
def test_a_new_account_gets_no_request_of_its_namesake(admin, super_user):
    mei = super_user("Singapore", name="mei")
    for removed in ("mei (removed)", "mei (removed 2)"):
        accounts.add(admin, "mei", Grants(role=Role.SUPER_USER, sites=("Singapore",)), None)
        assert progress.newest(mei) == []
        old = requests.submit(mei, wanted(), reason="Daily", repeat=DAILY, token="same")
        requests.approve(admin, old.id)

        assert accounts.remove(admin, "mei") == [f"Repeating request {old.id} by mei stops."]
        after = progress.get(admin, old.id)
        assert (after.status, after.requested_by) == ("stopped", removed)
        with pytest.raises(NotFoundError):
            requests.cancel(mei, old.id)


def test_a_namesakes_first_catch_up_is_full(admin, define, super_user):
    def rows(run):
        return [each.rows for each in packages.newest(admin, run_id=run.id, slice_id="7")]

    mei = super_user("Singapore", name="mei")
    for _ in range(2):
        accounts.add(admin, "mei", Grants(role=Role.SUPER_USER, sites=("Singapore",)), None)
        asked = requests.submit(mei, wanted(kind="catch_up"), reason="All of it")
        assert rows(finish(admin, requests.approve(admin, asked.id))) == [{"tickets": 3}]
        accounts.remove(admin, "mei")

        define("steps.out = {layer='ods', extract='tickets', format='csv'}\njobs.j.targets = 'out'")
        assert rows(runs.finish(admin, jobs.start(admin, "j").id)) == [{"tickets": 3}]
        effects(admin, {("steps", "out"): None, ("jobs", "j"): None})


def test_a_new_account_inherits_nothing_that_was_stored_after_its_namesake_left(admin, super_user):
    def catch_up():
        asked = requests.submit(mei, wanted(kind="catch_up"), reason="All of it")
        run = finish(admin, requests.approve(admin, asked.id))
        return [each.rows for each in packages.newest(admin, run_id=run.id, slice_id="7")]

    mei = super_user("Singapore", name="mei")
    catch_up()  # under a name that has no account

    accounts.add(admin, "mei", Grants(role=Role.SUPER_USER, sites=("Singapore",)), None)
    assert progress.newest(mei) == []
    assert catch_up() == [{"tickets": 3}]


def test_a_cancelled_request_is_made_again_for_its_own_time(admin, clock):
    due_at = clock() + timedelta(days=17)
    old = requests.cancel(admin, requests.submit(admin, wanted(days=1), due_at=due_at).id)
    assert runs.get(admin, requests.again(admin, old.id).run_id).due_at == due_at
    assert requests.repeat_run(admin, old.run_id).due_at == due_at


@pytest.mark.skipif(os.name == "nt", reason="It needs a pseudo-terminal")
def test_a_command_asks_first_at_a_terminal_and_tells_a_script(admin, bynine):
    ours, theirs = os.openpty()
    os.write(ours, b"n\n")
    rename = ["sites", "rename", "London", "UK"]
    asked = subprocess.run([*COMMAND, *rename], stdin=theirs, stdout=theirs, env=environment())
    said = os.read(ours, 4096).decode()
    for each in (ours, theirs):
        os.close(each)
    assert asked.returncode == 1 and "slice 8" in said and "Go ahead?" in said
    assert "London" in admin.workspace.definitions().sites

    assert "London becomes UK" in bynine(*rename)
    assert admin.workspace.definitions().slices["8"].sites == ("UK",)
