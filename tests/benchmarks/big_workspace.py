"""A large company's workspace, for timing pages and commands.

python -m tests.benchmarks.big_workspace DIR [--sites 500] [--slices 1000] [--tables 1000]
    [--runs 1000000]

The global job builds all the tables, in four layers. Its definitions, its source and its last run
are real, and so is one run of a job whose steps fail. Earlier runs and a long log are generated.
"""

import argparse
import random
import sqlite3
import tomllib
from contextlib import closing
from datetime import timedelta
from itertools import cycle, islice
from pathlib import Path

import tomli_w
from sqlalchemy import insert

from core.geo.zone_names import zone_countries
from core.model.roles import Role
from core.planning.starts import plan_starts
from core.services import definitions, external_runs
from core.services.access import Caller
from core.store.indicators import IndicatorValue
from core.store.runs import SCHEDULER, LogLine, Run, RunKind, Status, StepRun
from core.store.workspace import Workspace
from core.timing.windows import Window
from tests.support.classic import CLASSIC
from tests.support.steps import run_now

DAYS = 80  # inside the default retention, so an engine prunes none of it
INDICATORS = 100
FAILURES = 10  # each blocks one more table
LOG_LINES = 100_000
LAYERS = ("dimension", "fact", "mart", "cube")
_BATCH = 20_000


def build(home, sites=500, slices=1000, tables=1000, runs=1_000_000, database_url=None):
    """The workspace, on the real clock. Sites are `Site 0`, `Site 1`..., and slices 0, 1..."""
    workspace = Workspace(home, database_url=database_url)
    admin = Caller(workspace, "builder", Role.ADMIN)
    _source(home / "source.sqlite", slices)
    _define(admin, sites, slices, tables)
    now = workspace.now()
    # Starts whose runs are over, whatever the time of day.
    window = Window(now - timedelta(DAYS), now - timedelta(hours=5))
    starts = plan_starts(workspace.definitions(), window)
    chance = random.Random(1)
    _global_runs(workspace, starts, chance)
    _indicator_runs(workspace, max(runs - 2 * len(starts) - 1, 0), chance)
    lines = ["job,started,finished,status"]
    for start in starts:
        finished = start.at + timedelta(minutes=chance.randint(120, 280))
        lines.append(f"legacy,{start.at},{finished},{'failed' if chance.random() < 0.04 else 'ok'}")
    external_runs.import_file(admin, "generated.csv", "\n".join(lines).encode())
    real = run_now(workspace, "global")
    assert real.status is Status.SUCCEEDED, real.error
    _long_log(workspace, real)
    assert run_now(workspace, "broken").status is Status.FAILED
    return workspace


def _source(path, slices):
    with closing(sqlite3.connect(path)) as source, source:
        source.execute(
            "CREATE TABLE tickets (id INTEGER PRIMARY KEY, slice_id INTEGER, modified_at TIMESTAMP)"
        )
        source.executemany(
            "INSERT INTO tickets VALUES (?, ?, '2025-03-11 10:00:00')",
            ((row, row % slices) for row in range(20 * slices)),
        )


def _steps(tables):
    """Each table reads two of the layer before."""
    steps = {"ods_tickets": {"layer": "ods", "extract": "tickets"}}
    below = ["ods_tickets"]
    for layer in LAYERS:
        names = [f"{layer}_{n}" for n in range(max(tables // len(LAYERS), 1))]
        for n, name in enumerate(names):
            one, other = below[n % len(below)], below[(n + 1) % len(below)]
            select = f"select * from {one} union all select * from {other} limit 100"
            steps[name] = {"layer": layer, "select": select}
        below = names
    steps["cube_days"] = {"layer": "cube", "needs": below[:1], "sql": "select '{start}', '{end}'"}
    for n in range(FAILURES):
        steps[f"failing_{n}"] = {"layer": "mart", "select": "select error('It failed.') as value"}
        steps[f"blocked_{n}"] = {"layer": "cube", "select": f"select * from failing_{n}"}
    return steps


def _define(admin, sites, slices, tables):
    zones, steps = list(islice(cycle(sorted(zone_countries())), sites)), _steps(tables)
    jobs = {
        "global": {"targets": ["cube_*"], "trigger": "plan"},
        "broken": {"targets": ["blocked_*"], "trigger": "manual"},
        "legacy": {"external": True, "trigger": "plan"},
    }
    for n in range(INDICATORS):
        steps[f"figure_{n}"] = {
            "layer": "mart",
            "indicator": True,
            "select": f"select {n} as value",
        }
        jobs[f"figure_{n}"] = {"targets": [f"figure_{n}"], "trigger": {"every": "12m"}}
    tickets = {
        "table": "tickets",
        "key": ["id"],
        "cursor": "modified_at",
        "slice_column": "slice_id",
        "stale_after": "never",  # a stale source would spare the home page its forecasts
    }
    file = tomllib.loads(CLASSIC) | {
        "sites": {
            f"Site {n}": {"zone": zone, "workweek": "Mon-Sun", "users": 5 + n % 90}
            for n, zone in enumerate(zones)
        },
        "slices": {
            str(n): {
                "name": f"Tenant {n}",
                "zone": zones[n % sites],
                "sites": [f"Site {n % sites}"],
            }
            for n in range(slices)
        },
        "connections": {"helpdesk": {"url": "sqlite:///source.sqlite"}},
        "datasets": {"tickets": {"connection": "helpdesk", **tickets}},
        "steps": steps,
        "jobs": jobs,
        "settings": {"keep_runs_per_job": 1_000_000},
    }
    path = admin.workspace.home / "workspace.toml"
    path.write_text(tomli_w.dumps(file), encoding="utf-8")
    definitions.apply(admin, path)


def _global_runs(workspace, starts, chance):
    defined = workspace.definitions()
    names = defined.steps_for(defined.jobs["global"].targets)
    for start in starts:
        pace = timedelta(minutes=chance.randint(30, 55))
        run = _run("global", start.at, 5 * pace, False) | {"schedule": start.schedule}
        with workspace.store.write() as session:
            run_id = session.connection().execute(insert(Run).returning(Run.id), run).scalar_one()
            steps = [
                _step(run_id, name, layer, start.at + layer.rank * pace, pace, run)
                for name in names
                for layer in [defined.steps[name].layer]
            ]
            session.connection().execute(insert(StepRun), steps)


def _indicator_runs(workspace, count, chance):
    now, span = workspace.now(), timedelta(DAYS)
    for first in range(0, count, _BATCH):
        runs = [
            _run(
                f"figure_{n % INDICATORS}",
                now - span * (1 - n / count) - timedelta(minutes=1),
                timedelta(seconds=chance.uniform(0.2, 4)),
                chance.random() < 0.002,
            )
            for n in range(first, min(first + _BATCH, count))
        ]
        with workspace.store.write() as session:
            connection = session.connection()
            ids = sorted(connection.execute(insert(Run).returning(Run.id), runs).scalars())
            done = list(zip(ids, runs, strict=True))
            steps = [
                _step(id, r["job"], "mart", r["due_at"], r["finished_at"] - r["due_at"], r)
                for id, r in done
            ]
            connection.execute(insert(StepRun), steps)
            readings = [
                {"step": r["job"], "at": r["finished_at"], "run_id": id}
                | {"value": chance.gauss(100, 5), "data_through": r["data_through"]}
                for id, r in done
                if r["data_through"] and r["due_at"] > now - timedelta(days=2)
            ]
            if readings:
                connection.execute(insert(IndicatorValue), readings)


def _long_log(workspace, run):
    lines = [
        {"run_id": run.id, "step": "cube_days", "at": run.finished_at, "text": f"Wrote part {n}."}
        for n in range(LOG_LINES)
    ]
    with workspace.store.write() as session:
        session.connection().execute(insert(LogLine), lines)


def _run(job, start, took, failed):
    return {
        "kind": RunKind.JOB,
        "job": job,
        "status": Status.FAILED if failed else Status.SUCCEEDED,
        "requested_by": SCHEDULER,
        **dict.fromkeys(("requested_at", "due_at", "started_at"), start),
        "finished_at": start + took,
        "data_through": None if failed else start,
        "error": "A generated failure." if failed else None,
    }


def _step(run_id, name, layer, start, took, run):
    shared = {key: run[key] for key in ("status", "data_through", "error")}
    times = {"started_at": start, "finished_at": start + took}
    return {"run_id": run_id, "step": name, "layer": layer, "attempts": 1, **times, **shared}


def add_size_flags(parser):
    parser.add_argument("--sites", type=int, default=500)
    parser.add_argument("--slices", type=int, default=1000)
    parser.add_argument("--tables", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=1_000_000)


def sizes(given):
    """The arguments of `build`, from those flags."""
    return {name: getattr(given, name) for name in ("sites", "slices", "tables", "runs")}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path)
    add_size_flags(parser)
    build(**vars(parser.parse_args())).close()
