"""Every page, command and API route, timed on the demo and on a large workspace.

python -m tests.benchmarks.everything [--home BUILT_BEFORE] [--only demo|large] [--match REGEX]
    [--cpu]

The large workspace has at least ten times the demo's sites, slices, tables and runs. A command's
time is the whole process. A page's is the server's, in a new session, up to its last message; in
brackets is the time to its first sentence. A real server runs throughout, engine included.
"""

import argparse
import asyncio
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path
from statistics import median

import httpx2

from core.model.roles import Role
from core.services import accounts, runs
from core.services.access import Caller
from core.store import run_search
from core.store.workspace import Workspace
from pages.settings import SECTIONS
from tests.benchmarks import big_workspace
from tests.benchmarks.tabs import open_tab, session_cookie
from tests.support.processes import (
    COMMAND,
    environment,
    free_port,
    started,
    wait_for,
    wait_until_serving,
)

PAGES = [
    "",
    "?site={site}",
    "?view=On+time",
    "?view=Outside+runs",
    "indicators",
    "coverage",
    "coverage?view=The+year",
    "seasons",
    "seasons?show=Coming+clock+changes",
    "planner",
    "planner?view=Maps",
    "planner?view=Execution+days",
    "planner?view=Starts+and+budget",
    "planner?view=Admit+a+job&runtime=4h",
    "extracts",
    "extracts?view=Packages",
    "extracts?view=Ledger",
    "tables",
    "tables?table=ods_tickets",
    "jobs",  # with the global job's grid of runs
    "jobs?job={outside}",
    "history",
    "history?run={run}",
    "history?run={run}&view=Log",
    "history?run={run}&view=Log&search=rows",
    *(f"settings?section={name}" for name in SECTIONS),
]
SUPER_USERS_PAGES = ["", "tables"]
COMMANDS = [
    "--help",
    "apply {home}/workspace.toml --dry-run",
    "apply {home}/workspace.toml --check",
    "export",
    "sites list",
    "coverage --on today",
    "coverage --year {year}",
    "plan --year {year}",
    "plan --budget measured",
    "admit --runtime 4h",
    "schedules",
    "next global",
    "tables",
    "tables ods_tickets",
    "problems",
    "freshness",
    "forecast",
    "why --site {site}",
    "runtimes",
    "on-time",
    "runs",
    "log {run}",
    "log {run} --search rows",
    "extract tickets --slice 1 --last-days 1",
    "extract tickets --full",
    "verify tickets",
    "verify",
    "sql select(1)",
    "run global",
    "backfill global --from {yesterday} --to {yesterday}",
    "record {outside} --started {yesterday}T00:00Z --finished {yesterday}T03:00Z",
    "users list",
    "doctor",
    "backup {scratch}/saved.zip",
    "restore {scratch}/saved.zip --home {scratch}/restored",
]
_OUTSIDE_RUN = (
    '{{"job": "{outside}", "started": "{yesterday}T00:00Z", "finished": "{yesterday}T03:00Z"}}'
)
# Those that start work come last, so that the work slows no other.
ROUTES = [
    ("healthz", None),
    ("metrics", None),
    ("api/freshness", None),
    ("api/freshness?site={site}", None),
    ("api/forecast", None),
    ("api/why?site={site}", None),
    ("api/runtimes", None),
    ("api/tables", None),
    ("api/tables?name=ods_tickets", None),
    ("api/problems", None),
    ("api/jobs", None),
    ("api/jobs/global/steps", None),
    ("api/runs", None),
    ("api/runs/{run}", None),
    ("api/runs/{run}/steps", None),
    ("api/runs/{run}/log", None),
    ("api/runs/{run}/log?search=rows", None),
    ("api/packages/1", None),
    ("api/runs", _OUTSIDE_RUN),
    ("api/extracts", '{{"datasets": ["tickets"], "slices": ["1"]}}'),
    ("api/extracts/1", None),
    ("api/jobs/global/backfill", '{{"from": "{yesterday}", "to": "{yesterday}"}}'),
    ("api/jobs/global/runs", "{{}}"),
]
REPEATS = 3


class Bench:
    """Each method yields a name and a cell of the table for each thing that `wanted` matches."""

    def __init__(self, server, port, home, scratch, wanted, by_cpu):
        self.port, self.home, self.wanted = port, home, wanted
        self.server_clock = (lambda: sum(server.cpu_times()[:2])) if by_cpu else time.perf_counter
        # The server's engine may do a command's work.
        children = (lambda: sum(os.times()[2:4])) if by_cpu else (lambda: 0)
        self.command_clock = lambda: self.server_clock() + children()
        workspace = Workspace(home)
        admin, defined = Caller(workspace, "admin", Role.ADMIN), workspace.definitions()
        succeeded = runs.RunFilter(job="global", status=runs.Status.SUCCEEDED)
        self.names = {
            "home": home,
            "scratch": scratch,
            "year": date.today().year,
            "yesterday": date.today() - timedelta(1),
            "site": (site := next(iter(defined.sites))),
            "outside": next(name for name, job in defined.jobs.items() if job.external),
            "run": runs.history(admin, succeeded, limit=1)[0].id,
        }
        self.visitors = [("Page", session_cookie(workspace, "admin", Role.ADMIN), PAGES)]
        if not workspace.is_demo:  # which takes every visitor for its admin
            cookie = session_cookie(workspace, "user", Role.SUPER_USER, [site])
            self.visitors.append(("A super user's page", cookie, SUPER_USERS_PAGES))
        self.token = accounts.add_token(admin, "admin")
        workspace.close()

    def pages(self):
        for kind, cookie, addresses in self.visitors:
            for address in addresses:
                if self.wanted(name := f"{kind} `/{address}`"):
                    tries = [asyncio.run(self._page(cookie, address)) for _ in range(REPEATS)]
                    answer = tries[0][1]
                    cell = _first_and_later([seconds for seconds, _ in tries])
                    yield name, cell if answer is None else f"{cell} ({answer:.2f})"

    async def _page(self, cookie, address):
        path, _, query = address.format(**self.names).partition("?")
        async with open_tab(self.port, cookie, path, query, self.server_clock) as tab:
            return await tab.run(), tab.answer_seconds

    def commands(self):
        env = environment(BYNINE_HOME=str(self.home), PYTHONDONTWRITEBYTECODE="")
        for command in COMMANDS:
            if self.wanted(name := f"`bynine {re.sub(r'{(home|scratch)}/', '', command)}`"):
                words = [*COMMAND, *(word.format(**self.names) for word in command.split())]
                seconds, done = _timed(
                    self.command_clock, subprocess.run, words, capture_output=True, env=env
                )
                # Some say no: `problems`, and `verify` of a source that changes all the time.
                assert done.returncode == 0 or not done.stderr, (command, done.stderr)
                yield name, f"{seconds:.2f}"

    def routes(self):
        address, headers = (
            f"http://127.0.0.1:{self.port}",
            {"Authorization": f"Bearer {self.token}"},
        )
        with httpx2.Client(base_url=address, headers=headers, timeout=60) as api:
            for route, body in ROUTES:
                method, sent = ("POST", body.format(**self.names)) if body else ("GET", None)
                if self.wanted(name := f"`{method} /{route}`"):
                    request = (api.request, method, route.format(**self.names))
                    tries = [
                        _timed(self.server_clock, *request, content=sent) for _ in range(REPEATS)
                    ]
                    assert all(answer.is_success for _, answer in tries), (route, tries[0][1].text)
                    yield name, _first_and_later([seconds for seconds, _ in tries])


def _timed(clock, work, *arguments, **options):
    began = clock()
    result = work(*arguments, **options)
    return clock() - began, result


def _first_and_later(seconds):
    return f"{seconds[0]:.2f} / {median(seconds[1:]):.2f}"


def _wait_until_quiet(server, home):
    """An engine has chores to do when it starts, and runs that fell due while it was down."""

    def is_quiet():
        before = sum(server.cpu_times()[:2])
        time.sleep(2)
        with workspace.store.read() as session:
            is_running = bool(run_search.unfinished_job_runs(session))
        return not is_running and sum(server.cpu_times()[:2]) - before < 0.2

    with closing(Workspace(home)) as workspace:
        wait_for(is_quiet, "the server to finish its chores", 600)


def _measure(size, given, scratch):
    home = given.home if size == "large" and given.home else scratch / "home"
    if size == "large" and not given.home:
        big_workspace.build(home, **big_workspace.sizes(given)).close()
    command, port, log = "demo" if size == "demo" else "up", free_port(), scratch / "server.log"
    options = ("--no-browser", "--port", port, "--home", home)
    with started(command, *options, log=log, PYTHONDONTWRITEBYTECODE="") as server:
        seconds, _ = _timed(time.perf_counter, wait_until_serving, server, port, log)
        yield "Starting the server", f"{sum(server.cpu_times()[:2]) if given.cpu else seconds:.1f}"
        home = home / "demo" if size == "demo" else home
        _wait_until_quiet(server, home)
        bench = Bench(server, port, home, scratch, re.compile(given.match).search, given.cpu)
        yield from bench.pages()
        yield from bench.commands()
        yield from bench.routes()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    big_workspace.add_size_flags(parser)
    parser.add_argument("--home", type=Path, help="made by tests.benchmarks.big_workspace")
    parser.add_argument("--only", choices=["demo", "large"])
    parser.add_argument("--match", default="", help="time only the rows whose name has this")
    parser.add_argument("--cpu", action="store_true", help="give CPU seconds, for a busy machine")
    given = parser.parse_args()
    sizes, table = [given.only] if given.only else ["demo", "large"], defaultdict(dict)
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            for name, cell in _measure(size, given, Path(folder)):
                table[name][size] = cell
                print(f"{size}: {name} {cell}", file=sys.stderr)
    unit = "CPU seconds" if given.cpu else "Seconds"
    print(f"| {unit}, first time / later | {' | '.join(sizes)} |\n{'| --- ' * (len(sizes) + 1)}|")
    for name, cells in table.items():
        print(f"| {name} | {' | '.join(cells.get(size, '') for size in sizes)} |")


if __name__ == "__main__":
    main()
