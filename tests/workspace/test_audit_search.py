from core.services import audit
from tests.support.servers import on_both_stores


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
