from core.errors import BynineError
from core.services import doctor, jobs, problems
from tests.support.timeline import site


def texts(admin):
    return [f"{item.title}. {item.text}" for item in problems.listing(admin)]


def test_a_failed_job_shows_while_sites_still_have_yesterday(admin, timeline):
    assert texts(admin) == []
    jobs.start(admin, "global")
    timeline.tick("2025-03-11T12:30Z")
    timeline.end("feed", "2025-03-11T12:40Z", error=BynineError("No route\nto host"))
    assert site(admin, "London").status == "ready"
    assert texts(admin) == ["feed failed. No route\nto host"]
    timeline.whole_run("2025-03-11T16:00Z", "2025-03-11T17:00Z", "2025-03-11T18:00Z")
    assert texts(admin) == []


def test_a_failed_check_shows_until_it_passes_or_is_dismissed(admin, timeline, tmp_path):
    doctor.examine(admin)
    [item] = problems.listing(admin)
    assert "inbox does not exist" in item.text
    problems.dismiss(admin, item.id)
    assert texts(admin) == []
    doctor.examine(admin)
    assert texts(admin) == [f"The check 'inbox' failed. {item.text}"]
    (tmp_path / "inbox").mkdir()
    doctor.examine(admin)
    assert texts(admin) == []
