"""Kills at random moments and other faults, with the checks between and after them."""

import multiprocessing
import random
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
from sqlalchemy import text

from core.engine import liveness, scheduler
from core.model.requests import ExtractRequest
from core.store import packages, workers
from tests.faults import checks, victim
from tests.faults.world import World
from tests.support.engine import all_runs, finished, steps
from tests.support.processes import free_port, wait_for
from tests.support.servers import running_postgres
from tests.support.steps import queue

PATIENCE = 180
COMMANDS = [
    "global",
    "delivery",
    ExtractRequest(datasets="tickets", kind="full"),
    ExtractRequest(datasets="tickets", kind="full", load=True),
]


def run(store, kills, seed):
    """One worker on SQLite and DuckDB, or two on PostgreSQL. Returns counts of what happened."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        urls, server = [], None
        if store == "postgresql":
            server, data = (stack.enter_context(running_postgres()) for _ in range(2))
            urls = [server.new_database(), data.new_database(), data.new_database()]
        world = stack.enter_context(closing(World(folder, seed, free_port(), *urls)))
        storm = stack.enter_context(closing(Storm(world, seed, server)))
        try:
            storm.blow(kills)
            storm.settle()
        except AssertionError as error:
            error.add_note("\n".join([str(storm.counts), *evidence(world)]))
            raise
        return storm.counts


def evidence(world):
    workspace, runs = world.workspace, all_runs(world.workspace)
    yield f"At {workspace.now()}: {liveness.worker_statuses(workspace)}"
    for each in [run for run in runs if run.status != "succeeded" and not run.skips][-10:]:
        yield f"Run {each.id}, {each.job}, due {each.due_at}, {each.status}: {each.error}"
        yield from (f"  {s!r}" for s in steps(workspace, each).values() if not s.status.is_over)
    yield (world.folder / "workers.log").read_text()[-3000:]


class Storm:
    def __init__(self, world, seed, store_server):
        self.world, self.workspace, self.server = world, world.workspace, store_server
        self.random, self.counts = random.Random(seed), Counter()
        can_fork = "forkserver" in multiprocessing.get_all_start_methods()
        self.processes = multiprocessing.get_context("forkserver" if can_fork else "spawn")
        self.processes.set_forkserver_preload([victim.__name__])
        self.started = []
        self.engines = [self.start(victim.engine) for _ in range(2 if store_server else 1)]

    def start(self, main, *arguments):
        world = self.world
        process = self.processes.Process(
            target=main, args=(world.folder, world.store_url, *arguments)
        )
        process.start()
        self.started.append(process)
        return process

    def close(self):
        for process in self.started:
            process.kill()
            process.join()

    def blow(self, kills):
        others = [self.pause, *([self.fill_disk] if hasattr(psutil, "RLIMIT_FSIZE") else [])]
        if self.server:
            others += [self.drop_source, self.restart_store]
        faults = [self.kill] * kills + others * (1 + kills // 50)
        self.random.shuffle(faults)
        with self.world.changing():
            self.succeed("global")
            for fault in faults:
                fault()
                checks.site_has_what_it_is_told(self.world)
                if fault != self.kill:
                    self.succeed("global")
                    assert all(each.is_alive() for each in self.engines), "a worker gave up"
                    self.counts[f"Faults: {fault.__name__.replace('_', ' ')}"] += 1

    def settle(self):
        with self.workspace.store.write() as session:
            for job in self.workspace.definitions(session).jobs:
                scheduler.set_paused(self.workspace, session, job, True)
        self.succeed("global")
        self.succeed("delivery")
        wait_for(
            lambda: all(r.status.is_over for r in all_runs(self.workspace)), "the runs", PATIENCE
        )
        wait_for(self.is_all_sent, "the packages to be sent", PATIENCE)
        checks.nothing_is_stuck(self.world)
        checks.nothing_overlapped(self.world)
        checks.nothing_is_lost(self.world)
        checks.site_has_what_it_is_told(self.world)
        self.counts["Packages checked"] = checks.packages_are_whole(self.world)
        self.counts.update(f"Runs: {run.status}" for run in all_runs(self.workspace))

    def is_all_sent(self):
        with self.workspace.store.read() as session:
            return not packages.queues(session)

    def succeed(self, job):
        """The job must get through again, though the run that met the fault may fail."""
        tries = (finished(self.workspace, queue(self.workspace, job), PATIENCE) for _ in range(3))
        assert any(run.status == "succeeded" for run in tries), f"{job} does not recover"

    def steps_of(self, process):
        statuses = liveness.worker_statuses(self.workspace)
        return [step for each in statuses if each.pid == process.pid for _, step in each.steps]

    def busy_engine(self):
        return wait_for(lambda: next(filter(self.steps_of, self.engines), None), "work", PATIENCE)

    def kill(self):
        if self.random.random() < 0.15:
            process = self.start(victim.command, self.random.choice(COMMANDS))
            enough = time.monotonic() + 2  # it may only be waiting for the engine's run
            wait_for(lambda: self.steps_of(process) or time.monotonic() > enough)
        else:
            time.sleep(self.random.uniform(0, 1.5))
            process = self.busy_engine()
        time.sleep(self.random.uniform(0, 0.1))
        if not process.is_alive():
            assert process not in self.engines, "a worker gave up"
            return self.kill()
        process.kill()
        process.join()
        self.counts["Kills"] += 1
        self.counts.update(f"Kills during {step}" for step in self.steps_of(process))
        if process in self.engines:
            self.engines[self.engines.index(process)] = self.start(victim.engine)
        return None

    def pause(self):
        process = psutil.Process(self.busy_engine().pid)
        process.suspend()
        time.sleep(victim.SILENCE.total_seconds() + 3 if self.server else 2)
        process.resume()

    def fill_disk(self):
        """No file that the worker writes can grow, which is what a full disk means to it."""
        process = psutil.Process(self.busy_engine().pid)
        usual = process.rlimit(psutil.RLIMIT_FSIZE)
        process.rlimit(psutil.RLIMIT_FSIZE, (1000, usual[1]))
        time.sleep(3)
        process.rlimit(psutil.RLIMIT_FSIZE, usual)

    def drop_source(self):
        cut = text(
            "select pg_terminate_backend(pid) from pg_stat_activity "
            "where datname = current_database() and wait_event = 'PgSleep'"
        )

        def cut_a_reader():
            with self.world.source.begin() as source:
                return source.execute(cut).all()

        for request in COMMANDS[2:]:
            queue(self.workspace, request)
        wait_for(cut_a_reader, "a read", PATIENCE)

    def restart_store(self):
        def are_up():  # one that finds no store as it starts says so and exits
            with self.workspace.store.read() as session:
                up = {each.pid for each in workers.registered(session) if each.scheduled_at}
            return all(each.pid in up for each in self.engines)

        wait_for(are_up, "the workers", PATIENCE)
        self.busy_engine()
        self.server.stop()
        time.sleep(self.random.uniform(0, 3))
        self.server.start()
