import io
from datetime import date, datetime, timedelta

import openpyxl
import pytest

from core.errors import InputError
from core.maintenance import retention
from core.monitoring import on_time as verdicts
from core.services import external_runs, on_time
from tests.support.clock import at
from tests.support.servers import on_both_stores
from tests.support.timeline import OUTSIDE_JOB, OWN_JOB, PLAN, report

JULY = date(2025, 7, 1)


def record_of(admin, site="Singapore"):
    found = on_time.days(admin, site, date(2025, 1, 1), date(2025, 12, 31))
    return {verdict.day.day: verdict for verdict in found}


def statuses(admin, site="Singapore"):
    return {day: verdict.status for day, verdict in record_of(admin, site).items()}


def import_week(admin, job="legacy", outage=("08T15", "08T23")):
    """Each start from Sunday 6 to Friday 11 July, taking four hours."""
    starts = [at("2025-07-06T07:00Z") + timedelta(hours=8 * n) for n in range(16)]
    rows = [
        f"{job},{start},{start + timedelta(hours=4)},{f'{start:%dT%H}' in outage}"
        for start in starts
    ]
    return external_runs.import_file(
        admin, "runs.csv", "\n".join(["job,started,finished,failed", *rows]).encode()
    )


@on_both_stores
def test_imported_runs_fill_in_the_days_that_they_cover(admin, legacy):
    import_week(admin)
    assert statuses(admin) == {7: "partial", 8: "partial", 9: "late", 10: "partial", 11: "partial"}
    assert statuses(admin, "Tokyo") == {7: "ready", 8: "ready", 9: "late", 10: "ready", 11: "ready"}
    late = record_of(admin)[9]
    assert (late.promised_at, late.arrived_at) == (at("2025-07-08T20:00Z"), at("2025-07-09T11:00Z"))
    assert (late.promised_through, late.data_through) == (
        at("2025-07-08T15:00Z"),
        at("2025-07-08T07:00Z"),
    )
    assert on_time.months(admin) == [JULY]
    assert on_time.tallies(admin, JULY)["Tokyo"] == (4, 0, 1, 0)


def test_a_new_plan_pruning_and_a_second_import_rewrite_nothing(admin, workspace, legacy, define):
    import_week(admin)
    before = [verdict.model_dump() for verdict in record_of(admin).values()]
    define('[plan]\ndeadline = "03:00"\nbudget = "1h"\n[settings]\nkeep_runs = "1d"')
    retention.prune(workspace)
    report(admin, "2025-07-07T07:00Z", "2025-07-07T11:00Z")
    verdicts.record_deadlines(workspace)
    assert [verdict.model_dump() for verdict in record_of(admin).values()] == before
    assert import_week(admin).added > 10
    assert [verdict.model_dump() for verdict in record_of(admin).values()] == before


def test_a_corrected_run_corrects_its_verdicts(admin, legacy):
    import_week(admin)
    report(admin, "2025-07-08T15:00Z", "2025-07-08T19:00Z")
    report(admin, "2025-07-09T15:00Z", "2025-07-09T19:00Z", failed=True)
    assert statuses(admin, "Tokyo") == {7: "ready", 8: "ready", 9: "ready", 10: "late", 11: "ready"}


def test_each_imported_job_counts_but_one_that_came_later_does_not(admin, legacy, define):
    define(OWN_JOB + OUTSIDE_JOB.replace("legacy", "finance"))
    import_week(admin)
    import_week(admin, "finance", outage=["06T15"])
    assert statuses(admin, "Tokyo") == {7: "late", 8: "ready", 9: "late", 10: "ready", 11: "ready"}


def test_each_deadline_is_judged_as_it_passes(admin, workspace, timeline, clock):
    verdicts.record_deadlines(workspace)
    timeline.tick("2025-03-11T16:00Z")
    clock.set("2025-03-12T00:59Z")
    verdicts.record_deadlines(workspace)
    assert (statuses(admin), statuses(admin, "Tokyo")) == ({}, {12: "late"})
    timeline.end("feed", "2025-03-12T00:59:10Z")
    timeline.end("sales", "2025-03-12T01:00Z")
    verdicts.record_deadlines(workspace)
    assert (statuses(admin), statuses(admin, "Tokyo")) == ({12: "ready"}, {12: "late"})
    assert record_of(admin, "Tokyo")[12].arrived_at == at("2025-03-12T01:00Z")


def test_days_with_no_worker_up_are_judged_afterwards(admin, workspace, timeline, clock):
    verdicts.record_deadlines(workspace)
    clock.set("2025-03-17T12:00Z")
    verdicts.record_deadlines(workspace)
    assert statuses(admin) == dict.fromkeys([12, 13, 14, 17], "late")


def test_a_run_that_was_in_time_but_reported_late_counts(admin, workspace, legacy, clock):
    report(admin, "2025-08-01T07:00Z", "2025-08-01T11:00Z")
    clock.set("2025-08-04T06:00Z")
    verdicts.record_deadlines(workspace)
    assert statuses(admin, "Tokyo")[4] == "late"
    report(admin, "2025-08-03T15:00Z", "2025-08-03T19:00Z")
    assert statuses(admin, "Tokyo")[4] == "ready"


def test_the_monthly_report(admin, legacy, define):
    define('[sites."=1+1"]\nzone = "Asia/Tokyo"')
    import_week(admin)
    book = openpyxl.load_workbook(io.BytesIO(on_time.report(admin, JULY, ["Singapore", "=1+1"])))
    sites, days = (list(sheet.values) for sheet in book.worksheets[:2])
    assert sites[1:] == [("Singapore", 5, 0, 4, 1, 0, 0.8, 0), ("=1+1", 5, 4, 0, 1, 0, 0.8, 0.8)]
    assert book.worksheets[0]["A3"].data_type == "s"
    [late] = [row for row in days if (row[0], row[2]) == ("Singapore", "late")]
    assert late[4:8] == (*(datetime(2025, 7, 9, hour) for hour in (9, 4, 19)), 600)
    with pytest.raises(InputError, match="no on-time history for June 2025"):
        on_time.report(admin, date(2025, 6, 1))


@pytest.mark.parametrize("order", [1, -1])
def test_runs_reported_one_by_one_give_the_record_of_their_import(admin, legacy, order):
    for number in range(16)[::order]:
        start = at("2025-07-06T07:00Z") + timedelta(hours=8 * number)
        if f"{start:%dT%H}" not in ("08T15", "08T23"):
            external_runs.record(admin, "legacy", start, start + timedelta(hours=4))
    assert statuses(admin) == {7: "partial", 8: "partial", 9: "late", 10: "partial", 11: "partial"}
    assert statuses(admin, "Tokyo") == {7: "ready", 8: "ready", 9: "late", 10: "ready", 11: "ready"}
    assert record_of(admin)[9].arrived_at == at("2025-07-09T11:00Z")


def test_decembers_runs_reported_in_january_keep_their_late_days(admin, define, clock):
    clock.set("2026-01-05T12:00Z")
    define(PLAN + OUTSIDE_JOB)
    outages = {"08T16", "09T00", "17T00", "21T16", "22T00"}
    for number in range(93):
        start = at("2025-12-01T00:00Z") + timedelta(hours=8 * number)
        failed = f"{start:%dT%H}" in outages
        external_runs.record(admin, "legacy", start, start + timedelta(hours=4), failed=failed)

    found = {name: statuses(admin, name) for name in ("London", "Singapore", "Tokyo")}
    assert {
        name: (len(days), [day for day, status in days.items() if status == "late"])
        for name, days in found.items()
    } == {"London": (23, [9, 17, 22]), "Singapore": (22, [9, 22]), "Tokyo": (22, [9, 22])}


def test_the_months_between_two_files_are_not_called_late(admin, legacy):
    import_week(admin)
    may = b"job,started,finished\nlegacy,2025-05-05T15:00Z,2025-05-05T19:00Z"
    external_runs.import_file(admin, "may.csv", may)
    assert on_time.tallies(admin, date(2025, 6, 1)) == {}
