"""`doctor` and `apply --check` on a mirror of many tables, from SQLite and from PostgreSQL.

python -m tests.benchmarks.checks [--datasets 1000] [--repeat 3] [--only sqlite|postgresql]

Each table has seven columns. Nine in ten have 100 rows, and the rest have 10,000. Times are of the
whole command, and its CPU seconds leave out the database server's.
"""

import argparse
import tempfile
from pathlib import Path

from tests.benchmarks.extract_parts.measure import cost_of
from tests.support.databases import Database
from tests.support.processes import COMMAND
from tests.support.servers import running_postgres

_COLUMNS = """id bigint PRIMARY KEY, customer_id bigint, status varchar(12), subject text,
    amount numeric(12, 2), is_open boolean, updated_at timestamp"""
_ROW = "n, n % 97, 'open', 'Cannot print invoice ' || n, n / 4.0, n % 3 = 0, '2025-03-11 10:00:00'"


def fill(source, tables):
    """Each table in a transaction of its own, since PostgreSQL limits the locks that one holds."""
    statements = ["PRAGMA synchronous = OFF"] if source.kind == "sqlite" else []
    for number, table in enumerate(tables):
        rows = source.numbers(100 if number % 10 else 10_000)
        statements.append(f"CREATE TABLE {table} ({_COLUMNS})")
        statements.append(f"INSERT INTO {table} SELECT {_ROW} FROM {rows}")
    source.run(*statements)


def workspace_file(source, tables):
    lines = [
        f'connections.shop = {{ url = "{source.url}", zone = "UTC" }}',
        'jobs.shop = { targets = ["t*"], trigger = "manual" }',
    ]
    for table in tables:
        keys = f'connection = "shop", table = "{table}", key = ["id"], cursor = "updated_at"'
        lines.append(f"datasets.{table} = {{ {keys} }}")
        lines.append(f'steps.{table} = {{ layer = "ods", extract = "{table}" }}')
    return "\n".join(lines)


def measure(source, folder, datasets, repeat):
    """Yields each command with its lowest cost. A command that finds a fault ends the benchmark."""
    tables = [f"t{n:04}" for n in range(datasets)]
    fill(source, tables)
    (folder / "shop.toml").write_text(workspace_file(source, tables), encoding="utf-8")
    cost_of([*COMMAND, "apply", "shop.toml"], folder=folder)
    for command in ("doctor", "apply shop.toml --check"):
        costs = [cost_of([*COMMAND, *command.split()], folder=folder) for _ in range(repeat)]
        yield command, min(costs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=1000)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--only", choices=["sqlite", "postgresql"])
    given = parser.parse_args()
    print(f"{given.datasets:,} datasets, best of {given.repeat}.\n")
    print("| Source | Command | Seconds | CPU seconds |\n| --- | --- | ---: | ---: |")
    with running_postgres() as server:
        for kind in [given.only] if given.only else ["sqlite", "postgresql"]:
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                url = f"sqlite:///{name}/shop.db" if kind == "sqlite" else server.new_database()
                source = Database(kind, url)
                for command, cost in measure(source, folder, given.datasets, given.repeat):
                    print(f"| {kind} | `{command}` | {cost.seconds:.1f} | {cost.cpu_seconds:.1f} |")


if __name__ == "__main__":
    main()
