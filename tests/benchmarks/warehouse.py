"""One large table: its first load, catch-ups and `verify`, beside peers' reloads.

python -m tests.benchmarks.warehouse [--rows N] [--sources ...] [--warehouses ...]
    [--peers FOLDER | --no-peers]

Traffic is all that crosses loopback, so a PostgreSQL warehouse's is in it. Peers read
PostgreSQL. None finds deleted rows without reloading the table.
"""

import argparse
import json
import subprocess
import tempfile
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from statistics import median

from tests.benchmarks.extract_parts import data
from tests.benchmarks.extract_parts.measure import cost_of
from tests.benchmarks.extract_parts.peers import add_options, ready
from tests.support.databases import Database
from tests.support.processes import COMMAND, environment
from tests.support.servers import program, running_postgres

CHANGED, DELETED = 1000, 100
_INDEXES = "CREATE INDEX ON tickets (id)"


def change(database, rows, turn):
    """Rows from all over the table."""
    stamp = f"'2025-07-{turn:02} 00:00:00'"
    changed = ", ".join(map(str, range(2 * turn, rows, rows // CHANGED)))
    deleted = ", ".join(map(str, range(2 * turn + 1, rows, rows // DELETED)))
    database.run(
        f"UPDATE tickets SET status = 'edit{turn}', modified_at = {stamp} WHERE id IN ({changed})",
        f"DELETE FROM tickets WHERE id IN ({deleted})",
    )


def printed(home, *arguments):
    said = subprocess.check_output(
        [*COMMAND, *arguments, "--json"], env=environment(BYNINE_HOME=str(home))
    )
    return json.loads(said)


def check(database, home):
    query = "SELECT count(*) AS n, sum(CASE WHEN status LIKE 'edit%' THEN id END) AS s FROM "
    [loaded] = printed(home, "sql", query + "tickets")
    assert tuple(loaded.values()) == tuple(database.run(query + "tickets")[0])


def run_seconds(home):
    """Of each run, oldest first: without the command's start-up, as an engine has it."""
    runs = printed(home, "runs")[::-1]
    times = [
        [datetime.fromisoformat(run[f"{e}_at"]) for e in ("started", "finished")] for run in runs
    ]
    return [(end - start).total_seconds() for start, end in times]


def ours(database, rows, turns, home, url):
    """With the mirror's defaults."""
    mirror = [*COMMAND, "mirror", database.url, "--name", "source", "--zone", "UTC"]
    full = cost_of([*mirror, "--warehouse", url] if url else mirror, folder=home)
    catch_up, changed = [*COMMAND, "run", "source"], []
    for _ in range(3):
        change(database, rows, next(turns))
        settle(database.url, url)
        changed.append(cost_of(catch_up, folder=home))
    unchanged = cost_of(catch_up, folder=home)
    check(database, home)
    first, *later, idle = run_seconds(home)

    def shares(cost, seconds):
        said = f"{cost.seconds / full.seconds:.2f} of it; {seconds / first:.2f} without start-up"
        if database.kind != "sqlite":
            said += f"; {cost.traffic_megabytes / full.traffic_megabytes:.3f} of its traffic"
        return said

    usual = sorted(changed)[1]
    yield "First load", full, ""
    yield "Catch-up", usual, shares(usual, median(later))
    yield "Unchanged", unchanged, shares(unchanged, idle)
    yield "Verify", cost_of([*COMMAND, "verify", "tickets"], folder=home), ""


def reloads(source, server, peers, folder):
    """Each makes a new table, which is quicker than replacing one."""

    def target(name):
        return server.new_database() if server else f"{folder / name}.duckdb"

    if peers:
        yield "dlt", [peers.dlt(source, target("dlt"), "replace", tickets="1 = 1")]
    if peers and server:  # with no network, neither writes DuckDB
        yield "ingestr", [peers.ingestr(source, target(""))]
        yield "Sling", [peers.sling(source, target(""), folder, "public.tickets", "full-refresh")]
    if server:
        url, psql = target(""), program("psql")
        table = data.TABLE.format(id="bigint", time="timestamptz")
        Database("postgresql", url).run(table.replace("PRIMARY KEY", ""))
        pipe = (
            '"$0" -X "$1" -c "COPY tickets TO STDOUT" | "$0" -X "$2" -c "COPY tickets FROM STDIN"'
        )
        yield "COPY", [["sh", "-c", pipe, psql, source, url], [psql, "-X", url, "-c", _INDEXES]]


def settle(*urls):
    """Or a server tidies up after one contender while the next is being timed."""
    for url in urls:
        if url and url.startswith("postgresql"):
            Database("postgresql", url).run("VACUUM ANALYZE", "CHECKPOINT")


def row(place, work, cost, note):
    figures = f"{cost.seconds:.3g} | {cost.cpu_seconds:.3g} | {cost.megabytes:,.0f}"
    print(f"| {place} | {work} | {figures} | {cost.traffic_megabytes:,.1f} | {note} |", flush=True)


def compare(database, warehouse, options, turns, peers):
    place, costs = f"{database.kind} to {warehouse}", {}
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(running_postgres()) if warehouse == "postgresql" else None
        url = server and server.new_database()
        for work, costs[work], note in ours(database, options.rows, turns, home, url):
            row(place, work, costs[work], note)
        others = reloads(database.url, server, peers, home) if database.kind == "postgresql" else ()
        for name, commands in others:
            settle(url)
            cost = cost_of(*commands, folder=home)
            first, catch_up = (cost.seconds / costs[w].seconds for w in ("First load", "Catch-up"))
            row(place, name, cost, f"{first:.2f}x the first load; {catch_up:.2f}x the catch-up")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--sources", nargs="+", default=["postgresql", "mysql", "sqlite"])
    parser.add_argument("--warehouses", nargs="+", default=["duckdb", "postgresql"])
    add_options(parser)
    options = parser.parse_args()
    peers = ready(options, "dlt", "ingestr", "sling")
    print("| From and to | Work | Seconds | CPU seconds | Peak MB | Traffic MB | Against |")
    print("| --- | --- | ---: | ---: | ---: | ---: | --- |")
    for kind in options.sources:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            database, turns = data.filled(kind, options.rows, folder, stack), iter(range(1, 29))
            for warehouse in options.warehouses:
                compare(database, warehouse, options, turns, peers)


if __name__ == "__main__":
    main()
