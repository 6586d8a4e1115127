"""What feeds one table and what reads it, across jobs: as a graph, and as two lists."""

import streamlit as st

from core.services.table_detail import Relative, TableDetail
from core.text import counted, listed
from pages.charts.graph import of_lineage
from pages.widgets import cells, graph, lists, viewer
from pages.widgets.table_text import age_cell
from pages.widgets.text import plain

_MAX_DRAWN = 8  # on each side
_MAX_DEPTH = 3


def show(found: TableDetail) -> None:
    st.subheader("Lineage", anchor=False)
    if found.exposures:
        st.markdown(f"dbt's exposures that read it: {plain(listed(found.exposures, 20))}.")
    if not (found.upstream or found.downstream):
        st.caption("It reads no other table that bynine knows, and none reads it.")
        return
    _graph(found)
    name = found.report.table
    _list(name, found.upstream, "Fed by", "The tables that feed it, nearest first")
    _list(name, found.downstream, "Read by", "The tables that read it, nearest first")


def _graph(found: TableDetail) -> None:
    drawn = [*_nearest(found.upstream), *_nearest(found.downstream)]
    reports = [found.report, *(each.report for each in drawn)]
    graph.show(
        of_lineage(
            {each.table: each.inputs for each in reports},
            {each.table: each.status for each in reports},
            focus=found.report.table,
        ),
        key="lineage-graph",
        alt="The nearest tables that feed it and that read it, each with its status",
    )
    if left_out := len(found.upstream) + len(found.downstream) - len(drawn):
        st.caption(f"The graph leaves out {counted(left_out, 'table')}. The lists have all.")


def _nearest(relatives: list[Relative]) -> list[Relative]:
    """Return the relatives to draw. They come nearest first, so each one's depth is known."""
    depths: dict[str | None, int] = {None: 0}
    for each in relatives:
        depths[each.report.table] = depths.get(each.through, _MAX_DEPTH) + 1
    return [each for each in relatives if depths[each.report.table] <= _MAX_DEPTH][:_MAX_DRAWN]


def _list(name: str, relatives: list[Relative], heading: str, alt: str) -> None:
    now = viewer.caller().workspace.now()
    lists.show(
        [
            {
                heading: cells.table(each.report.table),
                "Status": cells.status(each.report.status),
                "Age": age_cell(each.report.data_through, now),
                "Through": each.through,
                "Jobs": cells.jobs(each.report.jobs),
            }
            for each in relatives
        ],
        alt=alt,
        sortable=[heading, "Age"],
        page_size=10,
        filters=name,
    )
