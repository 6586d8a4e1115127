import io
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.engine import scheduler
from core.errors import BynineError, InputError
from core.model.alerts import AlertKind
from core.model.problems import Hold, ProblemKind
from core.monitoring.alerts import evaluate, message, send
from core.services import alerts, definitions, external_runs
from core.store import key_values
from core.store.alerts import Alert
from core.store.workspace import Workspace
from core.timing import zones
from tests.support.processes import free_port, wait_for
from tests.support.servers import on_both_stores
from tests.support.timeline import OUTSIDE_JOB, OWN_JOB, PLAN, Timeline, report

NO_CLOCK_CHANGE = "2025-07-06T12:00Z"


@pytest.fixture
def told(workspace, clock, hook):
    """Looks and sends at an instant, and returns the titles of the new messages."""

    def look(when=None):
        if when:
            clock.set(when)
        before = len(hook.messages)
        evaluate.look(workspace)
        send.send_due(workspace)
        return [each["title"].removeprefix("bynine: ") for each in hook.messages[before:]]

    return look


def channel(hook, audience="admins = true", name="team"):
    return f'[alerts.{name}]\nurl = "{hook.url}/{name}"\n{audience}\n'


@pytest.fixture
def summer(define, admin, clock):
    """Tokyo alone, whose serving run starts at 15:00Z and whose deadline is 00:00Z."""
    clock.set(NO_CLOCK_CHANGE)
    define(PLAN.partition("[sites]")[0] + '[sites.Tokyo]\nzone = "Asia/Tokyo"\n' + OUTSIDE_JOB)
    report(admin, "2025-07-06T07:00Z", "2025-07-06T11:00Z")


@on_both_stores
def test_at_risk_late_and_recovered_are_each_told_once(admin, define, summer, hook, told):
    define(channel(hook, 'sites = ["Tokyo"]'))
    assert told("2025-07-06T16:00Z") == []
    assert told("2025-07-06T20:01Z") == ["Tokyo is at risk"]
    assert told("2025-07-06T22:00Z") == []
    assert told("2025-07-07T00:00Z") == ["Tokyo is late"]
    assert hook.messages[-1]["message"] == (
        "Late: Tokyo. The data is complete to Sunday 16:00 Tokyo time. The rest of yesterday "
        "should arrive at about 12:00. The job 'legacy' has not reported its run. "
        "As of Mon 7 Jul 2025 09:00 Tokyo."
    )
    assert told("2025-07-07T03:00Z") == []
    report(admin, "2025-07-06T23:00Z", "2025-07-07T03:00Z")
    assert told() == ["Tokyo has recovered"]
    assert told("2025-07-07T04:00Z") == []


def test_restarted_and_rival_workers_tell_it_once(workspace, define, summer, clock, hook):
    define(channel(hook, 'regions = ["Asia"]'))
    clock.set("2025-07-07T00:00Z")

    def work(_):
        own = Workspace(workspace.home, clock)
        evaluate.look(own)
        send.send_due(own)
        own.close()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(6)))
    assert [each["title"] for each in hook.messages] == ["bynine: Tokyo is late"]


def test_a_refused_message_is_tried_again_until_it_is_taken(admin, define, summer, hook, told):
    define(channel(hook, 'sites = ["Tokyo"]'))
    hook.status = 500
    assert told("2025-07-07T00:00:00Z") == told("2025-07-07T00:00:29Z") == []
    assert told("2025-07-07T00:00:30Z") == told("2025-07-07T00:01:29Z") == []
    [health] = alerts.channels(admin)
    assert (hook.calls, health.waiting) == (2, 1)
    assert "500" in health.error
    hook.status = 200
    assert told("2025-07-07T00:01:30Z") == ["Tokyo is late"]
    assert told("2025-07-07T01:00Z") == []
    assert alerts.channels(admin)[0].error is None


def test_a_hanging_server_holds_up_neither_the_store_nor_other_channels(
    workspace, define, summer, clock, hook, mail
):
    define(channel(hook) + f'[alerts.mail]\nurl = "{mail.url}"\nadmins = true')
    clock.set("2025-07-07T00:00Z")
    evaluate.look(workspace)
    hook.open.clear()
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send.send_due, workspace)
        wait_for(lambda: mail.messages and hook.calls)
        with workspace.store.write():
            assert not sending.done()
        hook.open.set()
    assert mail.messages[0]["Subject"] == "bynine: Tokyo is late"
    assert len(hook.messages) == 1


def test_a_worker_that_dies_while_sending_leaves_the_message_to_another(
    workspace, define, summer, clock, hook, told, monkeypatch
):
    define(channel(hook))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(send, "send", lambda *_: 1 / 0)
        told("2025-07-07T00:00Z")
    assert told("2025-07-07T00:01Z") == []
    assert told("2025-07-07T00:02:01Z") == ["Tokyo is late"]


def test_500_late_sites_make_one_message_and_planned_ones_none(admin, define, summer, hook, told):
    sites = "".join(
        f'[sites.S{n}]\nzone = "Asia/Tokyo"\nplanned = {str(n >= 499).lower()}\n'
        for n in range(520)
    )
    define(sites + channel(hook))
    assert told("2025-07-07T00:00Z") == ["500 sites are late"]
    assert "Late: Tokyo, S0, S1, S2, S3 and 495 more." in hook.messages[0]["message"]
    assert len(hook.messages[0]["message"]) < 500


def test_an_error_goes_to_admins_alone_and_without_secrets(define, timeline, hook, told):
    define(
        channel(hook)
        + channel(hook, 'sites = ["Singapore"]', "office")
        + '[connections.db]\nurl = "postgresql://u:hunter2secret@127.0.0.1/db"'
    )
    timeline.tick("2025-03-11T16:00Z")
    timeline.end("feed", "2025-03-11T16:10Z", error=BynineError("row 9 and hunter2secret\nmore"))
    told()
    said = {each["path"]: each["message"] for each in hook.messages}
    assert (
        "Failed: global. Run 2 failed at Tue 11 Mar 2025 16:10 UTC.\nfeed: row 9 and ***\n"
        in said["/team"]
    )
    assert "At risk: Singapore." in said["/office"]
    assert "row 9" not in said["/office"] and "Tokyo" not in said["/office"]


def test_imported_history_is_not_news(admin, define, summer, hook, told):
    define(channel(hook))
    rows = [f"legacy,2025-06-{d:02}T07:00Z,2025-06-{d:02}T14:00Z,failed" for d in range(1, 30)]
    rows.append("legacy,2025-07-05T23:00Z,2025-07-06T01:00Z,failed")
    external_runs.import_file(
        admin, "old.csv", "\n".join(["job,started,finished,status", *rows]).encode()
    )
    assert told() == []


def test_an_outside_job_that_never_reports(admin, define, summer, hook, told):
    define('[sites.Tokyo]\nzone = "Asia/Tokyo"\nplanned = true\n' + channel(hook))
    assert told() == told("2025-07-06T19:59Z") == []
    assert told("2025-07-06T20:00Z") == ["legacy never started"]
    assert told("2025-07-07T03:00Z") == []


@pytest.fixture
def own(define, workspace, clock, hook):
    clock.set(NO_CLOCK_CHANGE)
    define(PLAN.partition("[sites]")[0] + OWN_JOB + channel(hook))
    timeline = Timeline(workspace, clock)
    timeline.tick(NO_CLOCK_CHANGE)
    return timeline


def test_a_start_that_passed_with_no_worker_up(own, hook, told):
    own.tick("2025-07-06T17:00Z")
    assert told() == ["global never started"]
    assert "No worker was up at Sun 6 Jul 2025 15:00 UTC" in hook.messages[0]["message"]


def test_a_run_that_is_stuck_in_the_queue(own, workspace, clock, told):
    clock.set("2025-07-06T15:00Z")
    scheduler.tick(workspace)
    assert told("2025-07-06T15:04Z") == []
    assert told("2025-07-06T15:06Z") == ["global never started"]


def test_a_run_over_budget_is_told_while_it_runs(own, told):
    own.tick("2025-07-06T15:00Z")
    assert told("2025-07-06T20:00Z") == []
    assert told("2025-07-06T20:01Z") == ["global is over budget"]
    own.end("feed", "2025-07-06T21:00Z")
    own.end("sales", "2025-07-06T22:00Z")
    assert told() == []


@on_both_stores
def test_a_file_that_was_set_aside(own, hook, told):
    own.tick("2025-07-06T15:00Z")
    hold = Hold(ProblemKind.SET_ASIDE, "feed", "feed could not load 1 file.", "a.csv: Bad.")
    own.end("feed", "2025-07-06T15:01Z", held_back=hold)
    assert told() == ["feed set a file aside"]
    assert "a.csv: Bad." in hook.messages[0]["message"]
    own.end("sales", "2025-07-06T15:02Z")
    own.tick("2025-07-06T23:00Z")
    own.end("feed", "2025-07-06T23:01Z", held_back=hold)
    assert told() == []


def test_30_days_notice_of_a_clock_change_that_costs_a_full_day(define, hook, told):
    define(PLAN + '[sites.Delhi]\nzone = "Asia/Kolkata"\n' + channel(hook))
    assert told("2025-02-27T12:00Z") == []
    assert told("2025-02-28T12:00Z") == ["Singapore will lose its full day"]
    assert "London on Sunday 30 March. From Monday 31 March 2025" in hook.messages[0]["message"]
    assert "leaves 1 h of yesterday missing" in hook.messages[0]["message"]
    assert told("2025-03-30T12:00Z") == []


def test_new_zone_rules_that_cost_a_full_day(workspace, define, hook, told, monkeypatch):
    """Almaty's clocks went back in 2024, so rules from before gave it Dhaka's days."""
    site = '[sites.Office]\nzone = "Asia/{}"\nworkweek = "Mon-Sun"\n'
    plan = '[schedules]\nasia = { at = "18:00", zone = "UTC" }\n' + channel(hook)
    define(plan + site.format("Dhaka"))
    with monkeypatch.context() as patch:
        patch.setattr(zones, "RULES_VERSION", "2023c")
        assert told("2024-02-01T12:00Z") == []
    with workspace.store.write() as session:
        outlook = key_values.get(session, "alerts_outlook").replace("Dhaka", "Almaty")
        key_values.put(session, "alerts_outlook", outlook)
    define(site.format("Almaty"))
    assert told("2024-04-01T12:00Z") == ["Office loses full days to new zone rules"]
    assert "from 2023c" in hook.messages[0]["message"]
    assert "the first on Monday 1 April 2024" in hook.messages[0]["message"]
    assert told("2024-04-02T12:00Z") == []


def test_the_test_button_by_mail(admin, mail):
    alerts.save_channel(admin, "mail", {"url": mail.url, "admins": True})
    alerts.send_test(admin, "mail")
    [sent] = mail.messages
    assert (sent["To"], sent["Subject"]) == ("bi@example.com", "bynine: test message")
    assert "github" not in sent.as_string().lower()


def test_a_channels_url_is_never_shown(admin, workspace, monkeypatch):
    log = io.StringIO()
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(log)])
    url = f"json://user:hunter2secret@127.0.0.1:{free_port()}/s3cr3t-path"
    alerts.save_channel(admin, "dead", {"url": url, "admins": True})
    with pytest.raises(BynineError, match="not delivered") as refusal:
        alerts.send_test(admin, "dead")
    with pytest.raises(InputError, match="Apprise cannot use") as unusable:
        alerts.save_channel(admin, "bad", {"url": "nonesuch://hunter2secret", "admins": True})
    stored = b"".join(path.read_bytes() for path in workspace.home.glob("bynine.sqlite*"))
    shown = [
        refusal.value,
        unusable.value,
        alerts.channels(admin),
        definitions.export(admin),
        stored,
    ]
    for secret in ("hunter2secret", "s3cr3t-path"):
        assert secret not in repr(shown) + log.getvalue()


def test_a_channel_must_be_for_somebody(define):
    with pytest.raises(InputError, match="Say whose alerts it gets"):
        define('[alerts.team]\nurl = "env:ALERT_URL"')


def test_a_slow_server_gets_the_message_once(define, summer, clock, workspace, hook, told):
    define(channel(hook))
    hook.open.clear()
    threading.Timer(4.5, hook.open.set).start()  # later than Apprise waits by itself
    assert told("2025-07-07T00:00Z") == ["Tokyo is late"]
    assert (told("2025-07-07T00:10Z"), hook.calls) == ([], 1)


def test_a_text_that_is_refused_is_sent_again_in_short(define, timeline, hook, told):
    define(channel(hook))
    timeline.tick("2025-03-11T16:00Z")
    timeline.end("feed", "2025-03-11T16:10Z", error=BynineError("Far too long. " * 50))
    hook.status = 413
    assert told() == []
    hook.status = 200
    [title] = told("2025-03-11T16:11Z")
    assert "global failed" in title and len(title + hook.messages[0]["message"]) <= 300


@given(
    st.lists(
        st.tuples(st.sampled_from(AlertKind), st.integers(1, 120), st.integers(0, 900)),
        min_size=1,
        max_size=30,
    ),
    st.sampled_from([160, 300, 1000, message.MAX_LENGTH]),
)
def test_any_alerts_fit_their_channel(shapes, most):
    found = [
        Alert(kind=kind, subject="s" * name, text=f"{'word ' * words}\nSee the log.")
        for kind, name, words in shapes
    ]
    made = message.digest(found, most)
    assert len(made.title + made.body) <= most
    assert "See the log." in made.body or most < 300
