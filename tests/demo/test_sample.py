import sqlite3
from contextlib import closing
from datetime import timedelta
from random import Random

from sqlmodel import select

from core.demo import helpdesk, sample
from core.services import coverage, episodes, forecast, on_time, runtimes, sites
from core.store import runs
from core.store.runs import SCHEDULER, Run
from tests.support.clock import at
from tests.support.processes import ROOT


def test_the_demo_is_a_company_with_a_history_and_the_readmes_figure(tmp_path):
    with closing(sample.build(tmp_path / "home")) as workspace:
        admin, offices = sample.admin(workspace), workspace.definitions().sites.values()
        assert len({site.workweek for site in offices}) > 3 and all(s.users for s in offices)
        assert sites.contradictions(admin) == {}
        share = coverage.over(admin, workspace.now().year).totals.share
        readme = (ROOT / "README.md").read_text("utf-8")
        assert f"{share:.0%} of the demo's {len(offices)} cities' days" in readme

        with workspace.store.read() as session:
            own = session.exec(select(Run).where(Run.job == "global").order_by(Run.id)).all()
        assert [run.status for run in own[-4:]] == ["failed", "failed", "succeeded", "succeeded"]
        assert episodes.of_runs(admin, own)[own[-4].id].recovered_by.id == own[-2].id
        assert {run.requested_by for run in own} == {SCHEDULER}
        assert own[0].finished_at < workspace.now() - timedelta(hours=24)
        assert own[-1].data_through >= own[-1].due_at and not own[-1].warnings
        with workspace.store.read() as session:
            said = str([step.details for step in runs.steps_of(session, own[-1].id)])
        assert "removed" in said and "arrived late" in said

        assert all(each.forecast.chance is not None for each in forecast.sites(admin))
        assert runtimes.slowing_jobs(admin) == {"legacy_etl"}
        today = workspace.now().date()
        days = on_time.days(admin, "Chicago", today - timedelta(30), today)
        assert {"failed", "slow"} <= {day.cause for day in days}


def test_its_source_deletes_rows_and_commits_late(tmp_path):
    path, now = tmp_path / "helpdesk.sqlite", at("2025-03-12T12:00Z")

    def stamps():
        with closing(sqlite3.connect(path)) as source:
            return dict(source.execute("SELECT id, modified_at FROM tickets"))

    helpdesk.create(path, now, Random(1))
    before = stamps()
    helpdesk.change(path, now, now + timedelta(hours=8), Random(1))
    after = stamps()
    assert before.keys() - after.keys()
    assert min(after[id] for id in after.keys() - before.keys()) < "2025-03-12 09"
