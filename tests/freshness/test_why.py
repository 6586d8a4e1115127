"""Why a day was late. In March, Tokyo's day ends at 15:00Z and its deadline is 00:00Z."""

import io
from datetime import date, timedelta

import openpyxl
import pytest

from core.errors import BynineError
from core.maintenance import retention
from core.monitoring import on_time as recording
from core.services import external_runs, on_time, runs
from tests.support.clock import at
from tests.support.servers import on_both_stores
from tests.support.timeline import report

WEDNESDAY = date(2025, 3, 12)


@pytest.fixture
def why(admin, workspace, timeline, clock):
    """Judges the deadlines that have passed, and gives Wednesday's stored explanation."""
    recording.record_deadlines(workspace)

    def stored(site="Tokyo"):
        recording.record_deadlines(workspace)
        (day,) = on_time.days(admin, site, WEDNESDAY, WEDNESDAY)
        found = on_time.why(admin, site, WEDNESDAY)
        assert (found.cause, found.sentence) == day.explanation[:2]
        return found

    return stored


@on_both_stores
def test_a_slow_run_names_its_step_and_outlives_the_run(why, admin, workspace, timeline, clock):
    timeline.tick("2025-03-11T16:00Z")
    timeline.end("feed", "2025-03-11T17:00Z")
    clock.set("2025-03-12T00:01Z")
    assert "was still running after 8 h 1 min" in why().sentence
    timeline.end("sales", "2025-03-12T00:35Z")
    found = why()
    assert (found.status, found.cause, found.job, found.run, found.step) == (
        ("late", "slow", "global", 2, "sales")
    )
    assert found.sentence == (
        "The data came 35 min after the deadline of 09:00 Tokyo time. Run 2 of 'global' took "
        "8 h 35 min, of which sales took 7 h 35 min against its usual 3 h. "
        "A start 35 min earlier would have been in time."
    )
    timeline.whole_run("2025-07-01T00:00Z", "2025-07-01T01:00Z", "2025-07-01T02:00Z")
    retention.prune(workspace)
    assert on_time.why(admin, "Tokyo", WEDNESDAY) == found


def test_an_earlier_start_is_not_offered_as_free_when_it_would_lose_data(why, timeline):
    timeline.whole_run("2025-03-11T16:00Z", "2025-03-11T17:00Z", "2025-03-12T01:30Z")
    assert why().sentence.endswith(
        "A start 1 h 30 min earlier would have been in time, but without the last 30 min of the "
        "day before. A run 1 h 30 min shorter would have lost nothing."
    )


def test_a_failure_and_its_rerun(why, admin, super_user, timeline, clock):
    timeline.tick("2025-03-11T16:00Z")
    timeline.end("feed", "2025-03-11T17:00Z")
    timeline.end("sales", "2025-03-11T17:10Z", error=BynineError("No column secret_value."))
    clock.set("2025-03-11T22:00Z")
    runs.rerun(admin, 2)
    timeline.start_steps()
    timeline.end("sales", "2025-03-12T01:00Z")
    found = why()
    assert (found.cause, found.run, found.step) == ("failed", 2, "sales")
    assert "failed in sales at 02:10. A successful rerun that began by 06:00" in found.sentence
    assert "secret_value" in found.error
    assert "secret_value" not in str(on_time.why(super_user(), "Tokyo", WEDNESDAY))


def test_a_stale_input(why, timeline, clock):
    timeline.whole_run(
        "2025-03-11T16:00Z", "2025-03-11T17:00Z", "2025-03-11T20:00Z", through="2025-03-11T11:00Z"
    )
    clock.set("2025-03-12T00:00Z")
    found = why()
    assert (found.cause, found.run, found.step) == ("stale_input", 2, "feed")
    assert "feed was complete only to Tuesday 20:00" in found.sentence


def test_no_worker_was_up(why, clock):
    clock.set("2025-03-12T00:00Z")
    found = why()
    assert (found.cause, found.run) == ("not_started", None)
    assert "did not run at its start of 01:00. A start by 05:00 would" in found.sentence


def test_a_run_that_began_late(why, timeline):
    timeline.whole_run("2025-03-11T20:30Z", "2025-03-11T21:30Z", "2025-03-12T00:30Z")
    found = why()
    assert (found.cause, found.run) == ("not_started", 2)
    assert "4 h 30 min" in found.sentence and "A start 30 min earlier" in found.sentence


def test_a_start_that_waited_for_a_slow_run_blames_that_run(why, timeline):
    timeline.tick("2025-03-11T16:00Z")
    timeline.end("feed", "2025-03-11T17:00Z")
    timeline.tick("2025-03-12T00:00Z")
    timeline.end("sales", "2025-03-12T06:00Z")
    timeline.end("feed", "2025-03-12T07:00Z")
    timeline.end("sales", "2025-03-12T10:00Z")
    found = why("London")
    assert (found.cause, found.run, found.step) == ("slow", 2, "sales")
    assert "The start of 00:00 had to wait for it. Ending 1 h sooner" in found.sentence


def test_days_that_were_not_late(admin, legacy):
    report(admin, "2025-07-31T15:00Z", "2025-07-31T19:00Z")
    partial, ready = (on_time.why(admin, site) for site in ("singapore", "Tokyo"))
    assert (partial.date, partial.status, partial.cause) == (date(2025, 8, 1), "partial", "plan")
    assert "A start 1 h later would have held the whole day" in partial.sentence
    assert (ready.status, ready.cause) == ("ready", None)
    assert "at 04:00 Tokyo time, 5 h before the deadline" in ready.sentence
    others = (on_time.why(admin, "Tokyo", date(2025, 8, day)).status for day in (2, 4))
    assert list(others) == ["day_off", "pending"]
    assert on_time.why(admin, "Tokyo", date(2024, 8, 1)).status == "unknown"


def test_a_failure_that_is_reported_or_taken_back_changes_the_cause(admin, legacy):
    def cause():
        return on_time.days(admin, "Tokyo", date(2025, 7, 9), date(2025, 7, 9))[0].cause

    report(admin, "2025-07-07T15:00Z", "2025-07-07T19:00Z")
    report(admin, "2025-07-09T15:00Z", "2025-07-09T19:00Z")
    assert cause() == "not_started"
    report(admin, "2025-07-08T15:00Z", "2025-07-08T15:10Z", failed=True)
    assert cause() == "failed"
    external_runs.remove(admin, "legacy", at("2025-07-08T15:00Z"))
    assert cause() == "not_started"


def test_the_monthly_report_totals_the_causes(admin, legacy):
    for day, hours, failed in ((6, 4, False), (7, 10.5, False), (8, 1, True), (9, 4, False)):
        start = at(f"2025-07-{day:02}T15:00Z")
        report(admin, str(start), str(start + timedelta(hours=hours)), failed=failed)
    july, sites = date(2025, 7, 1), ["Tokyo", "Singapore"]
    assert on_time.causes(admin, july, sites)["Singapore"] == {"plan": 2, "slow": 1, "failed": 1}
    book = openpyxl.load_workbook(io.BytesIO(on_time.report(admin, july, sites)))
    headings, total, *_ = book["Causes"].values
    totals = {cause: days for cause, days in zip(headings[1:], total[1:], strict=True) if days}
    assert totals == {"A run failed": 2, "A run was slow": 2, "The plan falls short": 2}
    assert sum("took 10 h 30 min against its usual 4 h" in str(r) for r in book["Days"].values) == 2
