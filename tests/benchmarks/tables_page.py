"""How long the Tables page takes to answer, in a workspace of many tables.

python -m tests.benchmarks.tables_page [--tables 1000] [--sites 100]

The tables are in five layers, and each reads two of the layer before. One in a hundred of the first
layer has failed. Each answer is timed over a websocket to a real `bynine up`.
"""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path
from statistics import median

from core.model.problems import ProblemKind
from core.model.roles import Role
from core.model.steps import Layer
from core.services import definitions
from core.services.access import Caller
from core.store import problems
from core.store.table_state import TableState
from core.store.workspace import Workspace
from tests.benchmarks.tabs import open_tab, session_cookie
from tests.support.processes import free_port, started, wait_until_serving

REPEATS = 7


def _build(home, tables, sites):
    workspace, width = Workspace(home), tables // len(Layer)
    lines = [
        'schedules.night = { at = "00:00", zone = "UTC" }',
        'jobs.all = { targets = ["cube_*"], trigger = "plan" }',
        *(f'sites.s{n}.zone = "Europe/London"' for n in range(sites)),
    ]
    for before, layer in zip([None, *Layer], Layer, strict=False):
        for n in range(width):
            query = f"from {before}_{n}, {before}_{(n + 1) % width}" if before else "select 1"
            lines.append(f'steps.{layer}_{n} = {{ layer = "{layer}", select = "{query}" }}')
    path = home / "workspace.toml"
    path.write_text("\n".join(lines), encoding="utf-8")
    definitions.apply(Caller(workspace, "builder", Role.ADMIN), path)

    now, names = workspace.now(), list(workspace.definitions().steps)
    times = {"started_at": now, "finished_at": now, "data_through": now}
    with workspace.store.write() as session:
        session.add_all(TableState(name=n, step=n, run_id=1, rows=1, **times) for n in names)
        for name in (f"ods_{n}" for n in range(0, width, 100)):
            problems.report(session, ProblemKind.FAILED, name, "It failed.", now, tables=[name])
    return workspace


async def _time(server, port, cookie, query, expected):
    """The median seconds of an answer, on the clock and of the server's processor."""
    waits, work = [], []
    for _ in range(REPEATS):
        async with open_tab(port, cookie, "tables", query) as tab:
            began, used = time.monotonic(), sum(server.cpu_times()[:2])
            await tab.run()
            waits.append(time.monotonic() - began)
            work.append(sum(server.cpu_times()[:2]) - used)
            assert expected in tab.drawn, tab.drawn
    return median(waits), median(work)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=1000)
    parser.add_argument("--sites", type=int, default=100)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        workspace = _build(Path(folder) / "home", given.tables, given.sites)
        admin = session_cookie(workspace, "admin", Role.ADMIN)
        user = session_cookie(workspace, "user", Role.SUPER_USER, ["s0"])
        workspace.close()
        views = [
            ("The list", admin, "", "not OK"),
            ("One table", admin, "table=fact_0", "complete through"),
            ("A super user's list", user, "", "Your sites wait"),
        ]
        port, log = free_port(), Path(folder) / "server.log"
        options = ["--no-browser", "--no-worker", "--port", port, "--home", workspace.home]
        with started("up", *options, log=log) as server:
            wait_until_serving(server, port, log)
            print("| View | Answer | Processor time |\n| --- | --- | --- |")
            for view, *request in views:
                wait, work = asyncio.run(_time(server, port, *request))
                print(f"| {view} | {wait:.2f} s | {work:.2f} s |")


if __name__ == "__main__":
    main()
