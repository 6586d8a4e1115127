"""History written straight into the store, for what reads it."""

from datetime import timedelta

from core.planning.starts import plan_starts
from core.store.runs import SCHEDULER, Run, RunKind, Stage, Status, StepRun
from core.timing.windows import Window


def add_run(workspace, job, start, minutes=1, steps=None, **fields):
    """`steps` maps a name to its start and end in minutes, then optionally its other fields."""

    def after(offset):
        return start + timedelta(minutes=offset)

    defaults = {
        "kind": RunKind.JOB,
        "status": Status.SUCCEEDED,
        "requested_by": SCHEDULER,
        "stage": Stage.EXPANDED,
        "queue": "job",
        "finished_at": after(max([minutes, *(each[1] for each in (steps or {}).values())])),
    }
    run = Run(job=job, requested_at=start, due_at=start, started_at=start, **defaults | fields)
    defined = workspace.definitions().steps
    with workspace.store.write() as session:
        session.add(run)
        session.flush()
        for name, (first, last, *more) in (steps or {}).items():
            times = {"started_at": after(first), "finished_at": after(last)}
            given = {"status": Status.SUCCEEDED} | times | dict(*more)
            session.add(StepRun(run_id=run.id, step=name, layer=defined[name].layer, **given))
    return run


OUTSIDE_ETL = '\n[jobs.etl]\nexternal = true\ntrigger = "plan"\n'


def add_plan_runs(workspace, job, minutes):
    """A success of each length, oldest first, at the plan's latest starts. Returns the starts."""
    end = workspace.now() - timedelta(minutes=minutes[-1])
    window = Window(end - timedelta(days=len(minutes)), end)
    starts = [each.at for each in plan_starts(workspace.definitions(), window)][-len(minutes) :]
    for start, length in zip(starts, minutes, strict=True):
        add_run(workspace, job, start, length, data_through=start)
    return starts


# A nightly ledger that is waited for, transactions that come all day, and a mart that needs both.
FINANCE = """
[steps.ledger]
layer = "ods"
files = "inbox/ledger_*.csv"
wait = { tries = 9, pause = "10m" }
[steps.transactions]
layer = "ods"
files = "inbox/transactions_*.csv"
[steps.accounts]
layer = "dimension"
needs = ["ledger"]
select = "select 1 as account"
[steps.takings]
layer = "mart"
needs = ["accounts", "transactions"]
select = "select 7 as value"
indicator = true
[steps.report]
layer = "mart"
needs = ["takings"]
select = "select * from takings"
[jobs.finance]
targets = ["report"]
trigger = "plan"
"""


def add_finance_run(workspace, start, waited=20, earlier=90):
    """Minutes spent waiting for the ledger, and loading transactions that had come earlier."""
    end = max(waited + 10, earlier)
    steps = {
        "ledger": (0, waited + 10, {"details": {"waited_seconds": waited * 60}}),
        "transactions": (
            0,
            earlier,
            {"details": {"earlier_seconds": earlier * 60, "earlier_files": 48}},
        ),
        "accounts": (end, end + 10),
        "takings": (end + 10, end + 25),
        "report": (end + 25, end + 30),
    }
    return add_run(workspace, "finance", start, steps=steps)
