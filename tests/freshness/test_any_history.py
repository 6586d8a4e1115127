"""Random histories of failures, partial runs, cancels, reruns, edits and a dead destination.

The steps' work is made up, and everything else is the engine's. A small model, which knows nothing
of problems, says which tables are good. Every surface must agree with it after every event.
"""

from datetime import timedelta
from random import Random

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlmodel import col, select

from core.engine import run_state, step_state, submit
from core.errors import BynineError, blaming
from core.monitoring.alerts import evaluate
from core.services import doctor, freshness, jobs, ledger, problems, runs, tables
from core.services.runs import RunOptions
from core.steps.context import Outcome
from core.steps.extract import receipts
from core.store import ledger as stored_ledger
from core.store import series_state
from core.store.alerts import Alert
from core.store.packages import Package
from core.timing.windows import BEGINNING, Window
from core.web import monitoring, reports
from core.web.endpoint import Call

INPUTS = {
    "orders": [],
    "customers": [],
    "out": [],
    "dim": ["customers"],
    "sales": ["orders", "dim"],
    "people": ["dim"],
    "cube": ["sales"],
    "start": [],
    "report": ["start", "people"],  # in a job of its own, which does not build `people`
}
EXTRACTS = ("orders", "customers", "out")
JOBS = {
    "mirror": {"orders", "customers"},
    "marts": {"orders", "customers", "dim", "sales", "people", "cube"},
    "deliver": {"out"},
    "report": {"report", "start"},
}
TARGETS = {"mirror": ["orders", "customers"], "marts": ["cube", "people"], "report": ["report"]}
WORKSPACE = """
schedules.night = {{ at = "00:00", zone = "UTC" }}
sites.London = {{ zone = "UTC", workweek = "Mon-Sun", jobs = ["marts"] }}
sites.Leeds = {{ zone = "UTC", workweek = "Mon-Sun", jobs = ["mirror", "report"] }}
alerts.team = {{ url = "json://127.0.0.1:9/unused", admins = true }}
connections.shop = {{ url = "sqlite:///shop.db", stale_after = "never" }}
datasets.orders = {{ connection = "shop", table = "orders" }}
datasets.customers = {{ connection = "shop", table = "customers" }}
[steps]
orders = {{ layer = "ods", extract = "orders" }}
customers = {{ layer = "ods", extract = "customers" }}
out = {{ layer = "ods", extract = "orders", format = "csv", to = "sent" }}
start = {{ layer = "ods", select = "select 1" }}
dim = {{ layer = "dimension", select = "select {dim} from customers" }}
sales = {{ layer = "mart", select = "select {sales} from orders, dim" }}
people = {{ layer = "mart", select = "select 1 from dim" }}
cube = {{ layer = "cube", select = "select 1 from sales" }}
report = {{ layer = "cube", select = "select 1 from people", needs = ["start"] }}
[jobs]
mirror.targets = ["orders", "customers"]
marts.targets = ["cube", "people"]
deliver.targets = ["out"]
report.targets = ["report"]
"""


class Model:
    """It is told only which steps ran and how they ended, and which a run left out."""

    def __init__(self):
        self.through, self.failed, self.left_out, self.unsent = {}, set(), set(), 0

    def ended(self, name, began, succeeded):
        self.left_out.discard(name)
        if not succeeded:
            self.failed.add(name)
            return
        self.failed.discard(name)
        inputs = [self.through.get(each) for each in INPUTS[name]]
        self.through[name] = None if None in inputs else min(inputs, default=began)

    def run_ended(self, failures, never_ran):
        self.left_out |= {name for name in never_ran if self.builds_on(name, never_ran) & failures}

    def builds_on(self, name, through):
        direct = set(INPUTS[name])
        return direct.union(*(self.builds_on(each, through) for each in direct & through))

    def status(self, name):
        if name in self.failed:
            return "failed"
        if name in self.left_out or any(self.is_broken(each) for each in INPUTS[name]):
            return "blocked"
        if name not in self.through:
            return "never"
        if name == "out" and self.unsent:
            return "waiting"
        return "ok" if self.through[name] else "stale"

    def is_broken(self, name):
        return self.status(name) in ("failed", "blocked")

    def health(self, job):
        found = {self.status(name) for name in JOBS[job]}
        return next(
            s for s in ("failed", "blocked", "stale", "waiting", "never", "ok") if s in found
        )

    def data_through(self, *jobs):
        reached = [self.through.get(name) for job in jobs for name in TARGETS[job]]
        return None if None in reached else min(reached)


class World:
    def __init__(self, admin, define, clock, seed):
        self.admin, self.workspace, self.clock = admin, admin.workspace, clock
        self.define, self.random, self.model = define, Random(seed), Model()
        self.broken, self.is_source_down, self.is_tenant_down = set(), False, False
        self.last_alert = 0
        self.edit()

    def edit(self):
        self.define(WORKSPACE.format(dim=self.random.randrange(3), sales=self.random.randrange(3)))

    def break_or_mend(self):
        if self.broken and self.random.random() < 0.6:
            self.broken.remove(self.random.choice(sorted(self.broken)))
        else:
            self.broken.add(self.random.choice(sorted(INPUTS)))

    def switch_source(self):
        self.is_source_down = not self.is_source_down and self.random.random() < 0.6

    def switch_tenant(self):
        self.is_tenant_down = not self.is_tenant_down
        self.send()

    def whole_run(self):
        self.work(jobs.start(self.admin, self.random.choice(sorted(JOBS))))

    def partial_run(self):
        job = self.random.choice(sorted(JOBS))
        options = {self.random.choice(["only", "start_at"]): self.random.choice(sorted(JOBS[job]))}
        self.work(jobs.start(self.admin, job, options=RunOptions(**options)))

    def rerun(self):
        if old := [run for run in runs.history(self.admin) if run.status.can_be_rerun]:
            self.work(runs.rerun(self.admin, self.random.choice(old).id))

    def work(self, run):
        """Do the run's steps one at a time, and sometimes cancel it between two."""
        workspace, failures = self.workspace, set()
        with workspace.store.write() as session:
            run_state.expand(workspace, session, *run_state.next_up(session, self.clock()))
        never_ran = {s.step for s in runs.detail(self.admin, run.id).steps if s.status == "queued"}
        while True:
            with workspace.store.write() as session:
                if not (ready := list(step_state.ready(session, self.clock()))):
                    break
                if self.random.random() < 0.06:
                    submit.cancel(workspace, session, run.id, by="ada")
                    break
                name = self.random.choice(ready).step
                attempt = run_state.start_step(workspace, session, "worker", run.id, name)
                self.clock.advance(minutes=1)
                result = self.result(session, attempt, name)
                run_state.end_step(session, attempt, result)
            self.model.ended(name, attempt.started_at, isinstance(result, Outcome))
            never_ran.remove(name)
            failures |= self.model.failed & {name}
        assert runs.get(self.admin, run.id).status.is_over
        self.model.run_ended(failures, never_ran)
        self.send()

    def result(self, session, attempt, name):
        try:
            with blaming("connection", "shop"):
                if name in EXTRACTS and self.is_source_down:
                    raise BynineError("The password was refused.")
        except BynineError as error:
            return error
        if name in self.broken:
            return BynineError(self.random.choice(["Bad SQL.", "A check failed."]))
        if name == "out":
            self.make_package(session, attempt)
        return Outcome(
            data_through=attempt.started_at, details={"packages": 1} if name == "out" else {}
        )

    def make_package(self, session, attempt):
        now, self.model.unsent = attempt.started_at, self.model.unsent + 1
        place = {"run_id": attempt.run.id, "step": "out", "slice": "all", "series": "step out"}
        contents = {"format": "csv", "folder": "", "rows": {}, "size": 0, "admins_only": False}
        session.add(
            Package(**place, **contents, created_at=now, data_through=now, waiting_since=now)
        )
        stored_ledger.record(session, "orders", "step out", {"all": Window(BEGINNING, now)})

    def send(self):
        with self.workspace.store.write() as session:
            waiting = session.exec(
                select(Package).where(col(Package.waiting_since).is_not(None))
            ).all()
            for package in () if self.is_tenant_down else waiting:
                package.waiting_since, package.sent_at, self.model.unsent = None, self.clock(), 0
                series_state.update_waiting_problems(session, "out", self.clock(), "all")
        if waiting and self.is_tenant_down:
            receipts.failed(self.workspace, waiting[0], "Connection refused.")

    def check_tables_and_problems(self):
        model, listed = self.model, problems.listing(self.admin)
        found = {
            each.table: (each.status, each.data_through) for each in tables.listing(self.admin)
        }
        assert found == {name: (model.status(name), model.through.get(name)) for name in INPUTS}
        held_up = {table for each in listed for table in each.tables}
        assert held_up == {n for n in INPUTS if model.is_broken(n) or (n == "out" and model.unsent)}
        assert all(each.tables for each in listed)
        assert sum(each.kind == "connection" for each in listed) <= 1
        assert {each.subject for each in listed if each.kind == "failed"} <= model.failed

    def check_jobs_and_sites(self):
        admin, model = self.admin, self.model
        health = {job: model.health(job) for job in JOBS}
        given = [reports.Job.of(each) for each in jobs.statuses(admin)]
        assert {each.job: each.health for each in given} == health
        assert all(each.is_failing == (each.health in ("failed", "blocked")) for each in given)
        scraped = monitoring.metrics(Call(admin, {}, None)).body.decode()
        [metric] = (
            m for m in text_string_to_metric_families(scraped) if m.name == "bynine_job_health"
        )
        assert {each.labels["job_name"]: each.labels["health"] for each in metric.samples} == health

        midnight = self.clock().replace(hour=0, minute=0)
        for site in freshness.sites(admin):
            through = model.data_through(*site.site.jobs)
            assert site.freshness.data_through == through
            assert site.status != "ready" or through >= midnight
            for detail in freshness.detail(admin, site):
                assert all(t.failed == (t.name in model.failed) for t in detail.tables)
        if "out" in model.through:
            [tenant] = ledger.by_slice(admin, "orders", "step out")
            assert (tenant.unsent.waiting if tenant.unsent else 0) == model.unsent

    def check_alerts(self):
        """Returns the kinds that were raised."""
        evaluate.look(self.workspace)
        with self.workspace.store.read() as session:
            every = session.exec(select(Alert).order_by(col(Alert.id))).all()
        new = [each for each in every if each.id > self.last_alert]
        self.last_alert = every[-1].id if every else 0
        for alert in new:
            if alert.kind == "job_recovered":
                assert self.model.health(alert.subject) not in ("failed", "blocked", "never")
            elif alert.kind == "failed":
                assert self.model.health(alert.subject) == "failed"
            elif alert.kind == "delivery_recovered":
                assert not self.model.unsent
        # Nobody is left believing that a failed table is well, or that a good job is failing.
        last_word = {a.subject: a for a in every if a.kind in ("failed", "job_recovered")}
        failing = {job for job, alert in last_word.items() if alert.kind == "failed"}
        assert all(self.model.health(job) not in ("ok", "waiting") for job in failing)
        told = " ".join(alert.text for alert in every if alert.kind == "failed")
        for problem in problems.listing(self.admin):
            if problem.kind in ("failed", "connection"):
                assert problem.subject in told
        return {alert.kind for alert in new}


EVENTS = {
    World.whole_run: 8,
    World.partial_run: 3,
    World.rerun: 3,
    World.break_or_mend: 4,
    World.switch_source: 2,
    World.switch_tenant: 1,
    World.edit: 1,
}


@pytest.mark.parametrize("seed", range(6))
def test_every_surface_agrees_with_the_model(admin, define, clock, seed):
    world, raised = World(admin, define, clock, seed), set()
    for event in world.random.choices(list(EVENTS), list(EVENTS.values()), k=45):
        clock.set(clock() + timedelta(minutes=world.random.choice([70, 200, 600])))
        event(world)
        world.check_tables_and_problems()
        world.check_jobs_and_sites()
        raised |= world.check_alerts()
    assert "failed" in raised
    [finding] = (each for each in doctor.examine(admin) if each.check == "tables")
    assert (finding.result == "ok") == all(world.model.status(n) in ("ok", "never") for n in INPUTS)
