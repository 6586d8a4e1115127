"""Many small tables from PostgreSQL to PostgreSQL, beside Sling. Linux.

python -m tests.benchmarks.mirror [--tables 100] [--rows 1000000] [--repeat 1]
    [--shape plain|text-keys|wide] [--latency MS] [--peers FOLDER | --no-peers]

Before the catch-up, 1% of the rows of half of the tables change. It then runs again with no change.
Only bynine compares every row, and so would find deleted ones. Each copy is checked against the
source.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from tests.benchmarks.extract_parts.latency import distant
from tests.benchmarks.extract_parts.measure import ContenderError, cost_of
from tests.benchmarks.extract_parts.peers import add_options, ready
from tests.support.databases import Database
from tests.support.processes import COMMAND
from tests.support.servers import running_postgres

_STAMP = """CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN NEW.updated_at := now(); RETURN NEW; END'"""
_TABLE = """
    CREATE TABLE {name} AS SELECT {key}, n * 7919 % 1000003 AS customer_id,
        (ARRAY['open', 'pending', 'closed'])[n % 3 + 1]::varchar(12) AS status,
        'Cannot print invoice ' || n * 104729 % 99999989 AS subject,
        (n * 31 % 1000000 / 100.0)::numeric(12,2) AS amount, n % 3 = 0 AS is_open, {more}
        timestamptz '2023-01-01Z' + n * interval '1 min' AS created_at,
        now() - ({rows} - n + 60) * interval '1 min' AS updated_at
    FROM generate_series(1, {rows}::bigint) n;
    ALTER TABLE {name} ADD PRIMARY KEY ({key_names});
    CREATE INDEX ON {name} (updated_at);
    CREATE TRIGGER stamp BEFORE UPDATE ON {name} FOR EACH ROW EXECUTE FUNCTION stamp()"""
_PLAIN = {"key": "n AS id", "key_names": "id", "more": ""}
SHAPES = {
    "plain": _PLAIN,
    "text-keys": _PLAIN
    | {"key": "'region ' || n % 7 AS region, md5(n::text) AS id", "key_names": "region, id"},
    "wide": _PLAIN
    | {"more": "".join(f"n * {c} AS number{c}, 'v' || n % {c} AS text{c}, " for c in range(1, 97))},
}


def bynine(source, target, folder, key, peers):
    first = [*COMMAND, "mirror", source, "--name", "shop", "--warehouse", target]
    return first, [*COMMAND, "run", "shop"]


def sling(source, target, folder, key, peers):
    """Its first load is the quicker of its modes, and its catch-up an upsert from the cursor."""
    run = partial(peers.sling, source, target, folder, "public.*", primary_key=key)
    return run("full-refresh"), run("incremental", update_key="updated_at")


def digests(database, tables):
    columns = "id, customer_id, status, subject, amount, is_open, created_at, updated_at"
    sums = (f"SELECT '{t}', sum(hashtext(({columns})::text)) FROM {t}" for t in tables)
    return sorted(database.run(" UNION ALL ".join(sums)))


def measure(server, source, tables, commands):
    """The cost of a first load, of a catch-up, and of another that finds nothing."""
    target, costs = Database("postgresql", server.new_database()), []
    with tempfile.TemporaryDirectory() as name:
        first, catch_up = commands(target.url, Path(name))
        for command in (first, catch_up, catch_up):
            if len(costs) == 1:
                edit = "UPDATE {} SET amount = amount + 1 WHERE customer_id % 100 = 0"
                source.run(*map(edit.format, tables[::2]))
            for each in (source, target):
                each.run("VACUUM ANALYZE", "CHECKPOINT")
            costs.append(cost_of(command, folder=name))
            if digests(target, tables) != digests(source, tables):
                raise ContenderError(f"the copy differs from the source after {command}")
    return costs


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--tables", type=int, default=100)
    parser.add_argument("--rows", type=int, default=1_000_000, help="In all.")
    parser.add_argument("--repeat", type=int, default=1)
    parser.add_argument("--shape", choices=SHAPES, default="plain")
    parser.add_argument("--latency", type=int, default=0, help="Milliseconds to the source.")
    add_options(parser)
    options = parser.parse_args()
    peers, shape = ready(options, "sling"), SHAPES[options.shape]

    tables = [f"t{n:04}" for n in range(options.tables)]
    with running_postgres() as server:
        source = Database("postgresql", server.new_database())
        rows, key = options.rows // len(tables), shape["key_names"].split(", ")
        source.run(_STAMP)
        for table in tables:
            source.run(_TABLE.format(name=table, rows=rows, **shape))
        url = distant(source.url, options.latency / 1000) if options.latency else source.url
        best = {}
        for contender in [bynine, sling] if peers else [bynine]:
            commands = partial(contender, url, key=key, peers=peers)
            runs = [measure(server, source, tables, commands) for _ in range(options.repeat)]
            best[contender.__name__] = list(map(min, zip(*runs, strict=True)))

    print(f"{len(tables):,} tables, {options.rows:,} rows, best of {options.repeat}.\n")
    print("| Work | Tool | Seconds | CPU seconds | Peak MB | Time against bynine's |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    for n, work in enumerate(["First load", "Catch-up", "Unchanged"]):
        for name, costs in best.items():
            cost, ours = costs[n], best["bynine"][n]
            ratio = "" if cost is ours else f"{cost.seconds / ours.seconds:.2f}x"
            figures = f"{cost.seconds:.3g} | {cost.cpu_seconds:.3g} | {cost.megabytes:,.0f}"
            print(f"| {work} | {name} | {figures} | {ratio} |")


if __name__ == "__main__":
    main()
