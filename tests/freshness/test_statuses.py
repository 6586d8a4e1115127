"""In March, Singapore's cutoff is the 16:00Z start and its deadline is 01:00Z."""

from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.errors import BynineError, InputError, NotFoundError
from core.freshness.jobs import Cause, JobProgress, RunSummary
from core.freshness.status import site_freshness
from core.planning.coverage import Promise
from core.services import freshness, jobs
from tests.support.clock import at
from tests.support.engine import cancel
from tests.support.servers import on_both_stores
from tests.support.steps import queue
from tests.support.timeline import OUTSIDE_JOB, OWN_JOB, PLAN, Timeline, report, site

NEW_TARGET = """
[steps.stock]
layer = "cube"
needs = ["feed"]
select = "select 2"

[jobs.global]
targets = ["sales", "stock"]
trigger = "plan"
"""


def verdict(caller, name="Singapore", when=None):
    found = site(caller, name, when)
    return found.status, *(job.cause for job in found.freshness.jobs)


@on_both_stores
def test_a_good_night_goes_from_pending_to_ready(admin, timeline):
    timeline.tick("2025-03-11T16:00Z")
    assert verdict(admin) == ("pending", None)
    assert site(admin, "Singapore").sentence == (
        "The data is complete to Tuesday 16:00 Singapore time. "
        "The rest of yesterday should arrive at about 04:00."
    )
    timeline.end("feed", "2025-03-11T16:30Z")
    assert site(admin, "Singapore").freshness.next_ready_at == at("2025-03-11T19:30Z")
    timeline.end("sales", "2025-03-11T19:40Z")
    found = site(admin, "Singapore")
    assert (found.status, found.freshness.data_through) == ("ready", at("2025-03-11T16:00Z"))
    assert verdict(admin, when="2025-03-11T19:00Z") == ("pending", None)
    assert verdict(admin, when="2025-03-11T11:00Z")[0] == "unknown"


def test_a_new_target_is_not_green_until_it_is_built(admin, timeline, define):
    timeline.whole_run("2025-03-11T16:00Z", "2025-03-11T16:30Z", "2025-03-11T19:00Z")
    define(NEW_TARGET)
    assert verdict(admin) == ("unknown", "new_target")
    assert site(admin, "Singapore").sentence.startswith("Some of the data has never arrived.")
    # It hides no trouble: London still needs the midnight run.
    assert verdict(admin, "London", "2025-03-12T09:00Z") == ("late", "not_started")

    timeline.whole_run("2025-03-12T00:00Z", "2025-03-12T00:10Z", "2025-03-12T00:20Z")
    timeline.end("stock", "2025-03-12T00:30Z")
    assert verdict(admin) == ("ready", None)


def test_a_new_target_does_not_hide_another_job_that_is_late(admin, timeline, define, clock):
    timeline.whole_run("2025-03-11T16:00Z", "2025-03-11T16:30Z", "2025-03-11T19:00Z")
    define(OUTSIDE_JOB + NEW_TARGET)
    report(admin, "2025-03-11T08:00Z", "2025-03-11T09:00Z")
    clock.set("2025-03-12T02:00Z")
    assert verdict(admin) == ("late", "new_target", "not_reported")


def test_pending_while_the_serving_run_is_still_to_come(admin, timeline, clock):
    clock.set("2025-03-11T15:30Z")
    assert verdict(admin, "Tokyo") == ("pending", None)
    assert site(admin, "Tokyo").freshness.next_ready_at == at("2025-03-11T20:00Z")


def test_a_start_that_passes_with_no_run_is_at_risk_then_late(admin, timeline):
    assert verdict(admin, when="2025-03-11T16:04Z") == ("pending", None)
    assert verdict(admin, when="2025-03-11T16:06Z") == ("at_risk", "not_started")
    assert verdict(admin, when="2025-03-12T00:59:59Z") == ("at_risk", "not_started")
    assert verdict(admin, when="2025-03-12T01:00Z") == ("late", "not_started")


def test_a_failure_is_at_risk_until_a_rerun_is_on_course(admin, workspace, timeline):
    timeline.tick("2025-03-11T16:00Z")
    timeline.end("feed", "2025-03-11T16:10Z", error=BynineError("tenant 9's row is bad"))
    assert verdict(admin) == ("at_risk", "failed")
    queue(workspace, "global")
    timeline.start_steps()
    assert verdict(admin) == ("pending", None)


def test_a_cancelled_run_is_not_called_a_failure(admin, workspace, timeline, clock):
    clock.set("2025-03-11T16:00Z")
    cancel(workspace, queue(workspace, "global"))
    assert verdict(admin) == ("at_risk", "cancelled")


def test_only_an_admin_sees_the_error(admin, super_user, timeline):
    timeline.tick("2025-03-11T16:00Z")
    timeline.end("feed", "2025-03-11T16:10Z", error=BynineError("tenant 9's row is bad"))
    user = super_user("Singapore")
    [theirs] = freshness.detail(user, site(user, "Singapore"))
    assert [table.name for table in theirs.tables if table.failed] == ["feed"]
    assert "tenant 9" not in repr([theirs, site(user, "Singapore"), site(user, "Singapore").cause])
    assert freshness.detail(admin, site(admin, "Singapore"))[0].error == "tenant 9's row is bad"


def test_a_green_run_on_a_dead_feed_is_not_fresh(admin, timeline):
    timeline.tick("2025-03-11T16:00Z")
    timeline.end("feed", "2025-03-11T16:05Z", through="2025-03-11T08:00Z")
    assert verdict(admin) == ("at_risk", "stale")  # three hours before the run ends
    timeline.end("sales", "2025-03-11T19:00Z")
    assert verdict(admin) == ("at_risk", "stale")
    [detail] = freshness.detail(admin, site(admin, "Singapore"))
    assert [t.name for t in detail.tables if t.is_behind and t.is_input] == ["feed"]


def test_a_hung_step_shows_hours_before_the_deadline(admin, timeline, clock):
    timeline.tick("2025-03-11T16:00Z")
    clock.set("2025-03-11T19:25Z")
    assert verdict(admin) == ("pending", None)
    clock.set("2025-03-11T19:35Z")
    assert verdict(admin) == ("at_risk", "slow")
    assert site(admin, "Singapore").sentence.endswith("at about 09:10, after the 09:00 deadline.")


def test_a_run_that_waits_for_the_one_before_is_forecast_behind_it(admin, timeline):
    timeline.whole_run("2025-03-11T16:00Z", "2025-03-11T17:00Z", "2025-03-11T20:00Z")
    timeline.whole_run("2025-03-12T00:00Z", "2025-03-12T01:00Z", "2025-03-12T04:00Z")
    timeline.tick("2025-03-12T08:00Z")
    timeline.end("feed", "2025-03-12T14:00Z")
    timeline.tick("2025-03-12T16:30Z")
    assert verdict(admin) == ("pending", None)
    assert site(admin, "Singapore").freshness.next_ready_at == at("2025-03-12T21:00Z")


def test_a_paused_job_is_at_risk_before_its_start(admin, timeline, clock):
    clock.set("2025-03-11T15:30Z")
    jobs.set_paused(admin, "global", True)
    assert verdict(admin, "Tokyo") == ("at_risk", "paused")
    assert site(admin, "Tokyo").freshness.next_ready_at is None


def test_the_plans_own_shortfall_is_partial_and_says_when_the_rest_comes(admin, legacy):
    report(admin, "2025-07-06T15:00Z", "2025-07-06T20:00Z")
    found = site(admin, "Singapore", "2025-07-07T08:55+08:00")
    assert found.status == "partial"
    assert found.sentence == (
        "The data is complete to Sunday 23:00 Singapore time. "
        "The last hour should arrive at about 12:00."
    )
    report(admin, "2025-07-06T23:00Z", "2025-07-07T03:50Z")
    assert verdict(admin, when="2025-07-07T11:50+08:00") == ("ready", None)


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("2025-03-11T20:59Z", ("pending", None)),
        ("2025-03-11T21:01Z", ("at_risk", "not_reported")),
        ("2025-03-12T01:00Z", ("late", "not_reported")),
        ("2025-03-15T02:00Z", ("day_off", None)),
        ("2025-03-11T11:59Z", ("unknown", "never_ran")),
    ],
)
def test_an_outside_run_has_the_budget_in_which_to_report(admin, legacy, when, expected):
    report(admin, "2025-03-11T08:00Z", "2025-03-11T12:00Z")
    assert verdict(admin, when=when) == expected


def test_an_outside_run_belongs_to_the_nearest_start(admin, legacy):
    report(admin, "2025-03-11T11:00Z", "2025-03-11T16:30Z", failed=True)
    assert verdict(admin, when="2025-03-11T17:00Z") == ("pending", None)
    report(admin, "2025-03-11T15:58Z", "2025-03-11T16:40Z", failed=True)
    assert verdict(admin, when="2025-03-11T17:00Z") == ("at_risk", "failed")


def test_an_outside_rerun_of_old_dates_takes_nothing_away(admin, legacy):
    report(admin, "2025-03-11T16:00Z", "2025-03-11T19:00Z")
    report(admin, "2025-03-11T20:00Z", "2025-03-11T21:00Z", through="2025-02-01T00:00Z")
    assert verdict(admin, when="2025-03-12T00:00Z") == ("ready", None)


def test_a_site_has_the_oldest_of_its_jobs(admin, legacy, define):
    define(OUTSIDE_JOB.replace("legacy", "finance"))
    report(admin, "2025-03-11T16:00Z", "2025-03-11T19:00Z")
    assert verdict(admin, when="2025-03-12T01:00Z") == ("unknown", None, "never_ran")
    report(admin, "2025-03-11T08:00Z", "2025-03-11T09:00Z", job="finance")
    found = site(admin, "Singapore", "2025-03-12T01:00Z")
    assert (found.status, found.freshness.data_through) == ("late", at("2025-03-11T08:00Z"))
    assert found.sentence.startswith("Data from 'finance' is complete to Tuesday 16:00 Singapore")


def test_with_a_job_for_each_schedule_a_site_waits_for_its_own(admin, define):
    each = '[jobs.{0}]\nexternal = true\ntrigger = {{ schedule = "{0}" }}\n'
    define(PLAN + each.format("asia") + each.format("europe"))
    report(admin, "2025-03-11T16:00Z", "2025-03-11T19:00Z", job="asia")
    assert [site(admin, name).status for name in ("Singapore", "London")] == ["ready", "unknown"]


DAILY_AT = '{{ cron = "0 {} * * *", zone = "Asia/Singapore" }}'


@pytest.mark.parametrize(
    ("trigger", "when", "expected"),
    [
        (DAILY_AT.format(3), "2025-03-11T17:00Z", ("pending", None)),
        (DAILY_AT.format(3), "2025-03-11T22:00Z", ("at_risk", "not_reported")),
        (DAILY_AT.format(12), "2025-03-11T17:00Z", ("at_risk", "not_due")),
        ('{ every = "2h" }', "2025-03-11T17:00Z", ("pending", None)),
        ('{ delay = "5m" }', "2025-03-11T16:00:30Z", ("pending", None)),
        ('{ delay = "5m" }', "2025-03-11T19:00Z", ("at_risk", "not_reported")),
    ],
)
def test_a_job_on_a_trigger_of_its_own(admin, define, trigger, when, expected):
    define(
        PLAN.replace('"Mon-Fri" }', '"Mon-Fri", jobs = ["legacy"] }')
        + OUTSIDE_JOB.replace('"plan"', trigger)
    )
    hour = "03-10T19" if "cron" in trigger else "03-11T15"
    report(admin, f"2025-{hour}:00Z", f"2025-{hour}:50Z")
    assert verdict(admin, when=when) == expected


def test_a_job_on_its_own_trigger_is_on_course_while_it_runs(admin, workspace, timeline, define):
    define(
        PLAN.replace('"Mon-Fri" }', '"Mon-Fri", jobs = ["global"] }')
        + OWN_JOB.replace('"plan"', '{ cron = "5 * * * *", zone = "UTC" }')
    )
    timeline.tick("2025-03-11T14:30Z")
    timeline.whole_run("2025-03-11T15:05Z", "2025-03-11T15:10Z", "2025-03-11T15:20Z")
    timeline.tick("2025-03-11T16:05Z")
    assert verdict(admin) == ("pending", None)

    # The next start does not clear a failure, or the status would change with every run.
    timeline.end("feed", "2025-03-11T16:10Z", error=BynineError("a row is bad"))
    timeline.tick("2025-03-11T17:05Z")
    assert verdict(admin) == ("at_risk", "failed")


def test_each_day_is_judged_under_the_plan_then_in_force(admin, legacy, define, clock):
    define('[schedules]\nasia = { at = "17:00", zone = "Europe/London" }')
    clock.set("2025-08-20T00:00Z")
    for day in ("07-06", "08-10"):
        report(admin, f"2025-{day}T15:00Z", f"2025-{day}T19:00Z")
    assert verdict(admin, when="2025-07-07T01:00Z")[0] == "partial"
    assert verdict(admin, when="2025-08-11T01:00Z")[0] == "late"


def test_a_plan_adopted_after_the_serving_run_does_not_rewrite_that_day(
    admin, legacy, define, clock
):
    report(admin, "2025-07-31T15:00Z", "2025-07-31T19:00Z")
    define('[schedules]\nasia = { at = "17:00", zone = "Europe/London" }')
    clock.advance(minutes=1)
    assert verdict(admin)[0] == "partial"


def test_sites_come_by_need_and_planned_ones_only_by_name(admin, super_user, legacy, define):
    define('[sites.Lima]\nzone = "America/Lima"\nplanned = true')
    report(admin, "2025-07-31T15:00Z", "2025-07-31T19:00Z")
    found = [(each.name, each.status) for each in freshness.sites(admin)]
    assert found == [("London", "late"), ("Singapore", "partial"), ("Tokyo", "ready")]
    assert [each.name for each in freshness.sites(admin, region="asia")] == ["Singapore", "Tokyo"]
    assert [each.name for each in freshness.sites(super_user("Tokyo"), own=True)] == ["Tokyo"]
    assert site(admin, "lima").name == "Lima"
    with pytest.raises(NotFoundError, match="Did you mean 'Tokyo'"):
        site(admin, "Tokio")
    with pytest.raises(InputError, match="known from"):
        site(admin, "Tokyo", "0202-01-01T00:00Z")


def test_no_job_and_no_plan(admin, define):
    define('[sites.Oslo]\nzone = "Europe/Oslo"')
    assert (site(admin, "Oslo").status, site(admin, "Oslo").freshness.jobs) == ("unknown", ())
    define(OUTSIDE_JOB)
    report(admin, "2025-03-11T22:00Z", "2025-03-11T22:30Z")
    assert verdict(admin, "Oslo") == ("late", "not_due")


CUTOFF = at("2025-03-11T16:00Z")
instants = st.integers(-30, 30).map(lambda n: CUTOFF + timedelta(minutes=30 * n))
mishaps = st.sampled_from([None, Cause.FAILED])
attempts = st.builds(RunSummary, st.just(1), instants, instants, st.none() | instants, mishaps)
progress = st.builds(
    JobProgress,
    name=st.just("job"),
    data_through=st.none() | instants,
    runtime=st.just(timedelta(hours=4)),
    starts=st.sets(instants, max_size=4).map(sorted).map(tuple),
    external=st.booleans(),
    paused=st.booleans(),
    last=st.none() | attempts,
    running=st.none() | attempts,
    queued_for=st.none() | instants,
)


@given(st.lists(progress, max_size=3), instants, instants)
def test_nothing_but_data_through_makes_a_site_green(states, start, now):
    short = max(CUTOFF - start, timedelta())
    deadline = CUTOFF + timedelta(hours=9)
    made = Promise("partial" if short else "full", "s", start, deadline, CUTOFF, deadline, short)
    status = site_freshness(made, states, now).status
    known = bool(states) and all(job.last for job in states)
    assert (status == "ready") == (known and all(job.has(CUTOFF) for job in states))
    assert (status in ("ready", "partial")) == (
        known and all(job.has(min(start, CUTOFF)) for job in states)
    )
    assert status not in ("pending", "at_risk") or now < deadline


def test_a_rate_job_run_by_hand_has_one_next_start_for_next_and_freshness(
    admin, define, workspace, clock
):
    hourly = OWN_JOB.replace('"plan"', '{ every = "1h" }')
    define(PLAN.replace('"Mon-Fri" }', '"Mon-Fri", jobs = ["global"] }') + hourly)
    timeline = Timeline(workspace, clock)
    timeline.whole_run("2025-03-12T12:00Z", "2025-03-12T12:01Z", "2025-03-12T12:02Z")
    clock.set("2025-03-12T12:20Z")
    jobs.start(admin, "global")
    timeline.whole_run("2025-03-12T12:20Z", "2025-03-12T12:21Z", "2025-03-12T12:22Z")
    assert jobs.next_starts(admin, "global")[0].at == at("2025-03-12T13:00Z")
    assert site(admin, "London").freshness.next_ready_at == at("2025-03-12T13:02Z")


def test_an_outside_rate_is_counted_from_its_last_run(admin, define, clock):
    hourly = OUTSIDE_JOB.replace('"plan"', '{ every = "1h" }')
    define(PLAN.replace('"Mon-Fri" }', '"Mon-Fri", jobs = ["legacy"] }') + hourly)
    clock.set("2025-03-12T12:30Z")
    report(admin, "2025-03-12T12:10Z", "2025-03-12T12:12Z")
    assert jobs.next_starts(admin, "legacy")[0].at == at("2025-03-12T13:10Z")
    assert site(admin, "London").freshness.next_ready_at == at("2025-03-12T13:12Z")


def test_a_job_too_long_for_its_start_is_at_risk_before_it_starts(admin, legacy):
    report(admin, "2025-03-11T00:00Z", "2025-03-11T08:30Z")
    assert verdict(admin, "Singapore", "2025-03-11T15:59Z")[0] == "ready"
    assert verdict(admin, "Tokyo", "2025-03-11T15:30Z") == ("at_risk", "too_long")


def test_a_table_that_another_job_held_back_is_stale_and_no_new_target():
    cutoff = at("2025-03-12T00:00Z")
    promise = Promise("full", "a", cutoff, cutoff, cutoff, cutoff + timedelta(hours=9), timedelta())
    job = JobProgress(
        "global",
        cutoff - timedelta(hours=1),
        timedelta(hours=1),
        last=RunSummary(1, cutoff, cutoff, cutoff),
        old_targets_through=cutoff,
        held_back=("A file is set aside.",),
    )
    found = site_freshness(promise, [job], cutoff + timedelta(hours=2))
    assert (found.status, found.jobs[0].cause) == ("at_risk", "stale")
