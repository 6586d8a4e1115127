"""Editing a request that repeats, awaits approval or has yet to start."""

import pytest

from core.errors import InputError, NotFoundError, StaleError, UnconfirmedError
from core.model.requests import Repeat
from core.services import request_progress, requests
from tests.support.clock import at
from tests.support.tenants import finish, wanted

pytestmark = pytest.mark.usefixtures("helpdesk")

AT_SIX, AT_NINE = (Repeat(at=time, zone="UTC") for time in ("06:00", "09:00"))


def states(admin):
    return [each.status for each in reversed(request_progress.newest(admin))]


def test_new_times_keep_the_request_and_so_its_series(admin):
    old = requests.submit(admin, wanted(), repeat=AT_SIX)
    new = requests.change(admin, old.id, wanted(), repeat=AT_NINE, confirmed=())
    assert (new.id, new.state, new.due_at) == (old.id, "repeating", at("2025-03-13T09:00Z"))


def test_new_contents_make_a_new_request_once_that_is_confirmed(admin):
    old = requests.submit(admin, wanted(), repeat=AT_SIX)
    with pytest.raises(UnconfirmedError, match="starts with a full package") as asked:
        requests.change(admin, old.id, wanted(format="csv"), repeat=AT_SIX, confirmed=())
    assert states(admin) == ["repeating"]
    effects = asked.value.problems
    new = requests.change(admin, old.id, wanted(format="csv"), repeat=AT_SIX, confirmed=effects)
    assert states(admin) == ["stopped", "repeating"] and new.wanted.format == "csv"
    with pytest.raises(StaleError):
        requests.change(admin, old.id, wanted(), repeat=AT_NINE)


def test_a_super_user_s_change_needs_approval_again(admin, super_user):
    mei, tom = super_user("Singapore", name="mei"), super_user("London", name="tom")
    old = requests.submit(mei, wanted(), reason="Audit", repeat=AT_SIX)
    requests.approve(admin, old.id)
    with pytest.raises(NotFoundError):
        requests.change(tom, old.id, wanted(), reason="Mine", repeat=AT_NINE)
    new = requests.change(mei, old.id, wanted(), reason="Audit", repeat=AT_NINE)
    assert (new.id, new.state, new.decided_by) == (old.id, "awaiting_approval", None)

    # An admin who still has the old card on screen cannot approve what they have not seen.
    requests.change(mei, old.id, wanted("plans"), reason="Audit", repeat=AT_NINE)
    with pytest.raises(InputError, match="no longer awaits approval"):
        requests.approve(admin, old.id)
    assert states(admin) == ["cancelled", "awaiting_approval"]


def test_a_later_request_is_moved_but_not_once_it_has_run(admin):
    old = requests.submit(admin, wanted(), due_at=at("2025-03-20T06:00Z"))
    with pytest.raises(InputError, match="has passed"):
        requests.change(admin, old.id, wanted(), due_at=at("2025-03-01T06:00Z"))
    assert states(admin) == ["queued"]
    new = requests.change(admin, old.id, wanted())
    finish(admin, new)
    assert states(admin) == ["cancelled", "succeeded"]
    with pytest.raises(StaleError):
        requests.change(admin, new.id, wanted())
