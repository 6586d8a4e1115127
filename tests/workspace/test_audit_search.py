from dataclasses import replace

from core.services import audit, requests
from pages.widgets.text import plain
from tests.support.servers import on_both_stores
from tests.support.tenants import helpdesk, wanted  # noqa: F401


def targets(admin, text, action=""):
    wanted = audit.AuditFilter(text=text, action=action)
    return [each.target for each in audit.entries(admin, wanted)]


@on_both_stores
def test_the_plan_includes_its_schedules(admin, define):
    define('[schedules.asia]\nat = "16:00"\nzone = "UTC"')
    assert targets(admin, "Plan") == ["schedules.asia"]


@on_both_stores
def test_downloads_are_found_by_the_name_or_exact_id_of_their_slice(admin, workspace, define):
    define('[slices.1]\nname = "Acme Asia"\n[slices.11]\nname = "Acme UK"')
    with workspace.store.write() as session:
        admin.audit(session, "download", "package 5", slice="1")
        admin.audit(session, "download", "package 6", slice="11")

    assert targets(admin, "acme asia", "download") == ["package 5"]
    assert targets(admin, "slice: 1", "download") == ["package 5"]


@on_both_stores
def test_a_slice_leads_to_its_requests_and_their_decisions(admin, super_user, helpdesk):  # noqa: F811
    for site in ("Singapore", "London"):
        requests.decline(admin, requests.submit(super_user(site), wanted(), reason="Why not").id)
    requests.submit(admin, wanted())

    for text in ("Acme", "Acme (7)", "slice: 7", "Slice 7"):
        assert targets(admin, text) == ["request 3", "request 1", "request 1", "slices.7"]


@on_both_stores
def test_a_person_leads_to_the_decisions_on_their_requests(admin, super_user, helpdesk):  # noqa: F811
    mei = replace(super_user("Singapore"), name="mei")
    for caller in (mei, replace(mei, name="tom")):
        requests.decline(admin, requests.submit(caller, wanted(), reason="Why not").id)
    assert targets(admin, "Mei", "decline") == ["request 1"]


def test_what_is_copied_from_the_table_is_found(admin, workspace):
    with workspace.store.write() as session:
        admin.audit(session, "sign in", "mei@example.com", address="fe80::1", run=5)

    for shown in ("mei@example.com", "address: fe80::1", "run: 5"):
        assert targets(admin, plain(shown).replace("\\", "")) == ["mei@example.com"]
