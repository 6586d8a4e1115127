"""After runs are taken back, the on-time history is what it would be had they never come."""

from datetime import date, datetime, timedelta

import pytest

from core.errors import NotFoundError
from core.maintenance import retention
from core.monitoring import on_time as recording
from core.services import external_runs
from core.store import on_time
from tests.support.clock import at
from tests.support.engine import all_runs
from tests.support.servers import on_both_stores
from tests.support.timeline import OUTSIDE_JOB, PLAN, report, site


def runs_file(first="2025-07-06T07:00", count=45, failed=(7, 8, 20), job="legacy"):
    """A run every eight hours, in times with no offset. No two take equally long."""
    starts = [datetime.fromisoformat(first) + timedelta(hours=8 * n) for n in range(count)]
    rows = [
        f"{job},{start},{start + timedelta(minutes=200 + n)},{n in failed}"
        for n, start in enumerate(starts)
    ]
    return "\n".join(["job,started,finished,failed", *rows]).encode()


def history(workspace):
    with workspace.store.read() as session:
        rows = on_time.between(session, date(2020, 1, 1), date(2030, 1, 1))
    return [(r.site, r.day, r.status, r.data_through, r.arrived_at, r.jobs) for r in rows]


@on_both_stores
@pytest.mark.parametrize("wrong_zone", ["America/New_York", "Asia/Tokyo"])
def test_a_file_in_the_wrong_zone(admin, workspace, legacy, wrong_zone):
    file = runs_file()
    external_runs.import_file(admin, "runs.csv", file, zone="UTC")
    right = history(workspace)
    assert external_runs.remove_file(admin, "runs.csv", file, zone="UTC").removed == 45
    assert (history(workspace), all_runs(workspace)) == ([], [])

    for zone in (wrong_zone, "UTC"):
        external_runs.import_file(admin, "runs.csv", file, zone=zone)
    assert history(workspace) != right
    tried = external_runs.remove_file(admin, "runs.csv", file, zone=wrong_zone, dry_run=True)
    assert (tried.removed, len(all_runs(workspace))) == (45, 90)
    assert external_runs.remove_file(admin, "runs.csv", file, zone=wrong_zone) == tried
    assert history(workspace) == right


def test_a_zone_that_is_one_start_out_leaves_the_corrected_runs(admin, workspace, legacy):
    file = runs_file()
    for zone in ("Asia/Singapore", "UTC"):
        external_runs.import_file(admin, "runs.csv", file, zone=zone)
    done = external_runs.remove_file(admin, "runs.csv", file, zone="Asia/Singapore")
    assert (done.removed, done.changed, len(all_runs(workspace))) == (1, 44, 45)


@pytest.mark.parametrize("pruned", [False, True])
def test_a_mistyped_year(admin, workspace, legacy, pruned):
    external_runs.import_file(admin, "runs.csv", runs_file(), zone="UTC")
    report(admin, "2024-07-21T07:00Z", "2024-07-21T11:00Z")
    report(admin, "2025-07-21T07:00Z", "2025-07-21T11:00Z")
    since_july = [row for row in history(workspace) if row[1] >= date(2025, 7, 7)]
    assert len(history(workspace)) > 700
    if pruned:
        retention.prune(workspace)
    done = external_runs.remove(admin, "legacy", at("2024-07-21T07:00Z"))
    assert (done.removed, done.pruned) == (not pruned, pruned)
    assert history(workspace) == since_july


def test_a_run_between_two_files_takes_its_late_days_with_it(admin, workspace, legacy):
    external_runs.import_file(admin, "may.csv", runs_file("2025-05-11T07:00", 9), zone="UTC")
    external_runs.import_file(admin, "july.csv", runs_file(), zone="UTC")
    right = history(workspace)
    report(admin, "2025-06-06T15:00Z", "2025-06-06T19:00Z")
    assert len(history(workspace)) > len(right) + 100
    external_runs.remove(admin, "legacy", at("2025-06-06T15:00Z"))
    assert history(workspace) == right


def test_an_outage_inside_one_file_stays_late(admin, workspace, legacy):
    file = runs_file(count=3) + b"\nlegacy,2025-07-20 15:00,2025-07-20 19:00,False"
    external_runs.import_file(admin, "runs.csv", file, zone="UTC")
    right = history(workspace)
    report(admin, "2025-07-14T15:00Z", "2025-07-14T19:00Z")
    external_runs.remove(admin, "legacy", at("2025-07-14T15:00Z"))
    assert history(workspace) == right
    assert sum(row[2] == "late" for row in right) > 20


def test_another_jobs_days_stay(admin, workspace, legacy, define):
    define(OUTSIDE_JOB.replace("legacy", "second"))
    external_runs.import_file(admin, "a.csv", runs_file(), zone="UTC")
    right = history(workspace)
    second = runs_file(failed=range(45), job="second")
    external_runs.import_file(admin, "b.csv", second, zone="UTC")
    assert history(workspace) != right
    external_runs.remove_file(admin, "b.csv", second, zone="UTC")
    assert history(workspace) == right


def test_a_day_that_was_watched_becomes_late(admin, workspace, legacy, clock):
    report(admin, "2025-07-31T15:00Z", "2025-07-31T19:00Z")
    clock.set("2025-08-03T20:00Z")
    report(admin, "2025-08-03T15:00Z", "2025-08-03T19:00Z")
    clock.set("2025-08-04T01:00Z")
    recording.record_deadlines(workspace)
    monday = ("Tokyo", date(2025, 8, 4))
    assert [row[2] for row in history(workspace) if row[:2] == monday] == ["ready"]
    external_runs.remove(admin, "legacy", at("2025-08-04T00:00+09:00"))
    assert [row[2] for row in history(workspace) if row[:2] == monday] == ["late"]
    assert site(admin, "Tokyo").status == "late"


def test_by_command(bynine, define, tmp_path, workspace):
    define(PLAN + OUTSIDE_JOB)
    (tmp_path / "runs.csv").write_bytes(runs_file(count=3))
    bynine("import-runs", "runs.csv", "--zone", "UTC")
    said = bynine("record", "legacy", "--started", "2025-07-06T07:00Z", "--remove")
    assert said.strip() == "Removed 1 run."
    done = bynine("import-runs", "runs.csv", "--zone", "UTC", "--remove", "--json")
    assert (done["removed"], done["not_found"], all_runs(workspace)) == (2, 1, [])


@pytest.mark.parametrize(
    ("job", "message"), [("legacy", "No reported run of 'legacy'"), ("legazy", "Did you mean")]
)
def test_a_run_that_is_not_there_is_refused(admin, legacy, job, message):
    with pytest.raises(NotFoundError, match=message):
        external_runs.remove(admin, job, at("2025-07-06T15:00Z"))
