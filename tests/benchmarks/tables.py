"""What keeping the tables' states costs a step, and how quickly they are listed.

Run it with `python -m tests.benchmarks.tables`. The times are CPU times, and no step does any work.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from core.engine import run_state, step_state, table_outcomes
from core.errors import BynineError
from core.model.roles import Role
from core.services import definitions, jobs, problems, tables
from core.services.access import Caller
from core.steps.context import Outcome
from core.store.workspace import Workspace
from tests.support.engine import job, step
from tests.support.timeline import PLAN

COUNT = 1000


def mirror():
    text = PLAN + '[connections.shop]\nurl = "sqlite:///shop.db"\n'
    for n in range(COUNT):
        text += f'[datasets.t{n}]\nconnection = "shop"\ntable = "t{n}"\n'
        text += step(f"t{n}", f'extract = "t{n}"')
    return text + job("mirror", "t*", trigger='"plan"')


def run(admin, result_of):
    """Returns the milliseconds that a step spent on its state."""
    workspace, spent, record = admin.workspace, [], table_outcomes.record

    def timed(*arguments):
        began = time.process_time()
        record(*arguments)
        spent.append(time.process_time() - began)

    jobs.start(admin, "mirror")
    with workspace.store.write() as session, mock.patch.object(table_outcomes, "record", timed):
        run_state.expand(workspace, session, *run_state.next_up(session, workspace.now()))
        for ready in list(step_state.ready(session, workspace.now())):
            attempt = run_state.start_step(workspace, session, "worker", ready.run_id, ready.step)
            run_state.end_step(session, attempt, result_of(attempt))
    return 1000 * sum(spent) / len(spent)


def milliseconds(service, admin):
    service(admin)
    began = time.process_time()
    service(admin)
    return 1000 * (time.process_time() - began)


def main():
    results = {
        "all good": lambda attempt: Outcome(data_through=attempt.started_at),
        "all failed": lambda attempt: BynineError("Permission denied."),
    }
    with TemporaryDirectory() as folder:
        admin = Caller(Workspace(Path(folder)), "admin", Role.ADMIN)
        (file := Path(folder, "workspace.toml")).write_text(mirror())
        definitions.apply(admin, file)
        for case, result_of in results.items():
            print(f"{COUNT:,} tables, {case}: {run(admin, result_of):.2f} ms for a step's state")
            for service in (tables.listing, problems.listing, jobs.statuses):
                name = f"{service.__module__.rpartition('.')[2]}.{service.__name__}"
                print(f"  {name}: {milliseconds(service, admin):.0f} ms")
        admin.workspace.close()


if __name__ == "__main__":
    main()
