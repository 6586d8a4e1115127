"""One site's freshness: its status, then its jobs and tables, then its on-time history."""

from datetime import datetime

import streamlit as st

from core.freshness.jobs import Cause
from core.freshness.sentences import cause_words, near
from core.services import forecast, freshness
from core.services.freshness import JobDetail, JobTable, SiteFreshness
from core.text import counted, listed
from core.timing.dates import with_site_name
from core.timing.durations import about
from pages.freshness import card, on_time
from pages.freshness.site_filter import REFRESH_SECONDS
from pages.widgets import cells, lists, run_controls, status, viewer
from pages.widgets.navigation import page_link, run_link
from pages.widgets.text import plain


def show(name: str) -> None:
    card.style()
    with st.container(width=880):
        _live(name)


@st.fragment(run_every=REFRESH_SECONDS)
def _live(name: str) -> None:
    caller = viewer.caller()
    site = freshness.sites(caller, name)[0]
    jobs = freshness.detail(caller, site)
    card.large(site, forecast.sites(caller, name, awaited=True)[0])
    st.caption(plain(_promise(site, any(job.follows_plan for job in jobs))))
    if site.freshness.jobs:
        st.header("Jobs and tables", anchor=False)
    elif caller.is_admin:
        page_link("jobs", "Put a job on the plan", ":material/account_tree:")
    for job in jobs:
        _job(site, job, caller.is_admin)
    on_time.recent(site)


def _promise(site: SiteFreshness, follows_plan: bool) -> str:
    promise, agreed = site.freshness.promise, site.acceptance
    said = ["This site is only planned, so it raises no alerts."] if site.site.planned else []
    if promise.status == "day_off":
        return " ".join([*said, "Today is not a working day here, so nothing is due."])
    said.append(f"Today's deadline is {_when(site, promise.deadline)}.")
    if promise.starts_at and promise.shortfall:
        start = _when(site, promise.starts_at)
        said.append(
            f"The plan's last run that can meet it starts at {start}, so the last "
            f"{about(promise.shortfall)} of yesterday is not promised by then."
        )
    elif promise.starts_at and follows_plan:
        said.append(f"It is served by the run that starts at {_when(site, promise.starts_at)}.")
    if agreed:
        said.append(f"{agreed.owner} accepted that until {agreed.until}: {agreed.reason}")
    return " ".join(said)


def _job(site: SiteFreshness, detail: JobDetail, is_admin: bool) -> None:
    job = detail.freshness
    reach = "Not complete yet." if job.has_delivered else "No data yet."
    if job.data_through:
        reach = f"Complete to {_when(site, job.data_through)}."
    with st.container(border=True, gap="xsmall"):
        st.markdown(f"**{plain(job.job)}** &nbsp; {status.badge(job.status)}")
        st.markdown(plain(" ".join(filter(None, [reach, _trouble(detail)]))))
        if checked := _checked(site, detail):
            st.markdown(f":green[:material/verified:] {plain(checked)}")
        if detail.error:
            st.code(detail.error, language=None, wrap_lines=True)
        if detail.external:
            st.caption("Another scheduler runs it, and reports each run when it ends.")
        if is_admin and job.run:
            with st.container(horizontal=True, vertical_alignment="center"):
                run_link(job.run)
                run_controls.cancel_button(job.run)
        if detail.tables:
            _tables(site, detail)


def _checked(site: SiteFreshness, detail: JobDetail) -> str:
    extracted = [table for table in detail.tables if table.is_extracted]
    if not (times := [table.checked_at for table in extracted if table.checked_at]):
        return ""
    which = counted(len(extracted), "extracted table")
    if len(times) < len(extracted):
        which = f"{len(times):,} of its {which}"
    else:
        which = "Its extracted table" if len(times) == 1 else f"Its {which}"
    were = "was" if len(times) == 1 else "were"
    return f"{which} {were} checked, and {were} equal to the source at {_when(site, min(times))}."


def _trouble(detail: JobDetail) -> str:
    job = detail.freshness
    failed = [table.name for table in detail.tables if table.failed]
    stale = [table.name for table in detail.tables if table.is_input and table.is_behind]
    if job.cause is Cause.FAILED and failed:
        return f"It failed at {listed(failed)}."
    if job.cause is Cause.STALE and stale:
        return f"It {cause_words(job)}: {listed(stale)}."
    return f"It {cause_words(job)}." if job.cause else ""


def _tables(site: SiteFreshness, detail: JobDetail) -> None:
    behind = sum(table.is_behind for table in detail.tables)
    label = counted(len(detail.tables), "table") + (f", {behind:,} behind" if behind else "")
    with st.expander(label, type="compact", key=f"tables {detail.freshness.job}"):
        reach = f"Complete to ({site.name} time)"
        has_checks = any(table.checked_at for table in detail.tables)
        lists.show(
            [
                {
                    "Table": cells.table(t.name),
                    "State": _state(t),
                    reach: _near(site, t.data_through),
                    "Layer": t.layer,
                    **({"Checked": _check(site, t)} if has_checks else {}),
                }
                for t in sorted(detail.tables, key=lambda table: not table.is_behind)
            ],
            alt=f"The tables of {detail.freshness.job}, those behind first",
        )


def _check(site: SiteFreshness, table: JobTable) -> str:
    if table.proof:
        return with_site_name(table.proof.sentence(site.site.zone), site.name, site.site.zone)
    return f"Equal to the source at {_when(site, table.checked_at)}" if table.checked_at else ""


def _state(table: JobTable) -> cells.Cell:
    if table.failed or table.running:
        return cells.status("failed" if table.failed else "running")
    return cells.status("behind") if table.is_behind else cells.status("ok", "As promised")


def _near(site: SiteFreshness, instant: datetime | None) -> str:
    return near(instant, site.site.zone, site.freshness.as_of) if instant else "Never built"


def _when(site: SiteFreshness, instant: datetime) -> str:
    return f"{_near(site, instant)} {site.name} time"
