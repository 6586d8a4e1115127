"""How long the Freshness page takes to refresh, with many sessions open on a large workspace.

python -m tests.benchmarks.dashboard [--sessions 25] [--seconds 120] [--home BUILT_BEFORE]

Each session is a websocket to a real `bynine up`, engine included, that asks for every fragment on
its timer as a browser does. A refresh lasts from the request to the server's last message.
"""

import argparse
import asyncio
import random
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median, quantiles
from urllib.parse import urlencode

from core.model.roles import Role
from core.store.workspace import Workspace
from pages.freshness.site_filter import REFRESH_SECONDS
from tests.benchmarks import big_workspace
from tests.benchmarks.tabs import open_tab, session_cookie
from tests.support.processes import free_port, started, wait_until_serving

TARGET_SECONDS = 0.5


async def _watch(port, cookie, query, opens_after, seconds, times):
    await asyncio.sleep(opens_after)
    async with open_tab(port, cookie, "", query) as session:
        await session.run()
        now = time.monotonic()
        due, end = {id: now + every for id, every in session.timers.items()}, now + seconds
        while (fragment := min(due, key=due.get)) and due[fragment] <= end:
            await asyncio.sleep(due[fragment] - time.monotonic())
            await session.run(fragment)
            # From when it was due, so that waiting behind the page's other timer counts too.
            if session.timers[fragment] == REFRESH_SECONDS:
                assert "As of" in session.drawn, "The page drew no freshness."
                times.append(time.monotonic() - due[fragment])
            due[fragment] += session.timers[fragment]


def _viewers(workspace, count, admins):
    """What each session shows, its cookie and its query string."""
    sites, chance = workspace.definitions().sites, random.Random(1)
    for n in range(count):
        site = chance.choice(list(sites))
        if n < admins:
            yield (
                "Admin: every site and the map",
                session_cookie(workspace, "admin", Role.ADMIN),
                "",
            )
            continue
        cookie = session_cookie(workspace, f"user{n}", Role.SUPER_USER, [site])
        if n % 4:
            yield "Super user: a site", cookie, urlencode({"site": site})
        else:
            yield "Super user: a region", cookie, urlencode({"region": sites[site].region})


async def _measure(server, port, viewers, seconds):
    """Each view's refresh times, and the share of a core that the server took meanwhile."""
    times, chance = defaultdict(list), random.Random(2)
    for _, cookie, query in {each[0]: each for each in viewers}.values():
        await _watch(port, cookie, query, 0, 0, [])  # a server's first page also loads its modules
    began, used = time.monotonic(), sum(server.cpu_times()[:2])
    await asyncio.gather(
        *(
            _watch(port, cookie, query, chance.uniform(0, REFRESH_SECONDS), seconds, times[view])
            for view, cookie, query in viewers
        )
    )
    return times, (sum(server.cpu_times()[:2]) - used) / (time.monotonic() - began)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    big_workspace.add_size_flags(parser)
    parser.add_argument("--home", type=Path, help="made by tests.benchmarks.big_workspace")
    parser.add_argument("--sessions", type=int, default=25)
    parser.add_argument("--admins", type=int, default=5, help="how many of the sessions")
    parser.add_argument("--seconds", type=int, default=120)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if given.home:
            workspace = Workspace.open(given.home)
        else:
            workspace = big_workspace.build(Path(folder), **big_workspace.sizes(given))
        viewers = list(_viewers(workspace, given.sessions, given.admins))
        workspace.close()
        port, log = free_port(), Path(folder) / "server.log"
        with started(
            "up", "--no-browser", "--port", port, "--home", workspace.home, log=log
        ) as server:
            wait_until_serving(server, port, log)
            times, load = asyncio.run(_measure(server, port, viewers, given.seconds))
    times["All"] = [each for found in times.values() for each in found]
    print("| Sessions | Refreshes | Median | 95th percentile | Against the 0.5 s target |")
    print("| --- | --- | --- | --- | --- |")
    for view, found in times.items():
        slow = quantiles(found, n=20, method="inclusive")[-1]
        figures = f"{median(found):.3f} s | {slow:.3f} s | {slow / TARGET_SECONDS:.2f}x"
        print(f"| {view} | {len(found)} | {figures} |")
    print(f"\nThe server, engine included, took {load:.0%} of a core.")


if __name__ == "__main__":
    main()
