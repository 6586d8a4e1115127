"""One table over its recent runs: its size, its checks, and the runs themselves."""

from collections import defaultdict
from itertools import pairwise

import streamlit as st

from core.services.table_detail import RECENT_RUNS, Build, TableDetail
from core.text import counted, shortened
from core.timing.durations import about
from pages.charts import bars, table_rows
from pages.widgets import cells, checks, lists, viewer
from pages.widgets.run_text import when

_MAX_NOTE = 300


def rows_and_checks(found: TableDetail) -> None:
    sized = [each for each in reversed(found.builds) if each.rows is not None]
    if len(sized) > 1:
        st.subheader("Rows over time", anchor=False)
        st.plotly_chart(
            table_rows.line(sized, viewer.zone()),
            config=bars.CONFIG,
            alt="How many rows the table had after each recent run",
        )
    checked = [each for each in found.builds if each.checks]
    if checked:
        st.subheader("Checks", anchor=False)
        _checks(checked)
        checks.samples(checked[0].checks)


def runs(found: TableDetail) -> None:
    st.subheader("Runs", anchor=False)
    if not found.builds:
        st.caption("No run of its step is in the history.")
    sized = [each for each in found.builds if each.rows is not None]
    changes = {
        after.run: (after.rows or 0) - (before.rows or 0) for after, before in pairwise(sized)
    }
    lists.show(
        [_run_row(each, changes.get(each.run)) for each in found.builds],
        alt=f"The runs that built it or tried to, newest first, up to {RECENT_RUNS}",
        lesser=["Error", "Job"],
        page_size=10,
        filters=found.report.table,
    )


def _checks(checked: list[Build]) -> None:
    """Each check of the last run that had any, beside how it went in the runs before."""
    troubled: dict[str, list[int]] = defaultdict(list)
    for build in checked:
        for name in {each["name"] for each in build.checks if each["status"] != "passed"}:
            troubled[name].append(build.run)
    latest = checked[0]
    rows = []
    for check in checks.worst_first(latest.checks):
        name = check["name"]
        judged = sum(any(each["name"] == name for each in build.checks) for build in checked)
        rows.append(
            {
                "Check": name,
                f"In run {latest.run}": cells.status(check["status"]),
                "Found": check["text"],
                "Passed": f"{judged - len(troubled[name]):,} of {counted(judged, 'run')}",
                "Did not pass in runs": [cells.run(run) for run in troubled[name]],
            }
        )
    lists.show(rows, alt="Its checks, with any that failed first", page_size=20)


def _run_row(build: Build, change: int | None) -> lists.Row:
    ended = build.finished_at or viewer.caller().workspace.now()
    return {
        "Run": cells.run(build.run),
        "Status": cells.status(build.status),
        "Started": when(build.started_at),
        "Took": about(ended - build.started_at),
        "Rows after": build.rows,
        "Change": cells.number(change, f"{change:+,}") if change else None,
        "Written": build.written,
        "Job": build.job,
        "Error": shortened(build.error.partition("\n")[0], _MAX_NOTE),
    }
