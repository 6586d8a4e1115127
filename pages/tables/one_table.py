"""One table: whether it can be trusted, why, and what can be done about it."""

import streamlit as st

from core.model.steps import ExtractStep, FilesStep, PublishStep
from core.services import definitions, freshness, table_detail
from core.services.problems import ProblemReport
from core.services.table_detail import TableDetail
from core.text import counted, listed, shortened
from core.timing.dates import show as show_time
from pages.tables import actions, builds, lineage
from pages.widgets import address, cells, lists, navigation, run_controls, status, viewer
from pages.widgets.notices import dismiss_button
from pages.widgets.run_text import when
from pages.widgets.table_text import age
from pages.widgets.text import errors_shown, plain

_REFRESH_SECONDS = 10
_MAX_PROBLEMS = 5
_MAX_ERROR_LINES = 6
_PAGE_SIZE = 10


def show(name: str) -> None:
    st.button(
        "All tables",
        icon=":material/arrow_back:",
        type="tertiary",
        on_click=address.put,
        args=["table", None],
    )
    _table(name)


@st.fragment(run_every=_REFRESH_SECONDS)
def _table(name: str) -> None:
    with errors_shown():
        found = table_detail.detail(viewer.caller(), name)
        report = found.report
        st.header(f"{plain(report.table)} &nbsp; {status.badge(report.status)}", anchor=False)
        st.markdown(_story(found))
        # One container, so that an open popover below it stays open when a problem comes or goes.
        with st.container():
            _problems(found)
            _building(found)
        actions.show(found)
        lineage.show(found)
        builds.rows_and_checks(found)
        _columns(found)
        _sites(found)
        builds.runs(found)


def _story(found: TableDetail) -> str:
    report, now, told = found.report, viewer.caller().workspace.now(), []
    if report.data_through:
        through = when(report.data_through, seconds=False)
        told.append(f"Its data is complete through **{through}**,")
        told.append(f"{age(report.data_through, now).lower()} ago.")
    elif report.built_at:
        told.append("**The age of its data is not known.**")
    if report.rows is not None:
        told.append(f"It has **{counted(report.rows, 'row')}**.")
    if found.quiet_since:
        newest = when(found.quiet_since, seconds=False)
        told.append(f"Its source is quieter than usual: the newest row is from {newest}.")
    evidence = plain(report.evidence)
    lines = [" ".join(told), f"How that is known: {evidence}" if report.data_through else evidence]
    return "  \n".join([*filter(None, lines), f":gray[{plain(_origin(found))}]"])


def _origin(found: TableDetail) -> str:
    """What makes the table, and in which jobs."""
    step, report = found.step, found.report
    if found.dataset:
        dataset = definitions.current(viewer.caller()).datasets[found.dataset]
        made = f"Loaded from {dataset.table or 'a query'} on the connection {dataset.connection}"
    elif isinstance(step, ExtractStep):
        made = f"Packages of {listed(step.extract)}"
    elif isinstance(step, FilesStep):
        made = f"Loaded from the files {step.files}"
    elif isinstance(step, PublishStep):
        made = f"A published copy of {listed(step.publish)}"
    elif report.step != report.table:
        made = f"Built by the {step.kind} step {report.step}"
    else:
        made = f"Built by a {step.kind} step"
    jobs = f"the job{'s' if len(report.jobs) > 1 else ''} {listed(report.jobs)}"
    return f"{made}, in the {step.layer} layer. It belongs to {jobs if report.jobs else 'no job'}."


def _problems(found: TableDetail) -> None:
    for problem in found.problems[:_MAX_PROBLEMS]:
        _problem(problem, found)
    if more := found.problems[_MAX_PROBLEMS:]:
        st.caption(f"And {len(more):,} more. `bynine problems` lists them all.")


def _problem(problem: ProblemReport, found: TableDetail) -> None:
    alert = st.error if found.report.status.is_broken else st.warning
    lines = shortened(problem.text, 1000).splitlines()[:_MAX_ERROR_LINES]
    (st.info if problem.is_notice else alert)(
        "  \n".join(map(plain, lines)),
        title=plain(f"{problem.title}, since {when(problem.since, seconds=False)}"),
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        if any(each.report.table == problem.subject for each in found.upstream):
            navigation.table_link(problem.subject, f"Open {plain(problem.subject)}")
        if problem.run:
            navigation.run_link(problem.run, f"Steps and log of run {problem.run}")
        dismiss_button(problem)


def _building(found: TableDetail) -> None:
    for build in found.builds:
        if build.status == "running":
            with st.container(horizontal=True, vertical_alignment="center"):
                navigation.run_link(build.run, f"Run {build.run} is building it now")
                run_controls.cancel_button(build.run)


def _columns(found: TableDetail) -> None:
    if not (found.columns or found.column_changes):
        return
    st.subheader("Columns", anchor=False)
    if found.dataset:
        st.caption("As they are read from the source.")
    lists.show(
        [
            {
                "Changed": when(each.at, seconds=False),
                "Run": cells.run(each.run),
                "Change": each.text,
            }
            for each in found.column_changes
        ],
        alt="Changes to its columns, newest first",
        page_size=5,
        filters=found.report.table,
    )
    lists.show(
        [{"Column": name, "Type": kind} for name, kind in found.columns.items()],
        alt="Its columns and their types",
        sortable=["Column", "Type"],
        page_size=2 * _PAGE_SIZE,
        filters=found.report.table,
    )


def _sites(found: TableDetail) -> None:
    st.subheader("Sites that wait for it", anchor=False)
    if not (waiting := set(found.report.sites)):
        st.caption("No site waits for it, or for a table that is built from it.")
        return
    lists.show(
        [
            {
                "Site": cells.link(each.name, "", site=each.name),
                "Site's status": cells.status(each.status),
                "Deadline": show_time(each.freshness.promise.deadline, viewer.zone()),
                "Users": each.site.users,
            }
            for each in freshness.sites(viewer.caller())
            if each.name in waiting
        ],
        alt="The sites that wait for it, most in need first",
        page_size=_PAGE_SIZE,
        filters=found.report.table,
    )
