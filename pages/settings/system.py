"""The System section: workers, the warehouse, health checks, and the workspace file."""

import streamlit as st

from core.services import definitions, doctor, maintenance
from core.services.maintenance import WorkerStatus
from core.text import counted
from core.timing.dates import show
from core.timing.durations import about
from pages.settings import warehouse
from pages.widgets import cells, lists, viewer


def section() -> None:
    _workers()
    st.header("Warehouse", anchor=False)
    warehouse.show()

    st.header("Checks", anchor=False)
    st.caption("The store, warehouse, connections, datasets, disk, zone rules, workers and plan.")
    if st.button("Run the checks", icon=":material/stethoscope:"):
        with st.spinner("Checking"):
            findings = doctor.examine(viewer.caller())
        rows = [
            {"Check": f.check, "Result": cells.status(f.result), "Detail": f.detail}
            for f in findings
        ]
        # On one page, since turning it would rerun the script and so forget the results.
        lists.show(rows, alt="The result of each check", page_size=len(rows))

    st.header("Workspace file", anchor=False)
    st.caption("Every definition, with secrets masked. Edit it, then load it with `bynine apply`.")
    caller = viewer.caller()
    st.download_button(
        "Download workspace.toml",
        lambda: definitions.export(caller),
        "workspace.toml",
        icon=":material/download:",
    )


@st.fragment(run_every=5)
def _workers() -> None:
    caller = viewer.caller()
    workers = maintenance.workers(caller)
    alive = sum(each.is_engine and each.is_alive for each in workers)
    if maintenance.store_is_sqlite(caller):
        store = "The store is SQLite, which serves one machine."
    else:
        store = "The store is PostgreSQL, so any machine can add one with `bynine worker`."
    st.markdown(f"**{counted(alive, 'worker')} {'is' if alive == 1 else 'are'} alive.** {store}")
    if workers:
        lists.show([_row(each) for each in workers], alt="Every worker")


def _row(worker: WorkerStatus) -> lists.Row:
    return {
        "Machine": worker.host,
        "Status": cells.status("alive" if worker.is_alive else "dead"),
        "Process": f"{worker.pid}{'' if worker.is_engine else ' (a command)'}",
        "Up since": show(worker.started_at, viewer.zone()),
        "Last heard": f"{about(viewer.caller().workspace.now() - worker.seen_at)} ago",
        "Running": ", ".join(f"{step} of run {run}" for run, step in worker.steps) or "Nothing",
    }
