"""A model has one writer at a time, however many dbt steps select it."""

from core.engine import run_state, step_state
from core.model.dbt_project import Model, Project
from core.steps.context import Outcome
from core.steps.dbt import project
from core.store import dbt_projects
from tests.support.engine import job, step
from tests.support.steps import queue

SELECTED = {"daily": ["Dates", "sales"], "finance": ["Dates", "costs"], "people": ["staff"]}


def model(name):
    relation = ("public", name)
    return Model(id=name, relation=relation, materialized="table", selector=name, checksum="")


def test_steps_that_share_a_model_take_turns(define, workspace, clock, monkeypatch):
    monkeypatch.setattr(project, "refresh_all", lambda workspace: None)  # spare dbt's start-up
    define("".join(step(n, 'dbt = { project = "." }', "mart") + job(n, n) for n in SELECTED))
    for name, models in SELECTED.items():
        with workspace.store.write() as session:
            read = Project(fingerprint="", models=tuple(map(model, models)))
            dbt_projects.save(workspace, session, name, read)
        queue(workspace, name)

    def start(session):
        ready = list(step_state.startable(session, workspace.definitions(session), clock(), 4))
        return {
            each.step: run_state.start_step(workspace, session, "worker", each.run_id, each.step)
            for each in ready
        }

    with workspace.store.write() as session:
        for run in list(run_state.next_up(session, clock())):
            run_state.expand(workspace, session, run)
        started = start(session)
        assert started.keys() == {"daily", "people"}
        run_state.end_step(session, started["daily"], Outcome())
        assert start(session).keys() == {"finance"}
