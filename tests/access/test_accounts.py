"""Changing accounts: all or nothing, and never on top of someone else's change."""

import os
import subprocess

import pytest

from core.errors import ForbiddenError, InputError, NotFoundError, StaleError
from core.model.roles import Grants, Role
from core.services import accounts, sessions
from tests.support.processes import COMMAND, environment
from tests.support.servers import on_both_stores

ADMIN, SUPER_USER = Grants(role=Role.ADMIN), Grants(role=Role.SUPER_USER)


@pytest.fixture
def mei(admin):
    accounts.add(admin, "mei", SUPER_USER, None)
    return accounts.everyone(admin)[0]


def test_a_refused_password_changes_no_role(admin, mei):
    with pytest.raises(InputError, match="A password has"):
        accounts.update(admin, "mei", ADMIN, "short")
    assert accounts.everyone(admin) == [mei]


def test_a_form_that_was_opened_before_a_change_is_refused(admin, mei):
    accounts.update(
        admin, "mei", Grants(role=Role.SUPER_USER, indicators=True), version=mei.version
    )
    with pytest.raises(StaleError):
        accounts.update(admin, "mei", ADMIN, version=mei.version)
    with pytest.raises(StaleError):
        accounts.remove(admin, "mei", version=mei.version)


def test_a_reset_lifts_the_lock_out_and_can_revoke_tokens(admin, workspace, mei):
    accounts.add(admin, "other", SUPER_USER, None)
    for name in ("mei", "other"):
        accounts.add_token(admin, name)
    for _ in range(sessions.MAX_FAILURES["pair"]):
        with pytest.raises(ForbiddenError, match="do not match"):
            sessions.sign_in(workspace, "mei", "a wrong guess", "127.0.0.1")

    accounts.update(admin, "mei", SUPER_USER, revoke_tokens=True)
    assert len(accounts.tokens(admin)) == 2
    accounts.update(admin, "mei", password="correct horse", revoke_tokens=True)
    assert sessions.sign_in(workspace, "mei", "correct horse", "127.0.0.1")
    assert [each.account for each in accounts.tokens(admin)] == ["other"]


def test_a_token_can_be_relabelled_and_extended_until_it_expires(admin, mei, clock):
    accounts.add_token(admin, "mei", "Grafana", days=1)
    [opened] = accounts.tokens(admin)
    accounts.change_token(admin, opened.id, "Prometheus", opened=opened)
    with pytest.raises(StaleError):
        accounts.change_token(admin, opened.id, days=9, opened=opened)
    with pytest.raises(InputError, match="from 1 to 3,650 days"):
        accounts.change_token(admin, opened.id, "Lost", days=0)
    assert [(t.label, t.expires_at) for t in accounts.tokens(admin)] == [
        ("Prometheus", opened.expires_at)
    ]

    accounts.change_token(admin, opened.id, days=30)
    clock.advance(days=29)
    assert [(t.label, t.digest) for t in accounts.tokens(admin)] == [("Prometheus", opened.digest)]
    clock.advance(days=1)
    with pytest.raises(InputError, match="has expired"):
        accounts.change_token(admin, opened.id, days=30)


def test_a_token_is_changed_by_command(bynine, mei):
    bynine("tokens", "add", "mei", "--label", "Grafana")
    [before] = bynine("tokens", "list", "--json")
    assert "Give --label or --days" in bynine("tokens", "change", before["id"], status=2)
    bynine("tokens", "change", before["id"], "--label", "Prometheus")
    assert bynine("tokens", "list", "--json") == [before | {"label": "Prometheus"}]


@pytest.mark.skipif(os.name == "nt", reason="Windows always has a console to ask at")
def test_a_password_is_not_asked_for_where_it_would_be_echoed(admin):
    done = subprocess.run(
        [*COMMAND, "users", "add", "mei", "--role", "admin"],
        input="correct horse\n" * 2,
        capture_output=True,
        text=True,
        env=environment(),
        start_new_session=True,  # which has no terminal
    )
    assert done.returncode == 2 and done.stderr.endswith("Use --password-stdin.\n")
    assert accounts.everyone(admin) == []


@on_both_stores
def test_a_revoked_tokens_id_never_names_another(admin, mei):
    accounts.add_token(admin, "mei")
    [stale] = accounts.tokens(admin)
    accounts.revoke_token(admin, stale.id)
    accounts.add_token(admin, "mei")
    with pytest.raises(NotFoundError):
        accounts.revoke_token(admin, stale.id)

    accounts.remove(admin, "mei")
    assert accounts.tokens(admin) == []


def test_a_person_needs_some_way_to_sign_in(admin, define):
    with pytest.raises(InputError, match="no single sign-on"):
        accounts.add(admin, "mei@example.com", SUPER_USER, None, must_sign_in=True)
    define('[sso]\nissuer = "https://localhost"\nclient_id = "a"\nclient_secret = "b"')
    with pytest.raises(InputError, match="an email address"):
        accounts.add(admin, "mei", SUPER_USER, None, must_sign_in=True)
    accounts.add(admin, "mei@example.com", SUPER_USER, None, must_sign_in=True)
