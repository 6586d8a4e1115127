"""One run: its outcome, steps and log, and what can be done about it."""

import streamlit as st

from core.errors import InputError
from core.model.requests import ExtractRequest
from core.services import definitions, episodes, runs
from core.services.runs import SCHEDULER, Run, RunDetail, RunKind, Status, StepRun
from core.text import counted, listed
from core.timing.dates import shown_in, zone_city
from core.timing.windows import BEGINNING
from core.timing.zones import local
from pages.history import actions, dbt, episode, log, verification
from pages.widgets import address, cells, checks, gantt, lists, status, viewer
from pages.widgets.run_text import step_state, took, when
from pages.widgets.text import errors_shown, plain

_VIEWS = ("Summary", "Log")
_MAX_RERUNS = 3
_MAX_PROOFS = 10


def open_run(run_id: object) -> None:
    address.put("run", run_id)
    for name in ("view", "step", "search"):
        address.put(name, None)


def show(given: str) -> None:
    st.button(
        "All runs", icon=":material/arrow_back:", type="tertiary", on_click=open_run, args=[None]
    )
    with errors_shown():
        if not (given.isdecimal() and len(given) < 12):
            raise InputError(f"'{given}' is not a run's number.")
        run = runs.get(viewer.caller(), int(given))
        st.fragment(_run, run_every=None if run.status.is_over else 2)(run.id, run.status.is_over)


def _run(run_id: int, was_over: bool) -> None:
    detail = runs.detail(viewer.caller(), run_id)
    run = detail.run
    if run.status.is_over and not was_over:
        st.rerun()  # which ends the refreshing
    st.header(f"Run {run.id} of {plain(run.job)} &nbsp; {status.badge(run.status)}", anchor=False)
    st.markdown(_story(run))
    _related(detail)
    if run.error and run.status is not Status.CANCELLED:
        st.error("  \n".join(map(_plain, run.error.splitlines()[:12])))
    if run.warnings:
        st.warning(
            "\n\n".join(map(_plain, run.warnings)), title=counted(len(run.warnings), "warning")
        )
    if run.kind is RunKind.VERIFY and run.status is Status.SUCCEEDED:
        verification.show(detail)
    actions.show(detail)
    if _chosen_view(run) == "Log":
        log.show(detail)
        return
    _comparisons(detail)
    checks.results(detail.steps)
    if found := episodes.of_runs(viewer.caller(), [run]).get(run.id):
        episode.show(found, run)
    if detail.steps:
        st.subheader("Steps", anchor=False)
        if len(detail.spans) > 1:
            gantt.show(detail)
        _steps(detail)
        dbt.show(detail.steps)


def _chosen_view(run: Run) -> str | None:
    if run.kind is RunKind.OUTSIDE or not run.started_at:
        return None  # it has no log
    view: str | None = st.segmented_control(
        "View",
        _VIEWS,
        required=True,
        label_visibility="collapsed",
        **address.choice("view", _VIEWS, _VIEWS[0]),
    )
    return view


def _plain(text: str) -> str:
    """Stored text, with its times in the zone of the rest of the page."""
    return plain(shown_in(text, viewer.zone()))


def _story(run: Run) -> str:
    now = viewer.caller().workspace.now()
    if run.status is Status.SKIPPED:
        return (
            f"{counted(run.skips, 'start')} skipped from {when(run.due_at)}. {plain(run.reason)}."
        )
    if run.started_at is None:
        ended = (
            "was due {} and never started"
            if run.status.is_over
            else "is due {} and has not started"
        )
        told = [f"It {ended.format(when(run.due_at))}."]
    else:
        lasted = "ran for" if run.status.is_over else "has run for"
        doing = "comparing" if run.kind is RunKind.VERIFY else "writing"
        rows = "" if run.rows is None else f", {doing} **{counted(run.rows, 'row')}**"
        told = [f"It started {when(run.started_at)} and {lasted} **{took(run, now)}**{rows}."]
    if run.data_through:
        told.append(f"Its data is complete through {when(run.data_through)}.")
    if run.cancelled_by:
        verb = "cancelled" if run.status.is_over else "is stopping"
        told.append(f"{plain(run.cancelled_by)} {verb} it.")
    who = "the scheduler" if run.requested_by == SCHEDULER else plain(run.requested_by)
    asked = f"{'Reported' if run.kind is RunKind.OUTSIDE else 'Requested'} by {who}"
    asked += f", for schedule {plain(run.schedule)}" if run.schedule else ""
    asked += f": {plain(run.reason.rstrip('.'))}." if run.reason and not run.rerun_of else "."
    options = run.parsed_options
    if days := run.backfill:
        asked += f" For the GMT days {days.first} to {days.last}"
        asked += f", starting from {plain(listed(days.only))}." if days.only else "."
    if options.only:
        asked += f" Only {plain(listed(options.only))}."
    if options.start_at:
        asked += f" From {plain(listed(options.start_at))}."
    if options.allow_drop:
        where = f" in {plain(listed(options.drop_only))}" if options.drop_only else ""
        asked += f" Large removals were allowed{where}."
    if run.takes_over:
        asked += " It was allowed to take over tables and destinations."
    if run.kind is RunKind.EXTRACT:
        asked += f" {plain(_request_words(ExtractRequest.model_validate(run.request)))}"
    return f"{' '.join(told)}  \n:gray[{asked}]"


def _related(detail: RunDetail) -> None:
    run = detail.run
    if not (detail.has_job or run.request):
        st.caption(f"The job {plain(run.job)} has since been removed.")
    links = {run.rerun_of: f"It is a rerun of run {run.rerun_of}"} if run.rerun_of else {}
    for each in detail.reruns[-_MAX_RERUNS:]:
        links[each.id] = f"It was rerun as run {each.id} &nbsp; {status.badge(each.status)}"
    for run_id, label in links.items():
        st.button(
            label, icon=":material/history:", type="tertiary", on_click=open_run, args=[run_id]
        )


def _comparisons(detail: RunDetail) -> None:
    """Show, for each loaded table, whether it was found equal to its source."""
    lines = [
        f"- **{plain(table)}**: {_plain(sentence)}"
        for kind in ("not_compared", "proofs")
        for step in detail.steps
        for table, sentence in step.details.get(kind, {}).items()
    ]
    if lines:
        st.markdown("\n".join(lines[:_MAX_PROOFS]))
    if rest := lines[_MAX_PROOFS:]:
        st.expander(f"And {counted(len(rest), 'more table')}").markdown("\n".join(rest))


def _request_words(wanted: ExtractRequest) -> str:
    slices = f"slices {listed(wanted.slices)}" if wanted.slices else "every slice"
    into = "the warehouse" if wanted.load else f"{wanted.format} packages"
    return f"{status.word(wanted.kind)}, for {slices}, into {into}."


def _steps(detail: RunDetail) -> None:
    now = viewer.caller().workspace.now()
    steps = sorted(detail.steps, key=lambda step: not step.error)
    defined = () if detail.run.request else definitions.current(viewer.caller()).steps
    rows = [
        {
            "Step": cells.table(step.step) if step.step in defined else step.step,
            "Layer": step.layer if detail.run.request is None else "",
            "Status": cells.status(step_state(step)),
            "Log": _log_link(step),
            "Took": took(step, now),
            "Rows": step.rows,
            "In the table": step.details.get("table_rows"),
            "Data through": when(step.data_through),
            "Note": shown_in(_note(detail.run, step), viewer.zone()),
            "Window": _window(step),
        }
        for step in steps
    ]
    lists.show(
        rows,
        alt="The run's steps, with any that failed first",
        lesser=["Window", "Note", "Data through", "Layer"],
        searchable=True,
        page_size=15,
        filters=detail.run.id,
    )


def _log_link(step: StepRun) -> cells.Cell | None:
    return cells.choice("Log", view="Log", step=step.step, search="") if step.started_at else None


def _window(step: StepRun) -> str:
    start, end, zone = step.window_start, step.window_end, viewer.zone()
    if end is None or end == BEGINNING:
        return ""
    until = f"{local(end, zone):%Y-%m-%d %H:%M:%S} {zone_city(zone)}"
    if start is None or start == BEGINNING:
        return f"Everything up to {until}"
    return f"{local(start, zone):%Y-%m-%d %H:%M:%S} to {until}"


def _note(run: Run, step: StepRun) -> str:
    if step.error:
        return step.error.partition("\n")[0]
    if step.reused_from:
        return f"Done by run {step.reused_from}"
    if step.status is Status.SKIPPED:
        if run.recovers and run.status is Status.SUCCEEDED:
            return "Not run"
        return "Not run" if run.parsed_options.is_partial else "Held back by the failure"
    notes = [f"Try {step.failures + 1}"] if step.failures else []
    if step.status is Status.RUNNING and step.expected_rows:
        notes.append(f"About {step.expected_rows:,} rows expected")
    if "loaded" in step.details:
        notes.append(f"{counted(step.details['loaded'], 'file')} loaded")
    if count := step.details.get("still_set_aside"):
        notes.append(f"{count:,} set aside")
    return ", ".join(notes)
