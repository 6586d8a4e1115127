"""Importing another scheduler's past runs, and taking them back."""

from functools import partial

import streamlit as st

from core.geo.zone_names import zone_countries
from core.services import external_runs
from core.text import counted
from pages.widgets import viewer
from pages.widgets.text import errors_shown, plain

_EXAMPLE = '[jobs.legacy_etl]\ntrigger = "plan"\nexternal = true'


def show() -> None:
    caller = viewer.caller()
    jobs = external_runs.jobs(caller)
    if not jobs:
        st.markdown(
            "A job that cron or Airflow runs can have freshness, runtimes and alerts here too. "
            "Add it to the workspace file, apply that, and come back to import its past runs."
        )
        st.code(_EXAMPLE, language="toml")
        return
    st.markdown(
        "Import past runs to fill in runtimes and on-time history. The file needs the columns "
        "`job`, `started` and `finished`, and may have `through` and `status`. New runs report "
        "themselves with `bynine record` or the API. To take an import back, give the same file "
        "and zone again."
    )
    file = st.file_uploader("Past runs", type=["csv", "tsv", "txt", "xlsx"])
    with st.container(horizontal=True):
        job = st.selectbox("Job", jobs, index=None, placeholder="As the file says", width=280)
        zones = ["UTC", *sorted(zone_countries())]
        zone = st.selectbox("Zone of times with no offset", zones, index=None, width=280)
    if file is None:
        return
    with errors_shown():
        _file(file.name, file.getvalue(), job, zone)


def _file(name: str, data: bytes, job: str | None, zone: str | None) -> None:
    caller = viewer.caller()
    add = partial(external_runs.import_file, caller, name, data, job=job, zone=zone)
    remove = partial(external_runs.remove_file, caller, name, data, job=job, zone=zone)
    found, on_record = add(dry_run=True), remove(dry_run=True).total
    news = found.added + found.corrected
    said, buttons = st.empty(), st.empty()
    said.info(plain(found.summary), title="In this file" if news else "Nothing new in this file")
    with buttons.container(horizontal=True):
        is_import = news and st.button(f"Import {counted(news, 'run')}", type="primary")
        is_removal = on_record and st.button(
            f"Take back {counted(on_record, 'run')}",
            icon=":material/undo:",
            help="Removes this file's runs, and judges their days again without them.",
        )
    if is_import or is_removal:
        with st.spinner("Saving, and judging past days"):
            summary = add().summary if is_import else remove().summary
        said.success(plain(summary), title="Imported" if is_import else "Taken back")
        buttons.empty()
