from dataclasses import replace
from datetime import date, timedelta

import pytest

from core.errors import ForbiddenError, InputError, StaleError
from core.services import definitions, shortfalls, sites
from pages.map.promises import site_days
from tests.support.classic import CLASSIC
from tests.support.servers import on_both_stores

# Delhi misses 2 h 30 min until the UK's clocks go forward on 30 March, and an hour more after.
TODAY = date(2025, 3, 12)


@pytest.fixture(autouse=True)
def classic(define):
    define(CLASSIC)


def accept(caller, site="Delhi", day=TODAY, **changes):
    given = {"owner": "BI team", "reason": "No evening shift", "until": date(2025, 11, 30)}
    return shortfalls.accept(caller, site, day, **given | changes)


def shown(caller, *days):
    definitions, accepted = caller.workspace.definitions(), shortfalls.acceptances(caller)
    return [site_days(definitions, date(2025, *day), accepted)["Delhi"].status for day in days]


@on_both_stores
def test_it_is_accepted_from_today_until_it_grows_or_expires(admin):
    assert accept(admin).shortfall == timedelta(minutes=150)
    assert shown(admin, (3, 11), (3, 12), (3, 30), (3, 31), (11, 30), (12, 1)) == [
        "partial",
        "accepted",
        "accepted",
        "partial",
        "accepted",
        "partial",
    ]
    (standing,) = shortfalls.statuses(admin)
    assert standing.outgrown_on == date(2025, 3, 31)


def test_a_smaller_shortfall_stays_accepted_and_none_is_full(admin, define):
    accept(admin, day=date(2025, 7, 1))
    assert shown(admin, (3, 12), (7, 1)) == ["accepted", "accepted"]
    define('[schedules]\nasia-australia = { at = "18:30", zone = "UTC" }')
    assert shown(admin, (3, 12)) == ["full"]


def test_a_site_that_a_new_plan_serves_in_full_is_no_longer_listed(admin, define):
    accept(admin)
    assert [each.acceptance.site for each in shortfalls.statuses(admin)] == ["Delhi"]
    define('[schedules]\nasia-australia = { at = "18:30", zone = "UTC" }')
    assert shortfalls.statuses(admin) == []


def test_withdrawing_keeps_the_days_that_were_accepted(admin, clock):
    accept(admin)
    clock.advance(days=3)
    shortfalls.withdraw(admin, "Delhi")
    assert shown(admin, (3, 14), (3, 15)) == ["accepted", "partial"]
    assert shortfalls.statuses(admin)[0].has_ended
    with pytest.raises(InputError, match="no accepted shortfall"):
        shortfalls.withdraw(admin, "Delhi")
    clock.advance(days=40)
    assert shortfalls.statuses(admin) == []


def test_accepting_again_replaces_the_terms(admin):
    accept(admin)
    accept(admin, until=date(2025, 3, 13))
    assert len(shortfalls.acceptances(admin)["Delhi"]) == 1
    assert shown(admin, (3, 13), (3, 14)) == ["accepted", "partial"]


def test_the_date_on_show_is_accepted_when_the_site_is_a_day_ahead(admin, clock):
    clock.set("2025-03-12T20:00Z")
    accept(admin)
    assert shown(admin, (3, 12)) == ["accepted"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"site": "London"}, "no shortfall"),
        ({"site": "Dehli"}, "Did you mean 'Delhi'"),
        ({"owner": " "}, "who owns"),
        ({"reason": ""}, "reason"),
        ({"reason": "x" * 501}, "500 characters"),
        ({"until": date(2025, 3, 11)}, "cannot expire before"),
        ({"until": date(2030, 1, 1)}, "within two years"),
    ],
)
def test_refusals(admin, changes, cause):
    with pytest.raises(InputError, match=cause):
        accept(admin, **changes)
    assert shortfalls.acceptances(admin) == {}


def test_a_super_user_acts_for_their_own_sites_only(super_user):
    accept(super_user("Delhi"))
    with pytest.raises(ForbiddenError):
        accept(super_user("Delhi"), "Dhaka")
    with pytest.raises(ForbiddenError):
        shortfalls.withdraw(super_user("Dhaka"), "Delhi")
    assert list(shortfalls.acceptances(super_user("Dhaka"))) == ["Delhi"]


def test_a_form_accepts_and_withdraws_only_what_it_showed(admin, define):
    shown = timedelta(minutes=150)
    first = accept(admin, seen=(shown, None))
    with pytest.raises(StaleError):
        accept(admin, seen=(shown, None))
    second = accept(admin, reason="Still so", seen=(shown, first))
    with pytest.raises(StaleError):
        shortfalls.withdraw(admin, "Delhi", first)
    define('schedules.asia-australia = { at = "15:00", zone = "Europe/London" }')
    with pytest.raises(StaleError):
        accept(admin, seen=(shown, second))


def test_an_acceptance_follows_a_rename_and_never_passes_to_a_namesake(admin):
    delhi, agreed = admin.workspace.definitions().sites["Delhi"], accept(admin)
    sites.save(admin, "NCR", delhi.written(), opened=("Delhi", delhi))
    assert shortfalls.acceptances(admin)["NCR"] == [replace(agreed, site="NCR")]
    with pytest.raises(InputError, match="already a site called 'NCR'"):
        sites.save(admin, "ncr", delhi.written())
    definitions.remove(admin, {("sites", "NCR"): delhi})
    sites.save(admin, "NCR", delhi.written())
    assert "NCR" not in shortfalls.acceptances(admin)
