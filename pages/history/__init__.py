"""The Run history page: what ran, who asked for it, how long it took, and why it failed."""

from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any

import streamlit as st

from core.services import definitions, episodes, runs
from core.services.episodes import Episode
from core.services.runs import Run, RunFilter, RunKind, Status
from core.text import counted
from core.timing.durations import about
from core.timing.zones import day_start
from pages.charts import bars
from pages.history import episode as episode_view
from pages.history import run as run_view
from pages.widgets import cells, lists, navigation, pager, run_controls, status, viewer
from pages.widgets.address import bound, given
from pages.widgets.run_text import took, when

_DATES = (date(2000, 1, 1), date(2199, 1, 1))
_KINDS = {
    "Jobs": RunKind.JOB,
    "Backfills": RunKind.BACKFILL,
    "Extracts": RunKind.EXTRACT,
    "Verifications": RunKind.VERIFY,
    "Outside runs": RunKind.OUTSIDE,
}


def page() -> None:
    st.title("Run history")
    if "run" in st.query_params:
        run_view.show(st.query_params["run"])
    elif runs.history(viewer.caller(), limit=1):
        _summary()
        wanted = _filters()
        _runs(wanted)
        if wanted.job:
            _pruned(wanted.job)
        if run_id := st.session_state.pop("run_to_cancel", None):
            run_controls.ask_to_cancel(run_id)
    else:
        st.info("Nothing has run yet. Start a job, or request an extract, and it will show here.")
        with st.container(horizontal=True):
            navigation.page_link("jobs", "Jobs", ":material/account_tree:")
            navigation.page_link("extracts", "Extracts", ":material/download:")


@st.fragment(run_every=10)
def _summary() -> None:
    counts = runs.last_day(viewer.caller())
    ended = sum(n for each, n in counts.items() if each.is_over and each is not Status.SKIPPED)
    broken = sum(count for each, count in counts.items() if each.is_broken)
    if broken:
        sentence = f"**{broken:,} of {counted(ended, 'run')} failed** in the last 24 hours"
    elif ended:
        sentence = f"{counted(ended, 'run')} in the last 24 hours, and **no failure**"
    else:
        sentence = "No run has ended in the last 24 hours"
    sentence += (
        ", leaving out routine runs that succeeded." if runs.has_routine(viewer.caller()) else "."
    )
    if going := [f"{n:,} {each}" for each, n in counts.items() if not each.is_over]:
        sentence += f" Now: {' and '.join(going)}."
    st.markdown(sentence)


def _filters() -> RunFilter:
    # A removed job keeps its history.
    jobs = dict.fromkeys(
        [*definitions.current(viewer.caller()).jobs, *filter(None, [given("job")])]
    )
    statuses = {status.word(each): each for each in Status}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        job, word, kind = (
            st.selectbox(label, options, None, placeholder="Any", **_chosen(label.lower(), options))
            for label, options in (("Job", [*jobs]), ("Status", [*statuses]), ("Kind", [*_KINDS]))
        )
        who = st.text_input("Requested by", placeholder="Anyone", **bound("by", given("by"))) or ""
        first, last = (
            st.date_input(label, None, *_DATES, format="YYYY-MM-DD", **bound(name, _date(name)))
            for label, name in (("From", "from"), ("Up to", "until"))
        )
    if first and last and first > last:
        st.warning("“From” is after “Up to”, so no run can match.")
    routine = bool(job) or st.toggle(
        "Include routine runs",
        help="Scheduled successes of indicators, and of jobs whose rate or delay is under an hour.",
        **bound("routine", given("routine") == "true"),
    )
    return RunFilter(
        job=job,
        status=statuses.get(word or ""),
        kind=_KINDS.get(kind or ""),
        requested_by=who.strip(),
        since=day_start(first, viewer.zone()) if first else None,
        until=day_start(last + timedelta(days=1), viewer.zone()) if last else None,
        routine=routine,
        recoveries=bool(word),  # otherwise each is shown with the run that it recovers
    )


def _chosen(name: str, options: list[str]) -> dict[str, Any]:
    return bound(name, given(name) if given(name) in options else None)


def _date(name: str) -> date | None:
    try:
        return min(max(date.fromisoformat(given(name)), _DATES[0]), _DATES[1])
    except ValueError:
        return None


@st.fragment(run_every=5)
def _runs(wanted: RunFilter) -> None:
    caller = viewer.caller()
    found = pager.page(
        "history",
        wanted,
        lambda before, limit: runs.history(caller, wanted, before=before, limit=limit),
    )
    if found:
        recoveries = episodes.of_runs(caller, found)
        tries = [run for each in recoveries.values() for run in each.tries]
        _timeline(list({run.id: run for run in (*found, *tries)}.values()))
        _table(found, recoveries)
    else:
        st.info("No run matches. Clear a filter, or include routine runs.")
    pager.buttons("history")


def _pruned(job: str) -> None:
    if not (days := runs.pruned_days(viewer.caller(), job)):
        return
    with st.expander("Earlier runs, kept as daily totals"):
        lists.show(
            [
                {
                    "GMT day": day.day.isoformat(),
                    "Status": cells.status(day.status),
                    "Runs": day.runs,
                    "Mean": about(timedelta(seconds=day.seconds / day.runs)),
                    "Longest": about(timedelta(seconds=day.longest_seconds)),
                    "Rows": day.rows,
                }
                for day in days
            ],
            page_size=10,
            alt="Daily totals of the runs that are no longer kept one by one",
        )


def _timeline(found: list[Run]) -> None:
    def open_clicked() -> None:
        for point in st.session_state["timeline"].selection.points[:1]:
            run_view.open_run(point["customdata"])
            st.rerun()

    st.plotly_chart(
        bars.timeline(found, viewer.caller().workspace.now(), viewer.zone()),
        config=bars.CONFIG,
        key="timeline",
        on_select=open_clicked,
        selection_mode="points",
        alt="When the runs in the table below ran, with one lane for each job",
    )


def _table(found: list[Run], recoveries: dict[int, Episode]) -> None:
    now, reruns = viewer.caller().workspace.now(), runs.latest_reruns(viewer.caller(), found)
    lists.show(
        [
            {
                "Run": cells.choice(run.id, run=run.id),
                "Job": run.job,
                "Status": [_status(run), _cancel_link(run)],
                "Started": when(run.started_at) or f"Due {when(run.due_at)}",
                "Took": took(run, now),
                "Rows": run.rows,
                "Requested by": run.requested_by,
                "Note": _note(run, reruns.get(run.id), recoveries.get(run.id)),
            }
            for run in found
        ],
        alt="Runs, newest first",
        lesser=["Note", "Requested by"],
        on_link=_follow,
    )


def _cancel_link(run: Run) -> cells.Cell | None:
    if run.status.is_over or run.cancelled_by:
        return None
    return cells.choice("Cancel", run=run.id, cancel=True)


def _follow(query: Mapping[str, str]) -> None:
    if "cancel" in query:
        st.session_state["run_to_cancel"] = int(query["run"])
    else:
        run_view.open_run(query["run"])
    st.rerun()


def _status(run: Run) -> cells.Cell:
    times = f" × {run.skips:,}" if run.skips > 1 else ""
    return cells.status(run.status, status.word(run.status) + times)


def _note(run: Run, rerun: int | None, episode: Episode | None) -> str:
    note = (run.error or run.reason or run.schedule or "").partition("\n")[0]
    if episode and not run.recovers:
        note = f"{episode_view.note(episode)} {note if run.error else ''}".strip()
    return f"Rerun as run {rerun}. {note}".strip() if rerun else note
