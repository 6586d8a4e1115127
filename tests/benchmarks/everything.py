"""Every page, command and API route, timed on the demo and on a large workspace.

python -m tests.benchmarks.everything [--home BUILT_BEFORE] [--only demo|large]

A page's time is the server's, from the request to its last message, in a new session. A command's
is the whole process. A real server runs throughout, engine included.
"""

import argparse
import asyncio
import subprocess
import tempfile
import time
from collections import defaultdict
from datetime import date, timedelta
from pathlib import Path
from statistics import median

import httpx2

from core.model.roles import Role
from core.services import accounts
from core.services.access import Caller
from core.store.workspace import Workspace
from pages.settings import SECTIONS
from tests.benchmarks import big_workspace
from tests.benchmarks.tabs import open_tab, session_cookie
from tests.support.processes import COMMAND, environment, free_port, started, wait_until_serving

PAGES = [
    "",
    "?site={site}",
    "?view=On+time",
    "indicators",
    "coverage",
    "coverage?view=The+year",
    "seasons",
    "seasons?show=Coming+clock+changes",
    "planner",
    "planner?view=Maps",
    "planner?view=Execution+days",
    "planner?view=Starts+and+budget",
    "extracts",
    "extracts?view=Packages",
    "extracts?view=Ledger",
    "jobs",
    "history",
    "history?run=1",
    *(f"settings?section={name}" for name in SECTIONS),
]
COMMANDS = [
    "--help",
    "apply {home}/workspace.toml --dry-run",
    "export",
    "sites list",
    "coverage --on today",
    "coverage --year {year}",
    "plan --year {year}",
    "admit --runtime 4h",
    "schedules",
    "next global",
    "extract tickets --slice 1 --last-days 1",
    "extract tickets --full",
    "verify tickets",
    "sql select(1)",
    "run global",
    "runs",
    "log 1",
    "freshness",
    "on-time",
    "record {outside} --started {yesterday}T00:00Z --finished {yesterday}T03:00Z",
    "users list",
    "doctor",
    "backup {scratch}/saved.zip",
    "restore {scratch}/saved.zip --home {scratch}/restored",
]
_OUTSIDE_RUN = (
    '{{"job": "{outside}", "started": "{yesterday}T00:00Z", "finished": "{yesterday}T03:00Z"}}'
)
ROUTES = [
    ("healthz", None),
    ("metrics", None),
    ("api/freshness", None),
    ("api/freshness?site={site}", None),
    ("api/runs", None),
    ("api/runs/1", None),
    ("api/packages/1", None),
    ("api/runs", _OUTSIDE_RUN),
    ("api/extracts", '{{"datasets": ["tickets"], "slices": ["1"]}}'),
    ("api/extracts/1", None),
    ("api/jobs/global/runs", "{{}}"),
]


async def _page(port, cookie, address):
    path, _, query = address.partition("?")
    async with open_tab(port, cookie, path, query) as tab:
        return await tab.run()


def _seconds(work, *arguments, **options):
    began = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - began, result


def _measure(port, home, scratch):
    """Yields each thing's name, and its seconds the first time and later."""
    workspace = Workspace(home)
    defined, today = workspace.definitions(), date.today()
    names = {
        "home": home,
        "scratch": scratch,
        "year": today.year,
        "site": next(iter(defined.sites)),
    }
    names["yesterday"] = today - timedelta(1)
    names["outside"] = next(name for name, job in defined.jobs.items() if job.external)
    cookie = session_cookie(workspace, "admin", Role.ADMIN)
    token = accounts.add_token(Caller(workspace, "admin", Role.ADMIN), "admin")
    workspace.close()

    for command in COMMANDS:
        words = [*COMMAND, *(word.format(**names) for word in command.split())]
        env = environment(BYNINE_HOME=str(home))
        seconds, done = _seconds(subprocess.run, words, capture_output=True, text=True, env=env)
        # The demo's source changes all the time, so `verify` may well say no.
        assert done.returncode == 0 or not done.stderr, (command, done.stderr)
        yield f"`bynine {command.partition(' {')[0]}`", [seconds]
    for page in PAGES:
        address = page.format(**names)
        yield f"Page `/{page}`", [asyncio.run(_page(port, cookie, address)) for _ in range(4)]
    headers = {"Authorization": f"Bearer {token}"}
    with httpx2.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=60) as api:
        for route, body in ROUTES:
            method, sent = ("POST", body.format(**names)) if body else ("GET", None)
            tries = [
                _seconds(api.request, method, route.format(**names), content=sent) for _ in range(4)
            ]
            assert all(answer.is_success for _, answer in tries), (route, tries[0][1].text)
            yield f"`{method} /{route}`", [seconds for seconds, _ in tries]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    big_workspace.add_size_flags(parser)
    parser.add_argument("--home", type=Path, help="made by tests.benchmarks.big_workspace")
    parser.add_argument("--only", choices=["demo", "large"])
    given = parser.parse_args()
    sizes, table = [given.only] if given.only else ["demo", "large"], defaultdict(list)
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            scratch, port = Path(folder), free_port()
            home = given.home if size == "large" and given.home else scratch / "home"
            if size == "large" and not given.home:
                big_workspace.build(home, given.sites, given.slices, given.runs).close()
            command, log = "demo" if size == "demo" else "up", scratch / "server.log"
            with started(
                command, "--no-browser", "--port", port, "--home", home, log=log
            ) as server:
                table["Starting the server"].append(
                    f"{_seconds(wait_until_serving, server, port, log)[0]:.1f}"
                )
                time.sleep(15)  # the chores that an engine does when it starts
                for name, (first, *later) in _measure(
                    port, home / "demo" if size == "demo" else home, scratch
                ):
                    table[name].append(
                        f"{first:.2f}" + (f" / {median(later):.2f}" if later else "")
                    )
    print(f"| Seconds, first time / later | {' | '.join(sizes)} |\n{'| --- ' * (len(sizes) + 1)}|")
    for name, cells in table.items():
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
