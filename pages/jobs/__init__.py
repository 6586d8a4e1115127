"""The Jobs page: what runs when and in which order, and what takes the time."""

from datetime import datetime

import streamlit as st

from core.model.problems import TableStatus
from core.services import definitions, jobs, runtimes
from core.services.jobs import JobStatus, JobTiming
from core.text import counted, listed
from core.timing.durations import about
from pages.jobs import job as job_view
from pages.widgets import cells, lists, viewer
from pages.widgets.run_text import trigger_words, when
from pages.widgets.text import plain

_EXAMPLE = """\
[steps.ods_ledger]
layer = "ods"
files = "inbox/ledger_*.csv"

[jobs.global]
targets = ["ods_ledger"]
trigger = "plan"
"""
# For each troubled status, the words for one job and for several.
_TROUBLES = {
    TableStatus.LOST: ("has lost tables", "have lost tables"),
    TableStatus.FAILED: ("has failed", "have failed"),
    TableStatus.BLOCKED: ("is blocked by a failure", "are blocked by a failure"),
    TableStatus.STALE: ("has stale tables", "have stale tables"),
    TableStatus.WAITING: ("has packages waiting", "have packages waiting"),
}


def page() -> None:
    st.title("Jobs")
    defined = definitions.current(viewer.caller()).jobs
    if not defined:
        st.info(
            "There are no jobs yet. Mirroring a database in Settings makes one. Or put one in "
            "your workspace file, and load it with `bynine apply FILE`."
        )
        st.code(_EXAMPLE, "toml")
        return
    _overview()
    st.divider()
    names = sorted(defined, key=lambda name: not defined[name].follows_plan)
    job_view.show(names)


def _timings(found: list[JobStatus], now: datetime) -> dict[str, JobTiming]:
    """Return the jobs' timings, cached for a minute, since measuring hundreds is slow."""
    key = [(each.name, each.job, each.last is None) for each in found]
    old_key, at, timings = st.session_state.get("timings", (None, now, {}))
    if key != old_key or (now - at).total_seconds() > 60:
        timings = jobs.timings(viewer.caller())
        st.session_state["timings"] = (key, now, timings)
    return dict(timings)


@st.fragment(run_every=5)
def _overview() -> None:
    caller = viewer.caller()
    found, now = jobs.statuses(caller), caller.workspace.now()
    timings = _timings(found, now)
    slowing = runtimes.slowing_jobs(caller)
    found.sort(
        key=lambda each: (
            not each.is_failing,
            each.health not in _TROUBLES,
            not _flag(timings.get(each.name), each.name in slowing),
            each.is_indicator,
        )
    )
    st.markdown(_sentence(found, now))
    lists.show(
        [_row(each, timings.get(each.name), each.name in slowing) for each in found],
        alt="Every job, with those that need attention first",
        lesser=["Trigger", "Slow day", "Typical"],
        page_size=10,
    )


def _sentence(found: list[JobStatus], now: datetime) -> str:
    told = [f"{counted(len(found), 'job')}, and **no failure**."]
    troubled = {
        health: [each.name for each in found if each.health is health] for health in _TROUBLES
    }
    if any(troubled.values()):
        told = [
            f"**{plain(listed(names))}** {_TROUBLES[health][0 if len(names) == 1 else 1]}."
            for health, names in troubled.items()
            if names
        ]
    if paused := sum(each.paused for each in found):
        told.append(f"{paused:,} {'is' if paused == 1 else 'are'} paused.")
    coming = [(e.is_indicator, e.next_start.at, e.name) for e in found if e.next_start]
    if coming:
        _, at, name = min(coming)
        told.append(f"Next to start is **{plain(name)}**, in {about(at - now)}.")
    return " ".join(told)


def _status(each: JobStatus) -> str:
    """Return the job's status. A table in trouble outranks the last run's own status."""
    return each.health if each.health in _TROUBLES and not each.current else each.latest_status


def _row(each: JobStatus, timing: JobTiming | None, is_slowing: bool) -> lists.Row:
    trigger = trigger_words(each.job.trigger)
    return {
        "Job": cells.choice(each.name, job=each.name),
        "Status": cells.status(_status(each)),
        "Next start": "Paused"
        if each.paused
        else when(
            each.next_start and each.next_start.at,
            seconds=bool(each.job.trigger.every or each.job.trigger.delay),
        ),
        "Typical": about(timing.runtimes.typical) if timing else "",
        "Slow day": about(timing.runtimes.slow) if timing else "",
        "Advice": _flag(timing, is_slowing),
        "Trigger": f"{trigger}, outside" if each.job.external else trigger,
    }


def _flag(timing: JobTiming | None, is_slowing: bool) -> cells.Cell | None:
    if timing and timing.pressure:
        return cells.status("at_risk", f"{timing.pressure.capitalize()} the budget")
    if is_slowing:
        return cells.status("at_risk", "Outgrowing the budget")
    return cells.status("at_risk", "Rate too tight") if timing and timing.rate else None
