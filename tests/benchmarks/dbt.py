"""What bynine adds to dbt's own time, on a generated project.

Run it with `python -m tests.benchmarks.dbt [MODELS]`. The times are CPU times. Part of
bynine's goes on watching the run, and so grows when a busy machine makes dbt take longer.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from core.model.roles import Role
from core.services import definitions, jobs, runs, tables
from core.services.access import Caller
from core.store.workspace import Workspace
from tests.support.engine import job, python, step
from tests.support.servers import tool

SOURCES = 10


def write_project(folder, count):
    """A view on each source, then tables that each join two earlier models. A third are tested."""
    (folder / "models").mkdir(parents=True)
    (folder / "dbt_project.yml").write_text("{name: big, version: '1.0', profile: big}")
    for n in range(count):
        if n < SOURCES:
            sql = f"select * from {{{{ source('ods', 's{n}') }}}}"
        else:
            sql = (
                "{{ config(materialized='table') }} select id, a.amount + 1 as amount "
                f"from {{{{ ref('m{n - SOURCES}') }}}} a "
                f"join {{{{ ref('m{n // 2}') }}}} b using (id)"
            )
        (folder / f"models/m{n}.sql").write_text(sql)
    sources = ", ".join(f"{{name: s{n}}}" for n in range(SOURCES))
    tested = (
        f"{{name: m{n}, columns: [{{name: id, data_tests: [unique]}}]}}" for n in range(0, count, 3)
    )
    (folder / "models/schema.yml").write_text(
        f"sources: [{{name: ods, schema: main, tables: [{sources}]}}]\n"
        f"models: [{', '.join(tested)}]"
    )


@contextmanager
def timed(what) -> Iterator[None]:
    before = os.times()
    yield
    spent = [b - a for a, b in zip(before, os.times(), strict=True)]
    own, dbt, wall = sum(spent[:2]), sum(spent[2:4]), spent[4]
    print(f"{what}: bynine {own:.2f} s, dbt {dbt:.1f} s, in {wall:.0f} s by the clock", flush=True)


def main(count):
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_project(folder / "project", count)
        rows = 'select = "select range as id, 1 as amount from range(1000)"'
        dbt = f"dbt = {{ project = 'project', program = '{tool('dbt', '.venv-dbt')}' }}"
        (folder / "bynine.toml").write_text(
            "".join(step(f"s{n}", rows) for n in range(SOURCES))
            + step("models", dbt, "mart")
            + step("sleep", python("import time; time.sleep(10)"))
            + job("wait", "sleep")
            + job("sources", "s?")
            + job("nightly", "models")
        )
        admin = Caller(Workspace(folder / "home"), "admin", Role.ADMIN)
        with timed(f"Reading a new project of {count} models"):
            definitions.apply(admin, folder / "bynine.toml")
        runs.finish(admin, jobs.start(admin, "sources").id)
        with timed("Building it"):
            only = runs.RunOptions(only=("models",))
            run = runs.finish(admin, jobs.start(admin, "nightly", options=only).id)
        with timed("Waiting for a program that does nothing"):
            runs.finish(admin, jobs.start(admin, "wait").id)
        assert run.error is None, run.error
        assert sum(each.status == "ok" for each in tables.listing(admin)) == count + SOURCES + 2
        admin.workspace.close()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300)
