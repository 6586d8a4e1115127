"""When recovery tries, what it repeats, and when it stops. See `company` for the times."""

from datetime import timedelta

import pytest

from core.engine import scheduler
from core.errors import BynineError, InputError
from core.services import jobs, problems, runs
from core.store import runtimes
from core.store.workspace import Workspace
from tests.recovery.conftest import PIPELINE
from tests.support.clock import at
from tests.support.engine import cancel, log
from tests.support.servers import on_both_stores
from tests.support.timeline import PLAN, site


@on_both_stores
def test_a_short_outage_is_mended_by_a_run_of_only_what_is_behind(company, admin):
    company.minutes["people"] = company.minutes["staff"] = 0
    company.take_down("orders")
    company.run_until("2025-03-11T16:00:45Z")
    company.faults.clear()
    company.run_until("2025-03-11T23:00Z")

    failed, recovery = company.runs()
    assert (failed.status, recovery.status) == ("failed", "succeeded")
    assert (recovery.recovers, recovery.schedule) == (failed.id, "asia")
    assert recovery.started_at == at("2025-03-11T16:01Z")
    assert company.ran(recovery) == ["orders", "sales"]
    assert recovery.data_through == at("2025-03-11T16:00Z")
    assert site(admin, "Tokyo").status == "ready"
    assert problems.listing(admin) == []


def test_pauses_grow_to_15_minutes_until_the_next_start_takes_over(down):
    down.run_until("2025-03-12T00:04Z")
    starts, found = down.starts(), down.runs()
    assert starts[:7] == ["16:00", "16:01", "16:03", "16:07", "16:15", "16:30", "16:45"]
    assert starts[-4:] == ["23:45", "00:00", "00:01", "00:03"]
    assert {run.recovers for run in found[1:-3]} == {found[0].id}
    assert [run.recovers for run in found[-3:]] == [None, found[-3].id, found[-3].id]


def test_it_goes_on_past_the_deadline(down, admin, clock):
    down.define(text=(PLAN + PIPELINE).replace('"plan"', '{ schedule = "asia" }'))
    down.run_until("2025-03-11T16:20Z")
    clock.set("2025-03-12T03:00Z")
    down.run_until("2025-03-12T03:05Z")
    late = site(admin, "Tokyo")
    assert late.status == "late"
    assert "so bynine tries again at 12:15" in late.sentence
    down.faults.clear()
    down.run_until("2025-03-12T05:00Z")
    assert site(admin, "Tokyo").status == "ready"


def test_a_site_stays_pending_while_the_next_try_would_be_in_time(down, admin):
    down.run_until("2025-03-11T16:10Z")
    waiting = site(admin, "Tokyo")
    assert (waiting.status, waiting.cause) == ("pending", "")
    assert waiting.sentence.endswith(
        "A source could not be read, so bynine tries again at 01:15. "
        "If that works, the data should arrive at about 02:45."
    )
    down.run_until("2025-03-11T22:29Z")
    assert site(admin, "Tokyo").status == "pending"
    down.run_until("2025-03-11T22:31Z")
    assert [site(admin, name).status for name in ("Tokyo", "Singapore")] == ["at_risk", "pending"]
    assert site(admin, "Tokyo").sentence.endswith("at about 09:15, after the 09:00 deadline.")


def test_a_site_is_pending_at_every_moment_of_a_recovery_that_is_in_time(company, admin, clock):
    company.take_down("orders")
    company.run_until("2025-03-11T16:00Z")
    said = set()
    while (found := site(admin, "Tokyo")).status == "pending":
        said.add("trying again now" in found.sentence)
        if clock() >= at("2025-03-11T17:35Z"):
            company.faults.clear()
        company.run_until(clock() + timedelta(minutes=4))
    assert (found.status, said) == ("ready", {False, True})


def test_with_no_engine_nothing_is_promised(down, admin, clock):
    down.run_until("2025-03-11T16:10Z")
    clock.advance(minutes=1)
    found = site(admin, "Tokyo")
    assert found.status == "at_risk"
    assert "tries again" not in found.sentence


def test_what_needs_a_person_is_never_repeated(company, admin):
    company.faults["sales"] = BynineError("There is no column 'total'.")
    company.run_until("2025-03-11T23:00Z")
    assert len(company.runs()) == 1
    assert site(admin, "Tokyo").status == "at_risk"


def test_beside_a_failure_that_needs_a_person_the_rest_is_brought(down, admin):
    down.faults["people"] = BynineError("The password was refused.")
    down.run_until("2025-03-11T16:02Z")
    assert site(admin, "Tokyo").status == "at_risk"
    del down.faults["orders"]
    down.run_until("2025-03-11T23:00Z")
    assert [down.ran(run) for run in down.runs()[1:]] == [["orders"], ["orders", "sales"]]
    assert [each.subject for each in problems.listing(admin)] == ["people"]


def test_it_stops_when_the_cause_turns_out_to_need_a_person(down):
    down.run_until("2025-03-11T16:02Z")
    down.faults["orders"] = BynineError("The password was refused.")
    down.run_until("2025-03-11T23:00Z")
    assert down.starts() == ["16:00", "16:01", "16:03"]


def test_nothing_is_rebuilt_until_a_replica_has_what_a_site_needs(company, admin):
    company.faults["orders"] = "2025-03-11T14:00Z"
    company.run_until("2025-03-11T17:32Z")
    assert "A replica is behind, so bynine tries again at 02:33" in site(admin, "Tokyo").sentence
    company.faults["orders"] = "2025-03-11T14:59Z"
    company.run_until("2025-03-11T17:35Z")
    company.faults["orders"] = "2025-03-11T15:30Z"  # past Tokyo's midnight, but not Singapore's
    company.run_until("2025-03-11T18:50Z")
    assert [site(admin, name).status for name in ("Tokyo", "Singapore")] == ["ready", "pending"]
    company.faults.clear()
    company.run_until("2025-03-11T23:00Z")
    look, rebuild = ["orders"], ["orders", "sales"]
    assert [company.ran(run) for run in company.runs()[1:]] == [look, look, rebuild, look, rebuild]
    assert site(admin, "Singapore").status == "ready"


def test_tenants_get_no_package_for_each_look_at_a_replica(company, admin):
    text = (PLAN + PIPELINE).replace('["sales", "staff"]', '["sales", "send"]')
    company.define('[steps.send]\nlayer = "ods"\nextract = "orders"\nformat = "csv"', text)
    company.faults = dict.fromkeys(["orders", "send"], "2025-03-11T14:00Z")
    company.run_until("2025-03-11T17:02Z")
    company.faults.clear()
    company.run_until("2025-03-11T23:00Z")
    tries = [company.ran(run) for run in company.runs()[1:]]
    assert tries == [["orders"], ["orders", "sales"], ["send"]]
    assert site(admin, "Tokyo").status == "ready"


def test_a_program_with_no_needs_runs_again_only_once_data_has_come(company):
    text = (PLAN + PIPELINE).replace('["sales", "staff"]', '["sales", "refresh"]')
    company.define('[steps.refresh]\nlayer = "cube"\ncommand = ["refresh"]', text)
    company.faults["orders"], company.minutes["refresh"] = "2025-03-11T14:00Z", 0
    company.run_until("2025-03-11T17:02Z")
    company.faults.clear()
    company.run_until("2025-03-11T23:00Z")
    tries = [company.ran(run) for run in company.runs()[1:]]
    assert tries == [["orders"], ["orders", "refresh", "sales"]]


def test_a_job_that_a_sites_job_reads_from_recovers_and_then_so_does_its_reader(company, admin):
    text = (PLAN + PIPELINE).replace('select = "select * from orders"', 'needs = ["people"], SQL')
    company.define(
        '[jobs.feed]\ntargets = ["orders"]\ntrigger = { cron = "0 16 * * *", zone = "UTC" }',
        text.replace("SQL", 'select = "select * from orders"'),
    )
    company.take_down("orders")
    company.run_until("2025-03-11T18:05Z")
    assert site(admin, "Tokyo").status == "pending"
    company.faults.clear()
    company.run_until("2025-03-11T23:00Z")
    assert company.runs(job="feed")[-1].status == "succeeded"
    assert [company.ran(run) for run in company.runs()[1:]] == [["sales"]]
    assert site(admin, "Tokyo").status == "ready"


def test_a_try_makes_no_retries_of_its_own(company):
    company.minutes["people"] = company.minutes["staff"] = 0
    company.drop_connection("orders")
    company.run_until("2025-03-11T16:02Z")
    retries = [sum("Retry" in line for line in log(company.workspace, r)) for r in company.runs()]
    assert retries == [3, 0]


def test_nothing_is_tried_while_no_site_lacks_data(company):
    company.run_until("2025-03-15T07:00Z")  # a Saturday
    company.take_down("orders")
    company.run_until("2025-03-15T15:00Z")
    assert [run.status for run in company.runs("2025-03-15T07:00Z")] == ["failed"]


@pytest.mark.parametrize(
    ("job", "tries"),
    [
        ('trigger = "plan"\nrecover = false', 0),
        ('trigger = { cron = "0 16 * * *", zone = "UTC" }', 0),
        ('trigger = { cron = "0 16 * * *", zone = "UTC" }\nrecover = true', 3),
    ],
)
def test_it_is_on_for_jobs_that_a_site_waits_for_unless_the_job_says(down, job, tries):
    down.define(text=(PLAN + PIPELINE).replace('trigger = "plan"', job))
    down.run_until("2025-03-11T16:10Z")
    assert len(down.runs()) == 1 + tries


def test_an_outside_job_cannot_be_recovered(define):
    with pytest.raises(InputError, match="cannot recover"):
        define("[jobs.legacy]\nexternal = true\nrecover = true")


def test_turning_it_off_ends_an_episode(down):
    down.run_until("2025-03-11T16:02Z")
    down.define("recover = false")
    down.run_until("2025-03-11T23:00Z")
    assert down.starts() == ["16:00", "16:01"]


def test_a_pause_holds_the_tries_until_the_job_is_resumed(down, admin):
    down.run_until("2025-03-11T16:02Z")
    jobs.set_paused(admin, "global", True)
    down.run_until("2025-03-11T18:00Z")
    assert site(admin, "Tokyo").status == "at_risk"
    jobs.set_paused(admin, "global", False)
    down.run_until("2025-03-11T18:01Z")
    assert down.starts() == ["16:00", "16:01", "18:00"]


@pytest.mark.parametrize("which", ["the first run", "a try"])
def test_a_cancel_ends_the_episode(company, which):
    company.take_down("orders")
    company.run_until("2025-03-11T16:10Z")
    company.faults.clear()
    if which == "a try":
        company.run_until("2025-03-11T17:40Z")
    cancel(company.workspace, company.runs()[-1])
    company.run_until("2025-03-11T23:00Z")
    assert company.runs()[-1].status == "cancelled"


def test_a_persons_rerun_leaves_recovery_nothing_to_do(down, admin):
    down.run_until("2025-03-11T16:20Z")
    down.faults.clear()
    runs.rerun(admin, down.runs()[0].id)
    down.run_until("2025-03-11T23:00Z")
    assert (down.runs()[-1].requested_by, down.runs()[-1].status) == ("admin", "succeeded")


@on_both_stores
def test_after_a_restart_one_of_several_workers_makes_the_try(down, clock, store_url):
    down.run_until("2025-03-11T16:02Z")
    clock.set("2025-03-11T19:00Z")
    others = [Workspace(down.workspace.home, clock, store_url) for _ in range(2)]
    fired = [scheduler.tick(each) for each in others]
    for each in others:
        each.close()
    assert [[run.reason for run in each] for each in fired] == [
        [f"Recovery of run {down.runs()[0].id}, try 2"],
        [],
    ]


def test_after_downtime_the_start_that_was_missed_takes_over(down, clock):
    down.run_until("2025-03-11T16:02Z")
    clock.set("2025-03-12T00:30Z")
    assert [run.recovers for run in scheduler.tick(down.workspace)] == [None]


def test_a_start_waits_for_a_try_that_brings_the_data_sooner(down):
    down.run_until("2025-03-11T23:20Z")
    down.faults.clear()
    down.run_until("2025-03-12T03:00Z")
    assert down.starts()[-2:] == ["23:30", "01:00"]
    assert [run.status for run in down.runs()[-2:]] == ["succeeded", "succeeded"]


@pytest.mark.parametrize(
    ("hangs_from", "start"), [("2025-03-11T18:00Z", "00:00"), ("2025-03-11T22:00Z", "01:00")]
)
def test_a_try_that_hangs_gives_way_to_the_start(down, hangs_from, start):
    down.run_until(at(hangs_from) - timedelta(minutes=1))
    down.faults.clear()
    down.minutes["orders"] = 1000
    down.run_until(hangs_from)
    down.minutes["orders"] = 30
    down.run_until("2025-03-12T03:00Z")
    hung, scheduled = down.runs()[-2:]
    assert hung.error == "Cancelled by the next scheduled start."
    assert (down.starts()[-1], scheduled.status) == (start, "succeeded")


def test_no_try_is_made_that_would_put_the_next_start_over_its_budget(down, admin):
    down.define(text='[plan]\nbudget = "2h"\n' + PLAN + PIPELINE)
    down.run_until("2025-03-12T00:00Z")
    assert down.starts()[-2:] == ["23:00", "00:00"]


def test_a_cron_start_is_not_skipped_for_a_try(down):
    trigger = '{ cron = "0 16,17 * * *", zone = "UTC" }\nrecover = true'
    down.define(text=(PLAN + PIPELINE).replace('"plan"', trigger))
    down.run_until("2025-03-11T16:02Z")
    down.faults.clear()
    down.run_until("2025-03-11T23:00Z")
    assert down.starts() == ["16:00", "16:01", "16:03", "17:33"]


def test_tries_do_not_put_a_delay_off(down):
    down.define(text=(PLAN + PIPELINE).replace('"plan"', '{ delay = "2h" }\nrecover = true'))
    down.run_until("2025-03-11T17:00Z")
    scheduled = [run for run in down.runs("2025-03-11T15:00Z") if not run.recovers]
    assert [f"{run.started_at:%H:%M}" for run in scheduled] == ["15:00", "17:00"]


def test_a_frequent_job_does_not_add_a_try_to_every_start(down):
    down.define(text=(PLAN + PIPELINE).replace('"plan"', '{ every = "2m" }\nrecover = true'))
    down.run_until("2025-03-11T15:20Z")
    assert sum(bool(run.recovers) for run in down.runs("2025-03-11T15:00Z")) == 1


def test_tries_do_not_count_among_a_jobs_runtimes(company):
    company.faults["orders"] = "2025-03-11T14:00Z"
    company.run_until("2025-03-11T19:00Z")
    with company.workspace.store.read() as session:
        measured = runtimes.job_runtimes(session, "global")
    assert (measured.count, measured.typical) == (2, timedelta(minutes=90))
