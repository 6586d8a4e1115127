"""Real sources come back, and the data arrives with nobody's help."""

from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import make_url

from core.services import warehouse
from tests.support.clocked_engine import ClockedEngine
from tests.support.databases import Database
from tests.support.engine import all_runs, steps
from tests.support.inbox import Inbox
from tests.support.processes import wait_for
from tests.support.replicas import postgres_standby
from tests.support.servers import running_postgres
from tests.support.timeline import PLAN, site

JOB = """
[steps.total]
layer = "mart"
select = "select count(*) as n from orders"
[jobs.global]
targets = ["total"]
trigger = "plan"
"""
EXTRACT = """
[connections.shop]
url = "{}"
zone = "UTC"
{}
[datasets.orders]
connection = "shop"
table = "t"
key = "id"
[steps.orders]
layer = "ods"
extract = "orders"
"""
FILES = '[steps.orders]\nlayer = "ods"\nfiles = "inbox/*.csv"\n'


@pytest.fixture
def engine(workspace, clock):
    clock.set("2025-03-11T07:59Z")
    return ClockedEngine(workspace, clock)


def total(admin):
    return int(warehouse.query(admin, "select n from total").rows[0][0])


def rebuilds(workspace):
    """For each recovery run, whether it built the mart."""
    tries = [run for run in all_runs(workspace) if run.recovers]
    return [bool(steps(workspace, run)["total"].attempts) for run in tries]


@pytest.fixture(scope="module")
def server():
    with running_postgres() as running:
        yield running


def test_a_source_that_is_down_for_45_seconds_at_a_start(server, engine, define, admin, workspace):
    shop = Database("postgresql", server.new_database())
    shop.fill(3)
    define(PLAN + JOB + EXTRACT.format(shop.url, ""))
    engine.run_until("2025-03-11T15:59Z")
    shop.run("INSERT INTO t VALUES (4, 4)")
    server.stop()
    engine.run_until("2025-03-11T16:00:45Z")
    server.start()
    assert [run.status for run in all_runs(workspace)] == ["succeeded", "failed"]
    assert site(admin, "Tokyo").status == "pending"
    engine.run_until("2025-03-11T16:02Z")
    assert (site(admin, "Tokyo").status, total(admin), rebuilds(workspace)) == ("ready", 4, [True])


def test_a_replica_that_is_behind(server, define, admin, workspace, clock):
    """The servers' clocks are real, so the injected one starts from now."""
    shop = Database("postgresql", server.new_database())
    shop.fill(3)
    with postgres_standby(server) as standby:
        address = make_url(shop.address).set(port=standby.port).render_as_string()
        replica = Database("postgresql", address)
        shop.run("INSERT INTO t VALUES (4, 4)")
        wait_for(lambda: replica.run("SELECT count(*) FROM t") == [(4,)], "the replica")
        replica.run("SELECT pg_wal_replay_pause()")
        shop.run("INSERT INTO t VALUES (5, 5)")

        clock.set(datetime.now(UTC) + timedelta(minutes=10))
        job = JOB.replace('"plan"', '{ every = "12h" }\nrecover = true')
        define(job + EXTRACT.format(replica.url, ""))
        engine = ClockedEngine(workspace, clock)
        engine.run_until(clock() + timedelta(minutes=2))
        assert (total(admin), rebuilds(workspace)) == (4, [False])
        replica.run("SELECT pg_wal_replay_resume()")
        wait_for(lambda: replica.run("SELECT count(*) FROM t") == [(5,)], "the replica")
        engine.run_until(clock() + timedelta(hours=1))
    assert (total(admin), rebuilds(workspace)) == (5, [False, True])


@pytest.mark.parametrize("cursor", ["", 'cursor = "modified"'])
def test_a_source_that_has_gone_stale(engine, define, admin, workspace, tmp_path, cursor):
    shop = Database("sqlite", f"sqlite:///{tmp_path / 'shop.db'}")
    shop.fill(3, "n AS id, '2025-03-11 07:00:00' AS modified")
    extract = EXTRACT.replace('key = "id"', f'key = "id"\n{cursor}')
    define(PLAN + JOB + extract.format(shop.url, 'stale_after = "6h"'))
    engine.run_until("2025-03-11T16:02Z")
    assert "A source has no new rows, so bynine tries again" in site(admin, "Tokyo").sentence
    shop.run("INSERT INTO t VALUES (4, '2025-03-11 16:02:00')")
    engine.run_until("2025-03-11T17:00Z")
    assert (site(admin, "Tokyo").status, total(admin)) == ("ready", 4)
    assert rebuilds(workspace) == [False, True]


@pytest.fixture(params=["", 'wait = { tries = 2, pause = "30s" }'], ids=["looks once", "waits"])
def inbox(request, engine, define, admin, tmp_path):
    """With the file for the start at 08:00Z."""
    made = Inbox(admin, lambda _: None, tmp_path)
    define(PLAN + JOB + FILES + request.param)
    made.drop("morning.csv", "id\n1\n")
    return made


def test_a_file_that_has_not_come(engine, inbox, admin, workspace):
    engine.run_until("2025-03-11T16:02Z")
    waiting = site(admin, "Tokyo")
    assert waiting.status == "pending"
    assert "A file has not come, so bynine tries again at 01:03" in waiting.sentence
    inbox.drop("evening.csv", "id\n2\n")
    engine.run_until("2025-03-11T17:00Z")
    assert (site(admin, "Singapore").status, total(admin)) == ("ready", 2)
    assert rebuilds(workspace) == [False, True]


def test_a_file_that_is_set_aside_needs_a_person(engine, inbox, admin, workspace):
    engine.run_until("2025-03-11T15:59Z")
    inbox.drop("evening.csv", "id\nnot a number\n")
    engine.run_until("2025-03-11T17:00Z")
    assert (site(admin, "Tokyo").status, rebuilds(workspace)) == ("at_risk", [])
