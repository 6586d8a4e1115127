"""How punctual and light the engine is, and how it scales over workers.

python -m tests.benchmarks.engine [--only indicators pipeline idle workers] [--seconds 600]
    [--peers FOLDER | --no-peers]
"""

import argparse
import sqlite3
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing, contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import median

from core.engine import liveness, submit
from core.model.roles import Role
from core.services import definitions
from core.services.access import Caller
from core.steps import select as select_step
from core.store.runs import Status
from core.store.workspace import Workspace
from tests.benchmarks.extract_parts.peers import add_options, ready
from tests.support.engine import all_runs, finished, job, step
from tests.support.processes import started, wait_for
from tests.support.servers import running_postgres
from tests.support.steps import queue, step_context

SOURCE = """
[connections.helpdesk]
url = "sqlite:///source.db"
[datasets.tickets]
connection = "helpdesk"
table = "tickets"
key = ["id"]
cursor = "modified_at"
"""


@contextmanager
def bench(text="", workers=1, store_url=None):
    """A workspace, its `bynine worker` processes, and a function that applies more to it."""
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        workspace = stack.enter_context(closing(Workspace(folder, database_url=store_url)))

        def define(text):
            (folder / "w.toml").write_text(text, encoding="utf-8")
            definitions.apply(Caller(workspace, "bench", Role.ADMIN), folder / "w.toml")

        define(text)
        env = {"BYNINE_HOME": name, "BYNINE_DATABASE_URL": store_url or ""}
        processes = [
            stack.enter_context(started("worker", log=folder / "log", **env))
            for _ in range(workers)
        ]
        wait_for(lambda: len(liveness.worker_statuses(workspace)) == workers, "the workers")
        time.sleep(3)
        yield workspace, processes, define


def cpu_seconds(*processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(*headings):
    print()
    row(*headings)
    row(*["---"] * len(headings))


def succeed(workspace, run):
    run = finished(workspace, run)
    assert run.status is Status.SUCCEEDED, run.error
    return run


def fill_source(path):
    with closing(sqlite3.connect(path)) as source, source:
        source.execute("create table tickets (id integer primary key, modified_at timestamp)")
        rows = [(n, 1_700_000_000 + 60 * n) for n in range(10_000)]
        source.executemany("insert into tickets values (?, datetime(?, 'unixepoch'))", rows)


LOADS = {"query": ("A query each", []), "extract": ("And one extract that all need", ["tickets"])}


def indicators(options):
    table(
        f"{options.jobs} indicator jobs every {options.every} s",
        *("Runs", "Skipped", "Failed", "Overlaps", "Started within 1 s", "After the first round"),
        *("95th percentile after it", "Memory by thirds, MB", "CPU"),
    )
    for label, needs in map(LOADS.get, options.loads):
        ods = SOURCE + step("tickets", 'extract = "tickets"') + job("load", "tickets")
        with bench(ods) as (workspace, [process], define):
            fill_source(workspace.home / "source.db")
            succeed(workspace, queue(workspace, "load"))
            query = 'select = "select count(*) from tickets where id > {}"\nindicator = true'
            define(
                "".join(
                    step(f"i{n}", query.format(n), "mart", needs)
                    + job(f"i{n}", f"i{n}", trigger=f'{{ every = "{options.every}s" }}')
                    for n in range(options.jobs)
                )
            )
            before, memory = cpu_seconds(process), []
            for _ in range(3):
                time.sleep(options.seconds / 3)
                memory.append(f"{process.memory_info().rss / 2**20:.0f}")
            cpu = (cpu_seconds(process) - before) / options.seconds
            row(label, *punctuality(all_runs(workspace)[1:]), ", ".join(memory), f"{cpu:.0%}")


def punctuality(runs):
    by_job = defaultdict(list)
    for run in runs:
        if run.started_at:
            by_job[run.job].append(run)
    pairs = [pair for each in by_job.values() for pair in pairwise(each)]
    late = [(r.started_at - r.due_at).total_seconds() for each in by_job.values() for r in each]
    later = sorted((run.started_at - run.due_at).total_seconds() for _, run in pairs)
    return (
        len(late),
        sum(run.skips for run in runs),
        Counter(run.status for run in runs)[Status.FAILED],
        sum(first.finished_at > second.started_at for first, second in pairs),
        f"{sum(each <= 1 for each in late) / len(late):.1%}",
        f"{sum(each <= 1 for each in later) / len(later):.1%}",
        f"{later[int(0.95 * len(later))]:.2f} s",
    )


def pipeline(options):
    table(
        f"{options.steps} steps", "Each, ms", "Its query alone, ms", "Overhead, ms", "CPU each, ms"
    )
    names = [f"s{n}" for n in range(options.steps)]
    for label, is_chain in (("One after another", True), ("All independent", False)):
        text = "".join(
            step(name, 'select = "select 1 as x"', needs=names[n - 1 : n] * is_chain)
            for n, name in enumerate(names)
        )
        text += job("all", *names) + job("first", names[0])
        with bench(text) as (workspace, [process], _):
            succeed(workspace, queue(workspace, "first"))
            before = cpu_seconds(process)
            run = succeed(workspace, queue(workspace, "all"))
            cpu = 1000 * (cpu_seconds(process) - before) / len(names)
            each = 1000 * (run.finished_at - run.due_at).total_seconds() / len(names)
            alone = query_alone(workspace, names)
            row(label, f"{each:.1f}", f"{alone:.1f}", f"{each - alone:.1f}", f"{cpu:.1f}")
    if options.peers:
        theirs = float(subprocess.check_output(options.peers.dagster(options.steps)))
        row("Dagster in process, one after another", f"{theirs:.1f}", 0, f"{theirs:.1f}", "")


def query_alone(workspace, names):
    times = []
    for name in names:
        context = step_context(workspace, name)
        began = time.perf_counter()
        select_step.run(context, context.definitions.steps[name])
        times.append(1000 * (time.perf_counter() - began))
    return median(times)


def idle(options):
    table(f"Idle, with {options.jobs} jobs", "Share of a core")
    yearly = '{ cron = "0 0 29 2 *", zone = "UTC" }'
    text = step("a", 'sql = "select 1"')
    text += "".join(job(f"j{n}", "a", trigger=yearly) for n in range(options.jobs))
    seconds = min(options.seconds, 60)
    with running_postgres() as server:
        for label, url in (("SQLite", None), ("PostgreSQL", server.new_database())):
            with bench(text, store_url=url) as (_, [process], _):
                before = cpu_seconds(process)
                time.sleep(seconds)
                row(label, f"{(cpu_seconds(process) - before) / seconds:.1%}")


def workers(options):
    table("Steps", "Workers", "Steps a second", "Against one worker", "Workers' CPU a step, ms")
    with running_postgres() as server:
        for label, query, jobs, size in (
            ("Instant, in 8 runs", "select 1", 8, 4 * options.steps),
            ("Instant, a run each", "select 1", options.steps, options.steps),
            ("1 s in the warehouse, a run each", "select pg_sleep(1)", 200, 200),
        ):
            base = None
            for count in (1, 2, 4):
                rate, cpu = throughput(server, count, query, jobs, size)
                base = base or rate
                row(label, count, f"{rate:.1f}", f"{rate / base:.2f}x", f"{cpu:.1f}")


def throughput(server, count, query, jobs, size):
    names = [f"s{n}" for n in range(size)]
    text = f'[warehouse]\nurl = "{server.new_database()}"\n'
    text += "".join(step(name, f'sql = "{query}"') for name in names)
    text += "".join(job(name, *names[n::jobs]) for n, name in enumerate(names[:jobs]))
    with bench(text, count, server.new_database()) as (workspace, processes, _):
        before = cpu_seconds(*processes)
        with workspace.store.write() as session:
            queued = [
                submit.job(workspace, session, name, requested_by="bench") for name in names[:jobs]
            ]
        done = [succeed(workspace, run) for run in reversed(queued)]
        seconds = (
            max(r.finished_at for r in done) - min(r.started_at for r in done)
        ).total_seconds()
        return size / seconds, 1000 * (cpu_seconds(*processes) - before) / size


if __name__ == "__main__":
    parts = {part.__name__: part for part in (indicators, pipeline, idle, workers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seconds", type=int, default=600, help="of each indicator load")
    parser.add_argument("--loads", nargs="+", choices=LOADS, default=list(LOADS))
    parser.add_argument("--jobs", type=int, default=300)
    parser.add_argument("--every", type=int, default=30, help="seconds")
    parser.add_argument("--steps", type=int, default=500)
    add_options(parser)
    options = parser.parse_args()
    options.peers = ready(options, "dagster") if "pipeline" in options.only else None
    for name in options.only:
        parts[name](options)
